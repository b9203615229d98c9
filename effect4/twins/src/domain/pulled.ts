import { isReadonlyArrayNonEmpty } from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { isDoneCause } from "effect/Pull"
import * as Stream from "effect/Stream"
import type { Pull } from "./Batches.js"

/** A stream would take this failure for its own end, and succeed. */
const cannotCarry = () =>
  Effect.die(new Error("A tool or a service failed with Cause.Done, which a stream cannot fail with. Catch it there."))

export const pulled = <A, E>(pull: Pull<A, E>): Stream.Stream<A, E> =>
  Stream.fromPull(
    Effect.succeed(
      Effect.matchCauseEffect(pull, {
        onSuccess: (batch) => (isReadonlyArrayNonEmpty(batch) ? Effect.succeed(batch) : Cause.done()),
        onFailure: (cause) => (isDoneCause(cause) ? cannotCarry() : Effect.failCause(cause))
      })
    )
  )

export const pulledBetween = <A, E, R, Started>(
  start: Effect.Effect<Started, never, R>,
  pull: Pull<A, E>,
  stop: (started: Started) => Effect.Effect<unknown>
): Stream.Stream<A, E, R> => Stream.unwrap(Effect.as(Effect.acquireRelease(start, stop), pulled(pull)))
