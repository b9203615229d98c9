import { Effect, Layer } from "effect"
import * as InMemory from "surefoot/stores/InMemory"
import * as Sqlite from "surefoot/stores/Sqlite"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"

// A capability that a store lacks is a missing service.
void Effect.runPromise(
  Effect.provide(StoredWorkspaces.StoredWorkspaces, Layer.provide(StoredWorkspaces.layer(), Sqlite.layer()))
)
void Effect.runPromise(
  // @ts-expect-error The store in memory has no database to keep workspaces in.
  Effect.provide(StoredWorkspaces.StoredWorkspaces, Layer.provide(StoredWorkspaces.layer(), InMemory.layer))
)
