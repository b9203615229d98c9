import { isReadonlyArrayNonEmpty } from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Pull } from "./Batches.js"

export const pulled = <A, E>(pull: Pull<A, E>): Stream.Stream<A, E> =>
  Stream.fromPull(
    Effect.succeed(
      Effect.flatMap(pull, (batch) => (isReadonlyArrayNonEmpty(batch) ? Effect.succeed(batch) : Cause.done()))
    )
  )

export const pulledBetween = <A, E, R, Started>(
  start: Effect.Effect<Started, never, R>,
  pull: Pull<A, E>,
  stop: (started: Started) => Effect.Effect<unknown>
): Stream.Stream<A, E, R> => Stream.unwrap(Effect.as(Effect.acquireRelease(start, stop), pulled(pull)))
