import { Effect, Layer, Queue, Schema } from "effect"
import { createHash, randomBytes } from "node:crypto"
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Run, Session } from "surefoot"
import { Embedder } from "surefoot/memory/Embedder"
import * as Memory from "surefoot/memory/Memory"
import { Database } from "surefoot/stores/Database"
import * as Location from "surefoot/stores/Location"
import * as Bus from "surefoot/team/Bus"
import * as Pool from "surefoot/team/Pool"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { expect, it } from "vitest"
import { parts } from "../../src/cli/parts.js"
import { dump, kind } from "../../src/stores/transfer/dump.js"
import * as Envelope from "../../src/archive/Envelope.js"
import { load } from "../../src/stores/transfer/load.js"
import { agentOf, barrier, echo, fails, tool } from "../durable/support/scene.js"
import { connect, failure, run, summary, testFile } from "../stores/support/harness.js"
import { root } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"
import { describePgvector } from "../support/postgres.js"
import { user } from "./cli.js"

const awkward = "\ufeffnul \0, half a pair \ud83d, \uffff, \uffff0000, 😀 '?' $1"
const notes = Bus.topic(awkward, Schema.String)

const ann = { user: "ann" }
const embedded = []
const embedder = {
  id: "two-topics",
  embed: (texts) =>
    Effect.succeed(texts.map((text) => (embedded.push(text), /tea|drink/.test(text) ? [0.6, 0.8, 0] : [0, 0.1, 1])))
}

const on = (location, body) =>
  Effect.gen(body).pipe(
    Effect.scoped,
    Effect.provide([
      Bus.layer(),
      StoredWorkspaces.layer(),
      Layer.provide(Memory.layer(), Layer.succeed(Embedder, embedder))
    ]),
    Effect.provide(Layer.merge(echo().layer, Location.layer(location))),
    run
  )

const exported = async (location) => {
  const pieces = []
  await run(
    Effect.provide(
      dump(parts, (text) => Effect.sync(() => pieces.push(text))),
      Location.layer(location)
    )
  )
  return pieces
}

/** Imports a text that arrives in pieces of a few bytes. */
const importing = (text, location) => {
  const bytes = Buffer.from(text)
  let at = 0
  const pull = Effect.sync(() => (at < bytes.length ? bytes.subarray(at, (at += 61)) : undefined))
  return Effect.flatMap(Envelope.read(kind, "a.jsonl", pull), (archive) =>
    Effect.provide(load(parts, archive), Location.layer(location))
  )
}

const resealed = (text) => {
  const body = text.slice(0, text.lastIndexOf('{"sha256"'))
  return `${body}${JSON.stringify({ sha256: createHash("sha256").update(body).digest("hex") })}\n`
}

