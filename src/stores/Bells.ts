import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

/** Named signals that carry nothing: one who hears a ring looks for itself at what has changed. */
export interface Bells {
  readonly ring: (name: string) => void
  readonly ringAll: () => void
  /** Gives an effect that waits for a ring since it last returned. Several rings count as one. */
  readonly listen: (name: string) => Effect.Effect<Effect.Effect<void>, never, Scope.Scope>
}

export const make = (): Bells => {
  const listeners = new Map<string, Set<Effect.Latch>>()
  const ring = (name: string) => listeners.get(name)?.forEach((latch) => latch.unsafeOpen())
  return {
    ring,
    ringAll: () => [...listeners.keys()].forEach(ring),
    listen: (name) =>
      Effect.suspend(() => {
        const latch = Effect.unsafeMakeLatch()
        const join = Effect.sync(() => listeners.set(name, (listeners.get(name) ?? new Set()).add(latch)))
        const leave = Effect.sync(() => {
          listeners.get(name)?.delete(latch)
          if (listeners.get(name)?.size === 0) listeners.delete(name)
        })
        return Effect.as(
          Effect.acquireRelease(join, () => leave),
          Effect.zipRight(latch.await, latch.close)
        )
      })
  }
}

/**
 * Emits what `next` finds, and waits for a ring whenever it finds nothing. It listens before it looks, so it misses
 * none, and only while it is pulled, which costs less than a scope around the stream.
 */
export const follow = <A, E>(
  listen: Effect.Effect<Effect.Effect<void>, never, Scope.Scope>,
  next: Effect.Effect<ReadonlyArray<A>, E>
): Stream.Stream<A, E> => {
  const some = (rung: Effect.Effect<void>): Effect.Effect<Chunk.Chunk<A>, E> =>
    Effect.flatMap(next, (found) =>
      found.length > 0 ? Effect.succeed(Chunk.unsafeFromArray(found)) : Effect.flatMap(rung, () => some(rung))
    )
  return Stream.repeatEffectChunk(Effect.scoped(Effect.flatMap(listen, some)))
}
