import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import * as Batches from "../domain/Batches.js"

/** Wakes the listeners of a channel. A notification has no payload, so a listener reads what has changed itself. */
export interface ChangeNotifier {
  readonly notify: (channel: string) => void
  readonly notifyAll: () => void
  /** Gives an effect that waits for a notification since it last returned. Several notifications count as one. */
  readonly listen: (channel: string) => Effect.Effect<Effect.Effect<void>, never, Scope.Scope>
}

export const make = (): ChangeNotifier => {
  const listeners = new Map<string, Set<Effect.Latch>>()
  const notify = (channel: string) => listeners.get(channel)?.forEach((latch) => latch.unsafeOpen())
  return {
    notify,
    notifyAll: () => [...listeners.keys()].forEach(notify),
    listen: (channel) =>
      Effect.suspend(() => {
        const latch = Effect.unsafeMakeLatch()
        const join = Effect.sync(() => listeners.set(channel, (listeners.get(channel) ?? new Set()).add(latch)))
        const leave = Effect.sync(() => {
          listeners.get(channel)?.delete(latch)
          if (listeners.get(channel)?.size === 0) listeners.delete(channel)
        })
        return Effect.as(
          Effect.acquireRelease(join, () => leave),
          Effect.zipRight(latch.await, latch.close)
        )
      })
  }
}

/** Emits what `next` finds, and waits for a notification whenever it finds nothing. Listen first, to miss none. */
export const follow = <A, E>(notified: Effect.Effect<void>, next: Batches.Pull<A, E>): Stream.Stream<A, E> => {
  const some: Batches.Pull<A, E> = Effect.flatMap(next, (found) =>
    found.length > 0 ? Effect.succeed(found) : Effect.zipRight(notified, some)
  )
  return Batches.toStream(some)
}
