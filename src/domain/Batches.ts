import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { pulled } from "./pulled.js"

/** Gives the next items each time that it runs, and none at the end. */
export type Pull<A, E> = Effect.Effect<ReadonlyArray<A>, E>

/** Takes one batch, and returns when it can take another. */
export type Take<A> = (batch: ReadonlyArray<A>) => Effect.Effect<void>

/** Gives all that a stream holds to `take`. */
export type Push<A, E, R> = (take: Take<A>) => Effect.Effect<unknown, E, R>

const shortcut = Symbol()

/** Notes how a stream's batches can be had without running it as a stream. */
export const withPush = <A, E, R>(stream: Stream.Stream<A, E, R>, push: Push<A, E, R>): Stream.Stream<A, E, R> =>
  Object.assign(stream, { [shortcut]: push })

/** A stream of the batches that a pull gives. */
export const toStream = <A, E>(pull: Pull<A, E>): Stream.Stream<A, E> =>
  withPush(pulled(pull), (take) => {
    const rest: Effect.Effect<void, E> = Effect.flatMap(pull, (batch) =>
      batch.length === 0 ? Effect.void : Effect.zipRight(take(batch), rest)
    )
    return rest
  })

/**
 * Hands each batch of a stream to `take`. Running a stream costs a fiber and its scopes, which is more than a whole
 * step of a turn, so one of our own is asked directly.
 */
export const drain = <A, E, R>(
  stream: Stream.Stream<A, E, R> & { readonly [shortcut]?: Push<A, E, R> },
  take: Take<A>
): Effect.Effect<unknown, E, R> =>
  stream[shortcut]?.(take) ?? Stream.runForEachChunk(stream, (chunk) => take(Chunk.toReadonlyArray(chunk)))
