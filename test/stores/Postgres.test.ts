import { Effect, Layer, Redacted } from "effect"
import { once } from "node:events"
import { connect as dial, createServer } from "node:net"
import { inspect } from "node:util"
import * as Postgres from "surefoot/stores/Postgres"
import { expect, it, onTestFinished } from "vitest"
import { describePostgres, password } from "../support/postgres.js"
import { connect, eventually, failure, run, summary, worker } from "./support/harness.js"

const layer = (url, options?) => Postgres.layer({ url: Redacted.make(url), ...options })

/** Stands between a store and the server, counts round trips, and spoils the next request that holds some text. */
const proxy = async (url) => {
  const target = new URL(url)
  const state = { trips: 0, trap: undefined, late: undefined }
  const sockets = []
  const server = createServer((client) => {
    const upstream = dial(Number(target.port), target.hostname)
    sockets.push(client, upstream)
    let fault
    let answered = true
    client.on("data", (bytes) => {
      if (answered) state.trips++
      answered = false
      if (state.trap && bytes.includes(state.trap.text)) [{ fault }, state.trap] = [state.trap, undefined]
      if (fault !== "delay") return upstream.write(bytes)
      state.late = () => (upstream.write(bytes), once(upstream, "data"))
      client.destroy()
    })
    upstream.on("data", (bytes) => {
      answered = true
      if (fault === "drop reply") client.destroy()
      else if (fault === undefined) client.write(bytes)
    })
    client.on("error", () => {}).on("close", () => fault === "delay" || upstream.destroy())
    upstream.on("error", () => {}).on("close", () => client.destroy())
    for (const socket of [client, upstream]) socket.setNoDelay()
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => void (server.close(), sockets.forEach((socket) => socket.destroy())))
  return Object.assign(state, { url: url.replace(`:${target.port}/`, `:${server.address().port}/`) })
}

describePostgres("the PostgreSQL store", ({ server }) => {
  const behindProxy = async (options?) => {
    const url = await server().database()
    await (await connect(layer(url))).close()
    const wire = await proxy(url)
    const connected = await connect(layer(wire.url, { lease: "1 hour", connections: 1, ...options }))
    return { ...connected, wire, journal: await connected.keep(connected.store.open("s")) }
  }

  it("appends in one round trip", async () => {
    const { journal, wire } = await behindProxy()
    const before = wire.trips
    for (const seq of [1, 3, 5])
      await run(journal.append([{ seq }, { seq: seq + 1 }], { summary, sync: true, ack: [1] }))
    expect(wire.trips - before).toBe(3)
  })

  it("repeats an append or an open whose reply was lost, and stores it once", async () => {
    const { journal, keep, store, wire } = await behindProxy()
    wire.trap = { text: "surefoot_append", fault: "drop reply" }
    await run(journal.append([{ seq: 1 }], { summary }))
    expect([wire.trap, await run(store.read("s"))]).toEqual([undefined, [{ seq: 1 }]])
    wire.trap = { text: "INSERT INTO surefoot_leases", fault: "drop reply" }
    await keep(store.open("t"))
    expect(wire.trap).toBeUndefined()
  })

  it("ignores the first copy of a repeated append when it arrives after later ones", async () => {
    const { journal, names, wire } = await behindProxy()
    wire.trap = { text: "surefoot_append", fault: "delay" }
    await run(journal.append([{ seq: 1 }], { summary }))
    await run(journal.append([{ seq: 2 }], { summary: { ...summary, status: "completed" } }))
    await wire.late()
    expect(await names({ status: "completed" })).toEqual(["s"])
  })

  it("does not repeat a post whose reply was lost", async () => {
    const { database, journal, store, wire } = await behindProxy()
    await run(journal.append([], { summary }))
    wire.trap = { text: "INSERT INTO surefoot_inbox", fault: "drop reply" }
    expect(await failure(store.post("s", {}))).toMatchObject({ _tag: "StoreUnavailable", reason: "connect" })
    expect(await run(database.query("SELECT id FROM surefoot_inbox"))).toHaveLength(1)
  })

  it("gives up a connection that has gone silent, and takes another", async () => {
    const { journal, store, wire } = await behindProxy({ timeout: "400 millis" })
    wire.trap = { text: "surefoot_append", fault: "silence" }
    await run(journal.append([{ seq: 1 }], { summary }))
    expect([wire.trap, await run(store.read("s"))]).toEqual([undefined, [{ seq: 1 }]])
  })

  it("sees a change that was never notified", async () => {
    const url = await server().database()
    const { database, follow, store, write } = await connect(layer(url, { poll: "50 millis" }))
    await write("s", [{ seq: 1 }])
    const next = await follow(store.changes("s", 0))
    await next()
    await run(database.query("UPDATE surefoot_sessions SET followed = 0"))
    await (await connect(layer(url))).write("s", [{ seq: 2 }])
    expect(await next()).toEqual({ seq: 2 })
  })

  it("keeps its lease, its entries and its listener through a crash of the server", async () => {
    const url = await server().database()
    const patient = layer(url, { poll: "1 hour", lease: "1 hour", timeout: "1 minute" })
    const [here, there] = [await connect(patient), await connect(patient)]
    const hasty = await connect(layer(url, { timeout: "500 millis" }))
    const journal = await here.keep(here.store.open("s"))
    await run(journal.append([{ seq: 1 }], { summary }))
    const next = await there.follow(there.store.changes("s", 0))
    await next()
    await server().stop("crash")
    const waiting = [run(journal.append([{ seq: 2 }], { summary })), run(here.database.transaction("t", Effect.void))]
    const errors = [await failure(hasty.store.read("s")), await failure(Layer.build(patient))]
    await server().start()
    for (const error of errors) {
      expect(error).toMatchObject({ _tag: "StoreUnavailable", reason: "connect" })
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain(password)
    }
    await Promise.all(waiting)
    expect(await next()).toEqual({ seq: 2 })
    await run(journal.append([{ seq: 3 }], { summary }))
    expect([await next(), (await run(hasty.store.read("s"))).length]).toEqual([{ seq: 3 }, 3])
  })

  it("bounds the wait for a frozen process's lock", async () => {
    const url = await server().database()
    const other = worker()
    expect([await other.call("connect", url), await other.call("holdLock", "pool")]).toEqual(["ok", "ok"])
    other.child.kill("SIGSTOP")
    const { transaction } = (await connect(layer(`${url}?lock_timeout=50`))).database
    expect(await failure(transaction("pool", Effect.void))).toMatchObject({
      _tag: "StoreUnavailable",
      reason: "locked"
    })
    await run(transaction("another", Effect.void))
    await other.kill()
    await eventually(() => run(transaction("pool", Effect.void)))
  })

  it("says when it may not write, and when its tables are from a later release", async () => {
    const url = await server().database()
    const { database } = await connect(layer(url))
    const { store } = await connect(layer(`${url}?options=-c%20default_transaction_read_only%3Don`))
    expect(await failure(store.open("s"))).toMatchObject({ _tag: "StoreUnavailable", reason: "io" })
    await run(database.query("UPDATE surefoot_versions SET version = 2"))
    expect(await failure(Layer.build(layer(url)))).toMatchObject({ _tag: "StoreCorrupt", reason: "version" })
  })

  it("refuses wrong settings when it is built, and never shows the password", async () => {
    const url = await server().database()
    await server().psql(url, "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'")
    const wrong = [
      layer(url.replace("@", "wrong@")),
      layer(`${url}_absent`),
      layer(url.replace(/\w+$/, "latin")),
      layer(url.replace("postgres:", "mysql:")),
      ...["/", "?", "#", "x/"].map((mark) => layer(url.replace(`surefoot:`, `127.0.0.1:${server().port}${mark}`))),
      layer(url, { connections: 0 }),
      layer(url, { poll: 0 })
    ]
    for (const each of wrong) {
      const error = await failure(Layer.build(each))
      expect(error).toMatchObject({ _tag: "InvalidConfig", reason: "invalid" })
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain(password)
    }
  })
})
