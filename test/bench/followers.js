// Follows many sessions on PostgreSQL, while a second store runs one more turn's entries into each.
// Usage: node test/bench/followers.js POSTGRES_URL [SESSIONS]. The database should be empty.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { Run, Session, Store } from "../../dist/index.js"
import * as Location from "../../dist/stores/Location.js"
import { Scripted } from "../../dist/testing/index.js"
import agent from "./harness/served.js"

const [url, count = 7000] = process.argv.slice(2)
const sessions = Array.from({ length: count }, (_, number) => `s${number}`)
const summary = { status: "completed", agent: agent.name, title: "", needsPerson: false }

const main = Effect.gen(function* () {
  const turn = Effect.zipRight(
    Run.prompt(agent, "Hi", { session: "chat" }),
    Effect.flatMap(Store, (store) => store.read("chat"))
  )
  const [first, both] = [yield* turn, yield* turn]
  const [here, there] = yield* Effect.replicateEffect(Layer.build(Location.layer(url)), 2)
  const write = (entries) => (session) =>
    Effect.scoped(
      Effect.flatMap(Context.get(there, Store).open(session), (journal) => journal.append(entries, { summary }))
    )
  yield* Effect.forEach(sessions, write(first), { concurrency: 8 })

  // Each follower begins once the one before it in its lane has heard the first turn end.
  const follow = Effect.fnUntraced(function* (session) {
    const caughtUp = Effect.unsafeMakeLatch()
    const fiber = yield* Session.events(session).pipe(
      Stream.filter(({ _tag }) => _tag === "TurnEnded"),
      Stream.tap(() => caughtUp.open),
      Stream.take(2),
      Stream.runCount,
      Effect.ensuring(caughtUp.open),
      Effect.provide(here),
      Effect.forkScoped
    )
    return yield* Effect.as(caughtUp.await, fiber)
  })
  const followers = yield* Effect.forEach(sessions, follow, { concurrency: 8 })
  yield* Effect.forEach(sessions, write(both.slice(first.length)), { concurrency: 8 })
  const heard = (yield* Effect.forEach(followers, Fiber.join)).filter((ends) => ends === 2).length
  console.log(`${heard} of ${count} followers, all open at once, heard another store's turn`)
})

await Effect.runPromise(Effect.provide(Effect.scoped(main), Scripted.make(() => "Hello.").layer))
