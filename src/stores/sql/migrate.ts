import * as Effect from "effect/Effect"
import { StoreCorrupt } from "../../domain/Errors.js"
import type { DatabaseError } from "../Database.js"
import type { Driver, Query } from "./Driver.js"

export const createVersions = `CREATE TABLE IF NOT EXISTS surefoot_versions (
  component TEXT PRIMARY KEY,
  version BIGINT NOT NULL
)`

export const tooNew = (name: string, component: string, found: number, known: number): StoreCorrupt =>
  new StoreCorrupt({
    reason: "version",
    message: `${name} holds ${component} in format ${found}, and this release of Surefoot reads up to format ${known}.`
  })

/** Brings a component's tables up to date. When they are, it takes no lock and writes nothing. */
export const migrate = (
  driver: Driver,
  component: string,
  scripts: ReadonlyArray<string>
): Effect.Effect<void, DatabaseError> => {
  const missing = (query: Query) =>
    Effect.flatMap(
      query<{ version: number }>("SELECT version FROM surefoot_versions WHERE component = ?", [component]),
      ([{ version } = { version: 0 }]) =>
        version > scripts.length
          ? Effect.fail(tooNew(driver.name, component, version, scripts.length))
          : Effect.succeed(scripts.slice(version))
    )
  return Effect.gen(function* () {
    if ((yield* missing(driver.repeatable)).length === 0) return
    const transaction = yield* driver.begin
    yield* transaction.lock("surefoot_versions")
    yield* Effect.forEach(yield* missing(transaction.query), transaction.script)
    yield* transaction.query(
      "INSERT INTO surefoot_versions VALUES (?, ?) ON CONFLICT (component) DO UPDATE SET version = excluded.version",
      [component, scripts.length]
    )
    yield* transaction.commit
  }).pipe(Effect.scoped)
}
