// Fills the small disk at its first argument, frees space in the way that its second names, and prints what it saw.
import { Effect, Layer, Redacted } from "effect"
import assert from "node:assert/strict"
import { appendFileSync, statSync } from "node:fs"
import { join } from "node:path"
import { Session, Store } from "surefoot"
import * as Erasure from "surefoot/Erasure"
import * as Memory from "surefoot/memory/Memory"
import * as Server from "surefoot/server"
import { Database } from "surefoot/stores/Database"
import * as Retention from "surefoot/stores/Retention"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import { converse, filesWith, wordOf } from "./people.js"

const [directory, way, filledBy] = process.argv.slice(2)
const path = join(directory, "store.db")
const services = Layer.merge(Scripted.make([]).layer, Layer.provideMerge(Memory.layer(), Sqlite.layer({ path })))

const append = (session, text, listed = {}) =>
  Effect.gen(function* () {
    const { append, entries } = yield* (yield* Store).open(session)
    const summary = { status: "suspended", agent: "test", title: "", needsPerson: false, ...listed }
    yield* append([{ seq: entries.length + 1, text }], { summary })
  }).pipe(Effect.scoped)

const fillWithFile = Effect.flip(
  Effect.forever(Effect.try(() => appendFileSync(join(directory, "filler"), Buffer.alloc(4096))))
)

let added = 0
const fillWithSessions = Effect.flip(
  Effect.forever(Effect.suspend(() => append(`filler ${added++}`, "x".repeat(20_000))))
)

const ready = Effect.gen(function* () {
  const { url } = yield* Server.listen([], { port: 0, wake: false })
  return (yield* Effect.promise(() => fetch(`${url}/v1/ready`))).status
}).pipe(Effect.scoped, Effect.provide(Server.Authenticator.tokens([{ id: "a", token: Redacted.make("a".repeat(32)) }])))

const free = {
  remove: Effect.forEach([0, 1], (number) => Session.remove(`${wordOf("ann")}-${number}`)),
  retention: Retention.removeEnded({ olderThan: 1 }),
  erase: Erasure.erase({ owner: "ann" })
}

const scene = Effect.gen(function* () {
  const all = yield* converse(["ann", "bob"], { appends: 5000 })
  // One entry that is larger than the reserve.
  const long = `${wordOf("ann")} `.repeat(700_000)
  yield* append(`${wordOf("ann")}-0`, long, { owner: "ann", status: "completed" })
  const kept = all.filter(({ owner }) => owner === "bob")
  for (const { entries, session } of kept) {
    yield* append(session, "waits", { owner: "bob" })
    entries.push({ seq: entries.length + 1, text: "waits" })
  }
  if (way === "erase") {
    const factsOf = (user) => Array.from({ length: 300 }, (_, at) => ({ text: `${wordOf(user)} ${at} `.repeat(100) }))
    for (const user of ["ann", "bob"]) yield* (yield* Memory.Memory).rememberAll({ user }, factsOf(user))
  }
  const before = yield* ready

  if (filledBy === "another program") yield* fillWithFile
  const refusal = yield* fillWithSessions
  yield* fillWithFile
  const whileFull = yield* ready

  yield* free[way]
  const left = filesWith(directory, "ann")
  const after = yield* ready
  yield* append("new", "x".repeat(100_000))
  for (const { entries, session } of kept) assert.deepEqual(yield* (yield* Store).read(session), entries)
  const [{ integrity_check }] = yield* (yield* Database).query("SELECT * FROM pragma_integrity_check")
  const hasReserve = statSync(`${path}-reserve`).size > 2 * 1024 * 1024
  return { refusal: refusal.reason, ready: [before, whileFull, after], left, integrity_check, hasReserve }
})

console.log(JSON.stringify(await Effect.runPromise(Effect.provide(scene, services))))
