import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { InvalidConfig, StoreCorrupt, StoreUnavailable, SurefootError } from "../domain/Errors.js"
import type { Store } from "../services/Store.js"
import * as Location from "../stores/Location.js"
import * as Flag from "./Flag.js"

/** The flag of every command that works on sessions. */
export const store: Flag.Flag<string | undefined> = {
  ...Flag.text("FILE|URL", "A SQLite file or postgres:// URL"),
  variable: "SUREFOOT_STORE"
}

/** Whether a store that had to exist does not. */
export const isAbsent = (error: SurefootError): boolean =>
  error._tag === "InvalidConfig" && error.field === "store" && error.reason === "missing"

const empty = Layer.unwrapEffect(Effect.promise(async () => (await import("../stores/InMemory.js")).layer))

/** Runs an effect on sessions that are stored already, and so creates no store. The default one counts as empty. */
export const withStore = <A, E>(
  { store }: { readonly store: string | undefined },
  effect: Effect.Effect<A, E, Store>
): Effect.Effect<A, E | InvalidConfig | StoreUnavailable | StoreCorrupt> =>
  Effect.provide(
    effect,
    Layer.catchAll(Location.layer(store, { create: false }), (error) =>
      store === undefined && isAbsent(error) ? empty : Layer.fail(error)
    )
  )
