import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import * as Batches from "../../domain/Batches.js"
import { lockstep } from "../../domain/lockstep.js"

/** Batches that come over time. Unlike a `Stream`, it needs no fiber while it has none to give. */
export interface Source<A, E> {
  /**
   * Gives `take` all that there is for now. Once it is `"idle"`, it calls `wake` when it should be run again. It is never
   * run twice at once, and always gets the same `wake`.
   */
  advance(take: Batches.Take<A>, wake: () => void): Effect.Effect<"idle" | "ended", E>
  /** Its reader calls this once, when no `advance` is running. */
  close(): Effect.Effect<void>
}

/** A source that is never idle. */
export const fromStream = <A, E>(stream: Stream.Stream<A, E>): Source<A, E> => ({
  advance: (take) => Effect.as(Batches.drain(stream, take), "ended"),
  close: () => Effect.void
})

/** Reads a source to its end in this fiber. */
export const drain = <A, E>(source: Source<A, E>, take: Batches.Take<A>): Effect.Effect<void, E> =>
  Effect.gen(function* () {
    const woken = Effect.unsafeMakeLatch()
    const wake = () => woken.unsafeOpen()
    while ((yield* source.advance(take, wake)) === "idle") yield* Effect.zipRight(woken.await, woken.close)
  })

/** A stream that opens a source each time that it runs. */
export const toStream = <A, E>(open: () => Source<A, E>): Stream.Stream<A, E> =>
  lockstep((emit: Batches.Take<A>) =>
    Effect.acquireUseRelease(
      Effect.sync(open),
      (source) => drain(source, emit),
      (source) => source.close()
    )
  )
