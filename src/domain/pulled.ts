import * as Channel from "effect/Channel"
import * as Chunk from "effect/Chunk"
import type * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Pull } from "./Batches.js"

const toChannel = <A, E>(pull: Pull<A, E>): Channel.Channel<Chunk.Chunk<A>, unknown, E> => {
  const again = () => batches
  const batches: Channel.Channel<Chunk.Chunk<A>, unknown, E> = Channel.flatMap(Channel.fromEffect(pull), (batch) =>
    batch.length === 0 ? Channel.void : Channel.flatMap(Channel.write(Chunk.unsafeFromArray(batch)), again)
  )
  return batches
}

/** A stream that has each batch of a pull as a chunk. */
export const pulled = <A, E>(pull: Pull<A, E>): Stream.Stream<A, E> => Stream.fromChannel(toChannel(pull))

/** The same, from after `start` until `stop`. */
export const pulledBetween = <A, E, R, Started>(
  start: Effect.Effect<Started, never, R>,
  pull: Pull<A, E>,
  stop: (started: Started) => Effect.Effect<unknown>
): Stream.Stream<A, E, R> => Stream.fromChannel(Channel.acquireUseRelease(start, () => toChannel(pull), stop))
