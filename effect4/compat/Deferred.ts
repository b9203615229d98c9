import * as D from "effect/Deferred"

export { doneUnsafe as unsafeDone } from "effect/Deferred"

export const unsafeMake = <A, E = never>(_: unknown): D.Deferred<A, E> => D.makeUnsafe()

// esbuild writes an invalid import for a re-export of this name.
const await_: typeof D.await = D.await
export { await_ as await }
