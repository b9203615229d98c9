import { Effect, Layer } from "effect"
import { execFileSync } from "node:child_process"
import { join } from "node:path"
import { Run } from "surefoot"
import * as Host from "surefoot/sandboxes/Host"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import * as Coding from "surefoot/tools/Coding"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { agentWith, hooksOf, tool } from "../../support/agents.js"
import { scopedDirectory } from "../../support/directory.js"

export const sqlite = Layer.unwrapScoped(Effect.map(scopedDirectory, (at) => Sqlite.layer({ path: join(at, "s.db") })))

export const sh = (cwd: string, command: string) => execFileSync("sh", ["-ec", command], { cwd, encoding: "utf8" })

/** Runs a test with the service, and a workspace `w` made from what `setup` leaves in a directory. */
export const withWorkspace = (store, setup: string, test, options?: StoredWorkspaces.Options) =>
  Effect.gen(function* () {
    const workspaces = yield* StoredWorkspaces.StoredWorkspaces
    const directory = yield* scopedDirectory
    sh(directory, setup)
    yield* workspaces.create("w", { directory })
    return yield* Effect.gen(() => test(workspaces, directory))
  }).pipe(Effect.scoped, Effect.provide(Layer.provideMerge(StoredWorkspaces.layer(options), store)))

const settings = (options) => ({ workspace: "w", mode: "commit", sandbox: Host.make, ...options })

export const boxOf = (workspaces, session: string, options = {}) =>
  Effect.flatMap(workspaces.sandbox(settings(options)), (sandbox: unknown) => sandbox.acquire(session))

export const textOf = (workspaces, path: string, at?) =>
  Effect.map(workspaces.read("w", path, at), (bytes: Uint8Array) => Buffer.from(bytes).toString())

export const pathsOf = (workspaces, at?) =>
  Effect.map(workspaces.entries("w", at), (entries: Map<string, unknown>) => Array.from(entries.keys()).sort())

export const bash = (command: string) => Scripted.call("bash", { command })

export const agent = agentWith(
  { ...Coding.bash, approval: false },
  tool("pause", (_, call) => call.approve("Go on?"))
)

/** Runs `run` in the workspace `w` against a script. */
export const inTurn = (run, script, options = {}) =>
  Effect.provide(
    run,
    Layer.mergeAll(Scripted.make(script).providerLayer, hooksOf(), StoredWorkspaces.sandboxLayer(settings(options)))
  )

/** A whole turn that runs one command. */
export const turn = (session: string, command: string, options = {}) =>
  inTurn(Run.prompt(agent, "Go", { session }), [bash(command), "Done."], options)
