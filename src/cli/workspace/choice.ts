import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { InvalidConfig, SandboxUnavailable } from "../../domain/Errors.js"
import { Sandbox } from "../../services/Sandbox.js"
import type { Store } from "../../services/Store.js"
import type { Database, DatabaseError } from "../../stores/Database.js"
import * as StoredWorkspaces from "../../workspace/StoredWorkspaces.js"

/** The sandbox for `--workspace`: the one that `layerIn` gives, in a copy of the stored files. */
export const storedSandbox = (
  workspace: string,
  discard: boolean,
  layerIn: (directory: string) => Layer.Layer<Sandbox, InvalidConfig | SandboxUnavailable>
): Layer.Layer<Sandbox, InvalidConfig | SandboxUnavailable | DatabaseError, Store | Database> =>
  StoredWorkspaces.sandboxLayer({
    workspace,
    mode: discard ? "discard" : "commit",
    sandbox: ({ directory }) => Effect.map(Layer.build(layerIn(directory)), Context.get(Sandbox))
  }).pipe(Layer.provide(StoredWorkspaces.layer()))
