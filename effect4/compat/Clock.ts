import * as C from "effect/Clock"

/** A new real clock. */
export const make = (): C.Clock => C.Clock.defaultValue()
