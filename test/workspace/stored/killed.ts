// Runs a turn that changes two files, and dies of SIGKILL just after the statement or the moment that is named.
import { Effect, Layer } from "effect"
import { Run } from "surefoot"
import * as Host from "surefoot/sandboxes/Host"
import { Database } from "surefoot/stores/Database"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import * as Coding from "surefoot/tools/Coding"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { agentWith, hooksOf } from "../../support/agents.js"

const [path, scratch, point] = process.argv.slice(2)

const die = () => process.kill(process.pid, "SIGKILL")
let committing = false

const fatal = Effect.map(Database, (db) => ({
  ...db,
  query: (sql, parameters) =>
    Effect.tap(db.query(sql, parameters), () => {
      committing ||= sql.startsWith("UPDATE surefoot_workspaces SET version")
      if (sql.startsWith(point)) die()
    }),
  transaction: (lock, effect) => Effect.tap(db.transaction(lock, effect), () => committing && die())
}))

const model = Scripted.make([Scripted.call("bash", { command: "echo 2 > a; echo 2 > b" }), "Done."])

await Run.prompt(agentWith({ ...Coding.bash, approval: false }), "Go", { session: "s" }).pipe(
  Effect.provide(StoredWorkspaces.sandboxLayer({ workspace: "w", mode: "commit", sandbox: Host.make, scratch })),
  Effect.provide(Layer.provide(StoredWorkspaces.layer(), Layer.effect(Database, fatal))),
  Effect.provide(Layer.mergeAll(Sqlite.layer({ path }), model.providerLayer, hooksOf())),
  Effect.runPromise
)
