import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { InvalidConfig } from "../domain/Errors.js"
import { Database } from "../stores/Database.js"
import * as Retention from "../stores/Retention.js"
import * as Flag from "./Flag.js"

export const flag: Flag.Flag<number | undefined> = {
  ...Flag.age("Remove sessions that ended longer ago, as in 90d"),
  variable: "SUREFOOT_RETAIN"
}

/** Keeps removing old sessions until the scope closes. The store that `--store` names is always among `services`. */
export const retain = (
  olderThan: number | undefined,
  services: Context.Context<never>
): Effect.Effect<void, InvalidConfig, Scope.Scope> =>
  olderThan === undefined
    ? Effect.void
    : Effect.provideService(
        Layer.build(Retention.layer({ olderThan })),
        Database,
        Context.unsafeGet(services, Database)
      )
