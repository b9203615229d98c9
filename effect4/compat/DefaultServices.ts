import * as Context from "effect/Context"

/** The clock and its like are references, for which an empty context gives the default. */
export const liveServices: Context.Context<never> = Context.empty()
