import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import * as Batches from "../domain/Batches.js"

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

/** Emits what `next` finds, and waits for a ring whenever it finds nothing. Listen before you call it, to miss none. */
export const follow = <A, E>(rung: Effect.Effect<void>, next: Batches.Pull<A, E>): Stream.Stream<A, E> => {
  const some: Batches.Pull<A, E> = Effect.flatMap(next, (found) =>
    found.length > 0 ? Effect.succeed(found) : Effect.zipRight(rung, some)
  )
  return Batches.toStream(some)
}
