import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as F from "effect/Fiber"

export type { Fiber as RuntimeFiber } from "effect/Fiber"

/** Effect 4's gives nothing. */
export const interrupt = <A, E>(self: F.Fiber<A, E>): Effect.Effect<Exit.Exit<A, E>> =>
  Effect.andThen(F.interrupt(self), F.await(self))

const void_: F.Fiber<void> = Effect.runFork(Effect.void)
export { void_ as void }

// esbuild writes an invalid import for a re-export of this name.
const await_: typeof F.await = F.await
export { await_ as await }
