import * as Memory from "../memory/store/parts.js"
import type { DatabaseService } from "../stores/Database.js"
import { type Part, sessions, snapshots, spending, tenants } from "../stores/transfer/Part.js"
import * as BusLog from "../team/bus/Log.js"
import * as Pools from "../team/pool/inDatabase.js"
import * as StoredWorkspaces from "../workspace/stored/tables.js"

/** A component whose tables are the same in both databases, and are all made by its scripts. */
const plain = (component: string, scripts: (database: DatabaseService) => ReadonlyArray<string>): Part => ({
  component,
  migrate: (database) => database.migrate(component, scripts(database)),
  tables: (database) =>
    Array.from(
      scripts(database)
        .join()
        .matchAll(/CREATE TABLE (\w+)/g),
      ([, name = ""]) => ({ name })
    )
})

/** Everything that Surefoot keeps in a store, in the order of an archive. */
export const parts: ReadonlyArray<Part> = [
  sessions,
  tenants,
  snapshots,
  spending,
  plain("workspaces", StoredWorkspaces.scripts),
  { ...plain("workspace-times", () => StoredWorkspaces.timeScripts), omitIfEmpty: true },
  plain("pools", () => Pools.migrations),
  plain("bus", () => BusLog.migrations),
  { ...plain("bus-deliveries", () => BusLog.deliveryMigrations), omitIfEmpty: true },
  ...Memory.parts
]
