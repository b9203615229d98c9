import { Context, Effect, Layer, Redacted, Schema } from "effect"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { connect as dial, createServer } from "node:net"
import { inspect } from "node:util"
import { Run, Sandbox } from "surefoot"
import * as Memory from "surefoot/memory/Memory"
import * as Host from "surefoot/sandboxes/Host"
import { Database } from "surefoot/stores/Database"
import * as Postgres from "surefoot/stores/Postgres"
import * as Retention from "surefoot/stores/Retention"
import * as Bus from "surefoot/team/Bus"
import * as Pool from "surefoot/team/Pool"
import { sandboxContract, Scripted } from "surefoot/testing"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { expect, it, onTestFinished } from "vitest"
import { copies, leasesOfCopies, lookups } from "../bench/harness/crowd.js"
import { tap } from "../bench/harness/wire.js"
import { agentWith, tool } from "../support/agents.js"
import { describePostgres, password } from "../support/postgres.js"
import { connect, eventually, failure, run, summary, worker } from "./support/harness.js"

const layer = (url, options?) => Postgres.layer({ url: Redacted.make(url), ...options })

/** Stands between a store and the server, counts round trips, and spoils the next request that holds some text. */
const proxy = async (url) => {
  const target = new URL(url)
  const state = { trips: 0, notifying: 0, trap: undefined, late: undefined }
  const sockets = []
  const server = createServer((client) => {
    const upstream = dial(Number(target.port), target.hostname)
    sockets.push(client, upstream)
    let fault
    let answered = true
    client.on("data", (bytes) => {
      if (answered) state.trips++
      answered = false
      if (bytes.includes("pg_notify") && bytes.includes("SELECT count(")) state.notifying++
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
    const trips = []
    for (let seq = 1; seq < 100; seq += 2) {
      const before = wire.trips
      await run(journal.append([{ seq }, { seq: seq + 1 }], { summary, sync: true, ack: [1] }))
      trips.push(wire.trips - before)
    }
    // The listener connects during the first appends.
    expect(trips.filter((count) => count === 1).length).toBeGreaterThan(25)
  })

  it("takes three round trips for a step with one call that runs once", async () => {
    const wire = await tap(await server().database())
    onTestFinished(wire.close)
    const marks = []
    const model = Scripted.make(() => (marks.push(wire.counts.trips) <= 60 ? Scripted.call("pay", {}) : "Done."))
    const turn = Run.prompt(agentWith(tool("pay", () => Effect.succeed("paid"))), "Go")
    await run(Effect.provide(turn, Layer.merge(model.layer, layer(wire.url, { lease: "1 hour", poll: "1 hour" }))))
    // The listener connects during the first steps.
    const steps = marks.slice(1).map((mark, at) => mark - marks[at])
    expect(steps.filter((trips) => trips === 3).length).toBeGreaterThan(30)
  })

  it("lists, wakes and removes by its indexes, among 10,000 sessions that wait and 5,000 that run", async () => {
    const url = await server().database()
    const wire = await tap(url, { explain: true })
    onTestFinished(wire.close)
    const { database, store } = await connect(layer(wire.url))
    const put = (session, listed) =>
      run(
        Effect.scoped(
          Effect.flatMap(store.open(session), ({ append }) => append([], { summary: { ...summary, ...listed } }))
        )
      )
    await put("nap", { status: "suspended", wakeAt: 2 ** 52 })
    await put("busy", { status: "completed" })
    await put("crashed", {})
    await put("due", { status: "suspended", wakeAt: 1 })
    await server().psql(
      url,
      copies("nap", 10_000, "suspended") + copies("busy", 5000, "running") + leasesOfCopies("busy", 5000)
    )
    await server().psql(url, "VACUUM ANALYZE")
    const found = {}
    for (const [what, filter, index, most] of lookups(summary.agent, "nap-7")) {
      const { indexes, result, rows } = await wire.explained(() => run(store.list(filter, { limit: 100 })))
      expect([what, indexes]).toEqual([what, expect.arrayContaining([index])])
      expect(rows, what).toBeLessThanOrEqual(most)
      found[what] = result.items.map(({ session }) => session)
    }
    expect(found).toMatchObject({ "waking: crashed ones": ["crashed"], "waking: due ones": ["due"] })
    const sweep = Effect.provideService(Retention.removeEnded({ olderThan: 1 }), Database, database)
    const { result, rows } = await wire.explained(() => run(sweep))
    expect([result, rows < 50]).toEqual([1, true])
  })

  it("finds a crashed session however its lease ended", async () => {
    const url = await server().database()
    const [here, there] = [await connect(layer(url, { lease: "1 hour" })), await connect(layer(url))]
    const crashed = () => there.names({ status: "running", held: false })
    for (const session of ["given back", "removed", "taken again", "expired"]) await here.write(session, [{ seq: 1 }])
    await run(here.store.remove("removed"))
    await there.keep(there.store.open("taken again"))
    await here.keep(here.store.open("expired"))
    expect(await crashed()).toEqual(["given back"])
    await run(here.database.query("UPDATE surefoot_leases SET expires_at = 0 WHERE session = 'expired'"))
    expect(await crashed()).toEqual(["expired", "given back"])
  })

  it("finds a crashed session whose lease was granted with no reply, to a holder that lives on", async () => {
    const url = await server().database()
    const there = await connect(layer(url))
    await there.write("t", [{ seq: 1 }])
    const wire = await proxy(url)
    const { keep, store } = await connect(layer(wire.url, { lease: "900 millis" }))
    await keep(store.open("older"))
    // The repeated insert finds the first one's row, and the attempt to remove that is refused.
    const refuse = `CREATE FUNCTION refuse() RETURNS TRIGGER LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END';
      CREATE TRIGGER refuse BEFORE DELETE ON surefoot_leases FOR EACH ROW EXECUTE FUNCTION refuse()`
    await server().psql(url, refuse)
    wire.trap = { text: "INSERT INTO surefoot_leases", fault: "drop reply" }
    expect(await failure(store.open("t"))).toMatchObject({ _tag: "StoreUnavailable" })
    await server().psql(url, "DROP FUNCTION refuse CASCADE")
    await eventually(async () => expect(await there.names({ status: "running", held: false })).toEqual(["t"]))
  })

  it("is migrated by servers that start at once, whose features keep NUL and need no notification", async () => {
    const url = await server().database()
    const features = Layer.mergeAll(Bus.layer(), StoredWorkspaces.layer(), Memory.layer())
    const start = Effect.gen(function* () {
      const context = yield* Layer.build(Layer.provideMerge(features, layer(url, { poll: "50 millis" })))
      const pool = yield* Effect.provide(Pool.stored({ name: "a\0b", tokens: 10 }), context)
      return { pool, bus: Context.get(context, Bus.Bus), database: Context.get(context, Database) }
    })
    await Effect.gen(function* () {
      const [one, other] = yield* Effect.all(Array(4).fill(start), { concurrency: "unbounded" })
      const spent = { tokens: 7, cost: 0, toolCalls: 0 }
      yield* Effect.scoped(Effect.flatMap(one.pool.reserve(spent), ({ settle }) => settle(spent)))
      expect((yield* other.pool.balance).spent.tokens).toBe(7)

      const topic = Bus.topic("c\0d", Schema.String)
      yield* one.bus.publish(topic, "e\0f")
      expect(yield* Effect.flip(other.bus.subscribe(topic, "g\0h", Effect.fail, { stopOn: () => true }))).toBe("e\0f")
      // Nobody ever notifies this channel, so only polls can wake it again and again.
      yield* Effect.replicateEffect(yield* other.database.listen("silent"), 3)
    }).pipe(Effect.scoped, run)
  })

  const onStored = Effect.gen(function* () {
    const workspaces = yield* StoredWorkspaces.make()
    const workspace = randomUUID()
    yield* workspaces.create(workspace)
    return yield* workspaces.sandbox({ workspace, mode: "commit", sandbox: Host.make })
  })
  const shared = Effect.runSync(Effect.cached(Effect.promise(() => server().database())))
  const sandbox = Layer.provide(Layer.effect(Sandbox, onStored), Layer.unwrapEffect(Effect.map(shared, layer)))
  for (const { name, run: check } of sandboxContract(sandbox)) it(`under a stored workspace, ${name}`, () => run(check))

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

  it("notifies the followers of many sessions in a few commits, and before its layer closes", async () => {
    const url = await server().database()
    const wire = await proxy(url)
    const [here, there] = [await connect(layer(wire.url)), await connect(layer(url, { poll: "1 hour" }))]
    const sessions = Array.from({ length: 200 }, (_, number) => String(number))
    const journals = await here.keep(Effect.forEach(sessions, here.store.open))
    const appendAll = (seq) => Promise.all(journals.map(({ append }) => run(append([{ seq }], { summary }))))
    await appendAll(1)
    const followers = await Promise.all(sessions.map((session) => there.follow(there.store.changes(session, 0))))
    const heard = () => Promise.all(followers.map((next) => next()))
    await heard()
    const before = wire.notifying
    await appendAll(2)
    expect(await heard()).toEqual(Array(200).fill({ seq: 2 }))
    expect(wire.notifying - before).toBeGreaterThan(0)
    expect(wire.notifying - before).toBeLessThan(100)
    await appendAll(3)
    await here.close()
    expect(await heard()).toEqual(Array(200).fill({ seq: 3 }))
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
    expect(await failure(Layer.build(layer(url, { create: false })))).toMatchObject({
      reason: "missing",
      field: "store"
    })
    expect(await server().psql(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'")).toBe("0")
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