describePgvector("a whole store", ({ server }) => {
  it("moves from SQLite to PostgreSQL and back, and what was waiting goes on", async () => {
    const { surefoot, workspace } = await user()
    const [from, to, back] = [testFile(), await server().database(), testFile()]
    const stop = barrier()
    const pay = tool("pay", () => stop.wait)
    const helper = { ...agentOf(tool("ask", undefined, { approval: true })), name: "helper" }
    const agent = agentOf(
      pay,
      tool("delegate", (call) => Effect.map(call.delegate(helper, "+ask"), ({ text }) => text)),
      tool("nap", (call) => call.sleep("1 day")),
      tool("wait", (call) => call.waitFor("paid", Schema.String))
    )
    const pool = Pool.stored({ name: awkward, toolCalls: 5 })
    const picture = randomBytes(3_000_000)
    const state = Effect.gen(function* () {
      const { items } = yield* Session.list()
      const workspaces = yield* StoredWorkspaces.StoredWorkspaces
      const sessions = yield* Effect.forEach(items, ({ session }) => Session.get(session))
      const { spent } = yield* (yield* pool).balance
      return { sessions, spent, history: yield* workspaces.history("w"), rights: yield* workspaces.rights("w") }
    })

    const before = await on(from, function* () {
      const budget = Pool.layer(yield* pool)
      for (const name of ["delegate", "nap", "wait"]) {
        const turn = Run.prompt(agent, `+${name} ${awkward}`, { session: name, owner: "ann" })
        yield* fails(Effect.provide(turn, budget), { _tag: "Suspended" })
      }
      yield* Session.signal("wait", "paid", awkward)
      yield* stop.crash(Run.prompt(agent, "+pay", { session: "pay" }))
      const directory = testDirectory()
      writeFileSync(join(directory, "picture"), picture)
      for (let n = 0; n < 510; n++) writeFileSync(join(directory, `é${n}`), n === 0 ? "" : `${n % 7}`)
      const workspaces = yield* StoredWorkspaces.StoredWorkspaces
      yield* Effect.zipRight(workspaces.create("w", { directory }), workspaces.grant("w", "bob", "read"))
      yield* (yield* Bus.Bus).publish(notes, awkward, { key: "first" })
      const memory = yield* Memory.Memory
      const tea = yield* memory.remember(ann, { text: "Ann likes tea." })
      yield* memory.remember(ann, { text: "Her boat is\0moored here.", links: [tea] })
      yield* (yield* Database).migrate("credits", ["CREATE TABLE credits (amount BIGINT)"])
      return yield* state
    })
    expect([before.sessions.length, before.spent.toolCalls > 0]).toEqual([5, true])

    const written = await surefoot(["export", "--all", "all.jsonl", "--store", from])
    expect(written).toMatchObject({ status: 0, stderr: expect.stringContaining("Left out the tables of credits") })
    expect(statSync(join(workspace, "all.jsonl")).mode & 0o777).toBe(0o600)
    expect((await surefoot(["import", "--all", "all.jsonl", "--store", to])).stdout).toMatch(/^Imported 5 sessions/)
    const { stdout: stdin } = await surefoot(["export", "--all", "--store", to])
    expect((await surefoot(["import", "--all", "-", "--store", back], { stdin })).status).toBe(0)
    const rowsIn = (text) => text.split("\n").slice(0, -2).sort()
    expect(rowsIn((await exported(back)).join(""))).toEqual(rowsIn(readFileSync(join(workspace, "all.jsonl"), "utf8")))

    await on(to, function* () {
      expect(yield* state).toEqual(before)
      expect((yield* Session.list({ due: true, owner: "ann" })).items).toMatchObject([{ session: "wait" }])
      expect((yield* Run.resume(agent, "wait")).text).toContain("half a pair")
      const [{ request }] = (yield* Session.get("delegate")).requests
      expect((yield* Run.resume(agent, "delegate", { answers: { [request]: { _tag: "Allow" } } })).text).toBe("ask")

      const [{ call }] = (yield* Effect.flip(Run.resume(agent, "pay"))).calls
      yield* Session.reconcile("pay", call, { ran: true, output: "paid" })
      expect([(yield* Run.resume(agent, "pay")).text, pay.keys.length]).toEqual(["paid", 1])

      const tooMany = Run.prompt(agent, "+pay".repeat(6 - before.spent.toolCalls), { session: "new" })
      yield* fails(Effect.provide(tooMany, Pool.layer(yield* pool)), { _tag: "BudgetExhausted", limit: 5 })
      expect((yield* Session.list({ limit: 1 })).items[0].session).toBe("new")

      const workspaces = yield* StoredWorkspaces.StoredWorkspaces
      expect(picture.equals(yield* workspaces.read("w", "picture"))).toBe(true)
      yield* workspaces.create("another")
      const memory = yield* Memory.Memory
      embedded.length = 0
      expect((yield* memory.recall(ann, "drink"))[0].text).toBe("Ann likes tea.")
      expect(embedded).toEqual(["drink"])
      const byWords = Effect.flatMap(Memory.Memory, (plain) => plain.recall(ann, "mooring"))
      const [boat, linked] = yield* Effect.provide(byWords, Memory.layer())
      expect([boat.text, linked]).toMatchObject(["Her boat is\0moored here.", { text: "Ann likes tea.", via: boat.id }])
      yield* memory.remember({ user: "bob" }, { text: "Bob is new." })

      const bus = yield* Bus.Bus
      const heard = yield* Queue.unbounded()
      for (const key of ["first", "second"]) yield* bus.publish(notes, key, { key })
      yield* Effect.forkScoped(bus.subscribe(notes, "readers", (note) => Queue.offer(heard, note)))
      expect([yield* Queue.take(heard), yield* Queue.take(heard)]).toEqual([awkward.toWellFormed(), "second"])
    })
  })

  it("is imported whole or not at all, and never over anything", async () => {
    const [from, to] = [testFile(), await server().database()]
    const source = await connect(Location.layer(from))
    await source.write("é", [{ seq: 1, text: "first" }])
    await on(from, function* () {
      yield* (yield* Bus.Bus).publish(notes, "last")
    })
    const text = (await exported(from)).join("")
    const entry = text.split("\n").find((line) => line.includes("first"))
    const wrong = [
      ["integrity", text.replace("last\\", "lost\\")],
      ["integrity", text.replace(entry, `${entry}\n${entry}`)],
      ["integrity", text.replace(entry, entry.slice(9))],
      ["integrity", text.slice(0, text.lastIndexOf('{"sha256"'))],
      ["integrity", `${text}[]\n`],
      ["format", ""],
      ["format", "x".repeat(5000)],
      ["format", text.replace('"store"', '"session"')],
      ["format", resealed(text.replace(entry, '[1,true,1,""]'))],
      ["format", resealed(text.replace("surefoot_inbox", "surefoot_leases"))],
      ["format", resealed(text.replace(',"bus":1', ""))],
      ["version", text.replace('"version":1', '"version":2')],
      ["version", resealed(text.replace('"bus":1', '"bus":2'))],
      ["version", resealed(text.replace('"bus":1', '"trams":1'))]
    ]
    for (const target of [to, testFile()]) {
      const { names, store } = await connect(Location.layer(target))
      for (const [reason, changed] of wrong) {
        expect(await failure(importing(changed, target)), changed).toMatchObject({ _tag: "StoreCorrupt", reason })
      }
      const exists = { _tag: "InvalidState", reason: "exists" }
      await run(Effect.scoped(Effect.zipRight(store.open("starting"), fails(importing(text, target), exists))))
      expect(await names()).toEqual([])
      await run(importing(`\ufeff${text.replaceAll("\n", "\r\n\r\n").trimEnd()}`, target))
      await run(fails(importing(text, target), exists))
      expect(await run(store.read("é"))).toEqual([{ seq: 1, text: "first" }])
    }
  })

  it("is exported as of one moment, a few megabytes at a time, and not while a turn runs", async () => {
    for (const location of [await server().database(), testFile()]) {
      const { keep, store, write } = await connect(Location.layer(location))
      await write(
        "s",
        Array.from({ length: 8 }, (_, at) => ({ seq: at + 1, text: "x".repeat(1_100_000) }))
      )
      const sizes = []
      const send = (text) =>
        sizes.push(text.length) === 1 ? Effect.promise(() => write("late", [{ seq: 1 }])) : Effect.void
      const { rows } = await run(Effect.provide(dump(parts, send), Location.layer(location)))
      expect(rows).toEqual({ surefoot_sessions: 1, surefoot_entries: 8, surefoot_inbox: 0 })
      expect(Math.max(...sizes)).toBeLessThan(2_300_000)
      await keep(store.open("s"))
      await run(
        fails(Effect.provide(dump(parts, send), Location.layer(location)), { _tag: "SessionBusy", session: "s" })
      )
    }
  })
})

