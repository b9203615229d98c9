import { Effect, Schema } from "effect"
import Database from "libsql"
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Answer, Errors, Run, Session, Store } from "surefoot"
import * as InMemory from "surefoot/stores/InMemory"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Faults } from "surefoot/testing"
import { expect } from "vitest"
import { restore } from "../../src/run/session/transfer.js"
import { testDirectory } from "../support/directory.js"
import { agentOf, fails, scene, session, tool } from "./support/scene.js"

const elsewhere = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.flatMap(InMemory.make, (store) => Effect.provideService(effect, Store, store))

const sql = (path: string, statement: string) => new Database(path).exec(statement)

scene("three approvals are answered one at a time, last first, each through a store opened anew", function* () {
  const path = join(testDirectory(), "store.db")
  const anew = Effect.provide(Sqlite.layer({ path }))
  const tools = ["a", "b", "c"].map((name) => tool(name, undefined, { approval: true }))
  const answer = (id: string, answer: Answer) =>
    anew(Run.resume(agentOf(...tools), session, { answers: { [id]: answer } }))
  yield* fails(anew(Run.prompt(agentOf(...tools), "+a +b +c", { session })), { requests: [{}, {}, {}] })
  yield* fails(answer("call00003", Answer.allow()), { requests: [{ name: "a" }, { name: "b" }] })
  yield* fails(answer("call00002", Answer.deny("Not b.")), { requests: [{ name: "a" }] })
  expect((yield* answer("call00001", Answer.allow())).output).toMatch(/^a \| .*Not b\. \| c$/)
  expect(tools.map(({ keys }) => keys.length)).toEqual([1, 0, 1])
})

scene("an export holds a session whole, with its children and unread messages, and goes on elsewhere", function* () {
  const file = join(testDirectory(), "export.jsonl")
  const child = agentOf(tool("wait", (call) => call.waitFor("go", Schema.String)))
  const agent = agentOf(tool("hire", (call) => Effect.map(call.delegate(child, "+wait"), ({ output }) => output)))
  yield* Effect.flip(Run.prompt(agent, "+hire", { session }))
  yield* Session.signal(session, "go", "went")
  yield* Session.export(session, file)
  const text = readFileSync(file, "utf8")
  yield* fails(Session.export(session, file), { _tag: "InvalidState", reason: "exists" })
  yield* fails(Session.export(session, join(file, "below")), { _tag: "StoreUnavailable" })
  yield* fails(Session.export("none", `${file}2`), { _tag: "NoSuchSession" })
  yield* fails(Session.import(`${file}2`), { _tag: "PathNotFound" })
  yield* fails(Session.import(file), { _tag: "InvalidState", reason: "exists" })
  expect([readFileSync(file, "utf8"), statSync(file).mode & 0o777]).toEqual([text, 0o600])

  const info = yield* Session.get(session)
  for (const saved of [text, `\uFEFF${text.replaceAll("\n", "\r\n")}\r\n`, text.trim()]) {
    writeFileSync(file, saved)
    yield* elsewhere(
      Effect.gen(function* () {
        expect(yield* Session.get(yield* Session.import(file))).toEqual(info)
        expect((yield* Run.resume(agent, session)).output).toBe("went")
      })
    )
  }

  const full = Faults.store("append", new Errors.StoreUnavailable({ reason: "full", message: "Full." }), { after: 1 })
  const left = yield* elsewhere(
    Effect.zipRight(fails(Effect.provide(Session.import(file), full), { reason: "full" }), Session.list())
  )
  expect(left.items).toEqual([])
})

scene("an export with any byte flipped, or cut anywhere, is refused and stores nothing", function* () {
  const file = join(testDirectory(), "export.jsonl")
  yield* Run.prompt(agentOf(), "Grüße", { session })
  yield* Session.export(session, file)
  yield* Session.remove(session)
  const bytes = readFileSync(file)
  const corrupt = { _tag: "StoreCorrupt" }
  for (let at = 0; at < bytes.length; at++) {
    const flipped = bytes.map((byte, index) => (index === at ? byte ^ (1 << (at % 8)) : byte))
    writeFileSync(file, flipped)
    yield* fails(Session.import(file), corrupt)
    if (at < bytes.length - 1) yield* fails(restore(bytes.toString("utf8", 0, at), file), corrupt)
  }
  writeFileSync(file, String(bytes).replace('"version":1', '"version":2'))
  yield* fails(Session.import(file), { ...corrupt, reason: "version" })
  writeFileSync(file, '{"messages":[]}')
  yield* fails(Session.import(file), { ...corrupt, reason: "format", message: expect.stringContaining(file) })
  expect((yield* Session.list()).items).toEqual([])
})

scene("one damaged session, or one from a later release, leaves all others usable", function* () {
  const path = join(testDirectory(), "store.db")
  const opened = Effect.provide(Sqlite.layer({ path }))
  const ids = ["flipped", "torn", "newer", "foreign", "sound"]
  yield* opened(Effect.forEach(ids, (id) => Run.prompt(agentOf(), `Hi ${id}`, { session: id })))
  sql(path, "UPDATE surefoot_entries SET body = replace(body, 'Hi flipped', 'Ho flipped')")
  sql(
    path,
    "DELETE FROM surefoot_entries WHERE seq = 3 AND session = (SELECT number FROM surefoot_sessions WHERE id = 'torn')"
  )
  yield* opened(
    Effect.gen(function* () {
      for (const [id, v] of [
        ["newer", 3],
        ["foreign", 1]
      ] as const) {
        const journal = yield* (yield* Store).open(id)
        const summary = { status: "completed", agent: "agent", title: id, needsPerson: false } as const
        yield* journal.append([{ seq: journal.entries.length + 1, v, at: 0, fact: { _tag: "Unheard" } }], { summary })
      }
    }).pipe(Effect.scoped)
  )
  yield* opened(
    Effect.gen(function* () {
      expect((yield* Session.list()).items).toHaveLength(5)
      for (const id of ids.slice(0, -1)) {
        const corrupt = { _tag: "StoreCorrupt", session: id, reason: id === "newer" ? "version" : "integrity" }
        yield* fails(Session.get(id), corrupt)
        yield* fails(Run.prompt(agentOf(), "Hi", { session: id }), corrupt)
        expect((yield* Run.prompt(agentOf(), "Hi", { session: "sound" })).output).toBe("Hello.")
        yield* Session.remove(id)
      }
    })
  )
})

scene("a store that this release cannot read is refused by name, and no empty one appears beside it", function* () {
  const directory = testDirectory()
  const path = join(directory, "store.db")
  const use = Effect.provide(Run.prompt(agentOf(), "Hi"), Sqlite.layer({ path }))
  yield* use
  sql(path, "UPDATE surefoot_versions SET version = 99")
  yield* fails(use, { _tag: "StoreCorrupt", reason: "version", message: expect.stringContaining(path) })
  expect(readdirSync(directory).filter((name) => !/-(wal|shm)$/.test(name))).toEqual(["store.db"])
})

scene("a session's id is data, and never a path", function* () {
  const directory = testDirectory()
  const path = join(directory, "inner", "store.db")
  for (const id of ["../escaped", join(directory, "escaped"), "a/b\\c", "'; DROP TABLE surefoot_sessions; --"]) {
    const info = yield* Effect.zipRight(Run.prompt(agentOf(), "Hi", { session: id }), Session.get(id)).pipe(
      Effect.provide(Sqlite.layer({ path }))
    )
    expect(info.session).toBe(id)
  }
  expect([readdirSync(directory), existsSync(join(directory, "inner", "a"))]).toEqual([["inner"], false])
})
