import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"

// A provider's layer gives its reply before the run has judged it. One that keeps replies must hear of a bad one.

/** What to call if the reply that is being asked for turns out not to do. */
export const currentListeners: FiberRef.FiberRef<Array<() => void> | undefined> = FiberRef.unsafeMake<
  Array<() => void> | undefined
>(undefined)

/** Calls `listener` if the run sends this request's reply back, or refuses it. */
export const ifUnfit = (listener: () => void): Effect.Effect<void> =>
  FiberRef.getWith(currentListeners, (listeners) => Effect.sync(() => void listeners?.push(listener)))