it("an export or an import that is refused leaves no file", async () => {
  const { surefoot, workspace } = await user([], { taken: "mine" })
  const { keep, store } = await connect(Location.layer(join(workspace, "s.db")))
  await run((await keep(store.open("s"))).append([], { summary }))
  const results = await Promise.all([
    surefoot(["export", "--all", "taken", "--json", "--store", "s.db"]),
    surefoot(["export", "--all", "new", "--json", "--store", "s.db"]),
    surefoot(["import", "--all", "taken", "--json", "--store", "new"]),
    surefoot(["import", "--all", "absent", "--json", "--store", "new"])
  ])
  expect(results.map(({ events }) => events[0].error._tag)).toEqual([
    "InvalidState",
    "SessionBusy",
    "StoreCorrupt",
    "PathNotFound"
  ])
  expect([readFileSync(join(workspace, "taken"), "utf8"), existsSync(join(workspace, "new"))]).toEqual(["mine", false])
})

it("every component that Surefoot migrates is moved", () => {
  const sources = readdirSync(join(root, "src"), { recursive: true }).filter((name) => name.endsWith(".ts"))
  const migrated = sources.flatMap((name) =>
    Array.from(
      readFileSync(join(root, "src", name), "utf8").matchAll(/migrate\((?:driver, )?\s*"([^"]+)"/g),
      ([, component]) => component
    )
  )
  expect(new Set(migrated)).toEqual(new Set(parts.map(({ component }) => component)))
})
