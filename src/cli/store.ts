import * as Effect from "effect/Effect"
import type { InvalidConfig, StoreCorrupt, StoreUnavailable } from "../domain/Errors.js"
import type { Store } from "../services/Store.js"
import * as Location from "../stores/Location.js"
import * as Flag from "./Flag.js"

/** The flag of every command that works on sessions. */
export const store: Flag.Flag<string | undefined> = {
  ...Flag.text("FILE|URL", "A SQLite file or postgres:// URL"),
  variable: "SUREFOOT_STORE"
}

/** Runs an effect on the store that the flag names. */
export const withStore = <A, E>(
  flags: { readonly store: string | undefined },
  effect: Effect.Effect<A, E, Store>
): Effect.Effect<A, E | InvalidConfig | StoreUnavailable | StoreCorrupt> =>
  Effect.provide(effect, Location.layer(flags.store))
