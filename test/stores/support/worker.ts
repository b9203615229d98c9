// A process that uses a store as it is told: one JSON call for each line in, one JSON outcome for each line out.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { rmSync, writeFileSync } from "node:fs"
import { createInterface } from "node:readline"
import { Database } from "surefoot/stores/Database"
import * as Location from "surefoot/stores/Location"
import { Store } from "../../../src/services/Store.js"

const summary = { status: "running", agent: "test", title: "", needsPerson: false }
let context, closeStore, store, database, journal, scope
let [written, stopping, writing] = [0, false, undefined]

const calls = {
  pid: () => Effect.succeed(process.pid),
  leaveRoot: () => Effect.sync(() => process.getuid() === 0 && process.setuid(65534)),
  fillDisk: (path) => Effect.flip(Effect.try(() => writeFileSync(path, Buffer.alloc(8 << 20)))),
  removeFile: (path) => Effect.sync(() => rmSync(path)),
  connect: (location, lease) =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      closeStore = Scope.close(scope, Exit.void)
      context = yield* Layer.buildWithScope(Location.layer(location, { lease }), scope)
      store = Context.get(context, Store)
      database = Context.get(context, Database)
    }),
  disconnect: () => closeStore,
  /** Appends to a session of its own until `stop`, which gives how many entries were acknowledged. */
  keepWriting: (session, size) =>
    Effect.map(calls.open(session), () => {
      const next = Effect.suspend(() => Effect.map(calls.append(written + 1, size), () => ++written))
      writing = Effect.runFork(Effect.repeat(next, { until: () => stopping }))
    }),
  stop: () => ((stopping = true), Fiber.join(writing)),
  open: (session) =>
    Effect.gen(function* () {
      scope = yield* Scope.make()
      journal = yield* Scope.extend(store.open(session), scope)
      return journal.entries.length
    }),
  append: (seq, size = 0) =>
    journal.append([{ seq, pid: process.pid, text: "x".repeat(size) }], { summary, sync: true }),
  close: () => Scope.close(scope, Exit.void),
  lost: () => journal.lost,
  count: (session) => Effect.map(store.read(session), (entries) => entries.length),
  held: () =>
    Effect.map(store.list({ held: true }, { limit: 9 }), ({ items }) =>
      items.map(({ session, held }) => [session, held])
    ),
  crashed: () => Effect.map(store.list({ status: "running", held: false }, { limit: 9 }), ({ items }) => items.length),
  post: (session, message) => store.post(session, message),
  remove: (session) => store.remove(session),
  /** Takes the session `times` times, against all comers, and adds an entry each time. */
  compete: (session, times) =>
    Effect.flatMap(calls.open(session), (length) => Effect.zipRight(calls.append(length + 1), calls.close())).pipe(
      Effect.tapError(() => Effect.sleep(20)),
      Effect.retry({ while: (error) => error.reason === "held" }),
      Effect.repeatN(times - 1)
    ),
  /** Never ends its transaction. */
  holdLock: (lock) =>
    Effect.async((resume) => {
      Effect.runFork(
        database.transaction(
          lock,
          Effect.zipRight(
            Effect.sync(() => resume(Effect.void)),
            Effect.never
          )
        )
      )
    })
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line)
  const outcome = Effect.match(calls[name](...args), {
    onSuccess: (value) => value ?? "ok",
    onFailure: ({ _tag, reason }) => `${_tag} ${reason}`
  })
  console.log(JSON.stringify(await Effect.runPromise(outcome)))
}
