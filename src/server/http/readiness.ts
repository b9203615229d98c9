import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Runtime from "effect/Runtime"
import { type ServerUnavailable, StoreUnavailable } from "../../domain/Errors.js"
import { Store } from "../../services/Store.js"
import { CurrentDriver } from "../../stores/sql/Driver.js"
import { failure, json, type Response } from "./exchange.js"

const patienceMillis = 2000

/** Anybody may ask, so the store is asked no more often than this. */
const freshMillis = 1000

/** The store's own error names its host, which is not for a caller without a token. */
const unreachable = () => new StoreUnavailable({ reason: "connect", message: "The store does not answer." })

const full = () => new StoreUnavailable({ reason: "full", message: "The store's disk is full." })

/** Only the SQL stores can tell. */
const hasRoom = Effect.flatMap(
  Effect.serviceOption(CurrentDriver),
  Option.match({ onNone: () => Effect.succeed(true), onSome: ({ space }) => space.hasRoom })
)

const probe = Effect.flatMap(Store, (store) => store.list({ session: "" }, { limit: 1 })).pipe(
  Effect.zipRight(hasRoom),
  Effect.timeout(patienceMillis),
  Effect.mapError(unreachable),
  Effect.filterOrFail((room) => room, full),
  Effect.interruptible
)

/** Answers whether a load balancer should send requests here: the server takes turns, and its store answers and has room. */
export const readiness = (accepting: Effect.Effect<void, ServerUnavailable>): Effect.Effect<Response, never, Store> => {
  let latest: Fiber.Fiber<unknown, StoreUnavailable> | undefined
  let staleAt = 0
  const reachable = Effect.flatMap(Effect.runtime<Store>(), (runtime) => {
    if (latest === undefined || performance.now() >= staleAt) {
      staleAt = Infinity
      // It is no request's own, so one that leaves does not fail the others.
      const fiber = Runtime.runFork(runtime, probe)
      fiber.addObserver(() => (staleAt = performance.now() + freshMillis))
      latest = fiber
    }
    return Effect.flatten(Fiber.await(latest))
  })
  return Effect.match(Effect.zipRight(accepting, reachable), {
    onSuccess: () => json({ status: "ok" }),
    onFailure: failure
  })
}
