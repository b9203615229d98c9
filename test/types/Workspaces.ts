import { Effect, Layer } from "effect"
import * as Memory from "surefoot/stores/Memory"
import * as Sqlite from "surefoot/stores/Sqlite"
import * as Workspaces from "surefoot/workspace/Workspaces"

// A capability that a store lacks is a missing service.
void Effect.runPromise(Effect.provide(Workspaces.Workspaces, Layer.provide(Workspaces.layer(), Sqlite.layer())))
// @ts-expect-error The store in memory has no database to keep workspaces in.
void Effect.runPromise(Effect.provide(Workspaces.Workspaces, Layer.provide(Workspaces.layer(), Memory.layer)))
