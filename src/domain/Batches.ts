import * as Channel from "effect/Channel"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"

/** Gives the next items each time that it runs, and none at the end. */
export type Pull<A, E> = Effect.Effect<ReadonlyArray<A>, E>

/** The channel of a stream that has each batch as a chunk. */
export const toChannel = <A, E>(pull: Pull<A, E>): Channel.Channel<Chunk.Chunk<A>, unknown, E> => {
  const again = () => batches
  const batches: Channel.Channel<Chunk.Chunk<A>, unknown, E> = Channel.flatMap(Channel.fromEffect(pull), (batch) =>
    batch.length === 0 ? Channel.void : Channel.flatMap(Channel.write(Chunk.unsafeFromArray(batch)), again)
  )
  return batches
}

const pulls = new WeakMap<object, Pull<unknown, unknown>>()

/** A stream of the batches that a pull gives. */
export const toStream = <A, E>(pull: Pull<A, E>): Stream.Stream<A, E> => {
  const stream = Stream.fromChannel(toChannel(pull))
  pulls.set(stream, pull)
  return stream
}

/**
 * Hands each item of a stream to `use`. Running a stream costs a fiber and its scopes, which is more than a whole
 * step of a turn, so one that `toStream` made is pulled directly.
 */
export const forEach = <A, E>(stream: Stream.Stream<A, E>, use: (item: A) => void): Effect.Effect<void, E> => {
  // `toStream` stored it under a stream of its own types.
  const pull = pulls.get(stream) as Pull<A, E> | undefined
  if (pull === undefined) return Stream.runForEach(stream, (item) => Effect.sync(() => use(item)))
  const rest: Effect.Effect<void, E> = Effect.flatMap(pull, (batch) => {
    for (const item of batch) use(item)
    return batch.length === 0 ? Effect.void : rest
  })
  return rest
}
