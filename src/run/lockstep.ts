import * as Cause from "effect/Cause"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"

/**
 * Streams what a producer tells, a batch to a chunk. The producer goes on only when the reader asks for more, so a slow
 * reader slows the socket and nothing piles up. When the reader stops, the producer is interrupted.
 */
export const lockstep = <A, E, R>(
  produce: (tell: (batch: ReadonlyArray<A>) => Effect.Effect<void>) => Effect.Effect<unknown, E, R>
): Stream.Stream<A, E, R> =>
  Stream.unwrapScoped(
    Effect.suspend(() => {
      let waiting: ReadonlyArray<A> = []
      let exit: Exit.Exit<unknown, E> | undefined
      const told = Effect.unsafeMakeLatch()
      const wanted = Effect.unsafeMakeLatch()

      const tell = (batch: ReadonlyArray<A>) =>
        Effect.suspend(() => {
          waiting = waiting.length === 0 ? batch : [...waiting, ...batch]
          wanted.unsafeClose()
          told.unsafeOpen()
          return Effect.interruptible(wanted.await)
        })

      const pull: Effect.Effect<Chunk.Chunk<A>, Option.Option<E>> = Effect.suspend(() => {
        if (waiting.length > 0) {
          const batch = Chunk.unsafeFromArray(waiting)
          waiting = []
          return Effect.succeed(batch)
        }
        if (exit !== undefined) {
          return Effect.failCause(Exit.isSuccess(exit) ? Cause.fail(Option.none()) : Cause.map(exit.cause, Option.some))
        }
        told.unsafeClose()
        wanted.unsafeOpen()
        return Effect.zipRight(told.await, pull)
      })

      return Effect.map(Effect.forkScoped(Effect.interruptible(produce(tell))), (producer) => {
        producer.addObserver((result) => {
          exit = result
          told.unsafeOpen()
        })
        return Stream.repeatEffectChunkOption(pull)
      })
    })
  )
