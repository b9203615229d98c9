import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as Batches from "./Batches.js"
import { pulledBetween } from "./pulled.js"

/**
 * Streams what a producer emits, a batch to a chunk. The producer goes on only when the reader asks for more, so a slow
 * reader slows the socket and nothing piles up. When the reader stops, the producer is interrupted.
 */
export const lockstep = <A, E, R>(produce: Batches.Push<A, E, R>): Stream.Stream<A, E, R> =>
  Batches.withPush(forked(produce), produce)

const forked = <A, E, R>(produce: Batches.Push<A, E, R>): Stream.Stream<A, E, R> =>
  Stream.suspend(() => {
    let waiting: ReadonlyArray<A> = []
    let ending: Batches.Pull<A, E> | undefined
    // Plain callbacks, which cost less than latches. Resuming a fiber that has been interrupted does nothing.
    let reader: ((next: Batches.Pull<A, E>) => void) | undefined
    let producers: Array<(next: Effect.Effect<void>) => void> = []

    const take = (): Batches.Pull<A, E> | undefined => {
      if (waiting.length === 0) return ending
      const batch = waiting
      waiting = []
      return Effect.succeed(batch)
    }

    const wakeReader = () => {
      const resume = reader
      const next = resume && take()
      if (resume === undefined || next === undefined) return
      reader = undefined
      resume(next)
    }

    const wait = Effect.async<void>((resume) => {
      producers.push(resume)
      wakeReader()
    }).pipe(Effect.interruptible)

    const untilWanted = Effect.suspend(() => (reader !== undefined && waiting.length === 0 ? Effect.void : wait))

    // The batch is taken at once, and reaches the reader even if the wait is interrupted or never run.
    const emit = (batch: ReadonlyArray<A>): Effect.Effect<void> => {
      if (batch.length === 0) return Effect.void
      if (waiting.length === 0) void Promise.resolve().then(wakeReader)
      waiting = waiting.length === 0 ? batch : [...waiting, ...batch]
      return untilWanted
    }

    const pull: Batches.Pull<A, E> = Effect.async((resume) => {
      const next = take()
      if (next !== undefined) return resume(next)
      reader = resume
      const paused = producers
      producers = []
      for (const goOn of paused) goOn(Effect.void)
    })

    const start = Effect.map(Effect.forkDaemon(Effect.interruptible(produce(emit))), (producer) => {
      producer.addObserver((exit) => {
        ending = Exit.as(exit, [])
        wakeReader()
      })
      return producer
    })
    const stop = (producer: Fiber.Fiber<unknown, E>) => (ending ? Effect.void : Fiber.interrupt(producer))
    return pulledBetween(start, pull, stop)
  })
