import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"

interface Watch {
  readonly listeners: Set<() => void>
  fiber: Fiber.Fiber<void>
}

const watches = new WeakMap<Effect.Effect<void>, Watch>()

/** Calls back if `stop` returns before the scope closes. All who wait for the same effect share one fiber. */
export const onStop = (stop: Effect.Effect<void>, notify: () => void): Effect.Effect<void, never, Scope.Scope> => {
  const join = Effect.suspend(() => {
    const known = watches.get(stop)
    const watch = known ?? { listeners: new Set(), fiber: Fiber.void }
    watch.listeners.add(notify)
    if (known !== undefined) return Effect.succeed(known)
    watches.set(stop, watch)
    const wait = Effect.map(stop, () => {
      if (watches.get(stop) === watch) watches.delete(stop)
      for (const listener of watch.listeners) listener()
    })
    return Effect.map(Effect.forkDaemon(Effect.interruptible(wait)), (fiber) => Object.assign(watch, { fiber }))
  })
  return Effect.acquireRelease(join, (watch) => {
    watch.listeners.delete(notify)
    if (watch.listeners.size > 0 || watches.get(stop) !== watch) return Effect.void
    watches.delete(stop)
    return Fiber.interrupt(watch.fiber)
  })
}
