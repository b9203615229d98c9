import * as Effect from "effect/Effect"
import type { InvalidConfig } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService, Row, Value } from "../Database.js"
import type { Query } from "../sql/Driver.js"

/** A table that moves from one store to another. Its rows move as they are stored, so their text is still escaped. */
export interface Table {
  readonly name: string
  /** A column that each database holds in its own way, and an archive as bytes. */
  readonly special?: {
    readonly column: string
    readonly toBytes: (stored: Value) => Uint8Array
    /** Gives nothing for bytes that are no such value. */
    readonly fromBytes: (bytes: Uint8Array) => Value | undefined
  }
  /** Writes what an archive leaves out because it follows from these rows, such as a full-text index. */
  readonly derive?: (rows: ReadonlyArray<Row>, query: Query) => Effect.Effect<unknown, DatabaseError>
}

/** One component of `surefoot_versions`. Parts and tables are listed so that none refers to a later one. */
export interface Part {
  readonly component: string
  readonly migrate: (database: DatabaseService) => Effect.Effect<void, InvalidConfig | DatabaseError>
  readonly tables: (database: DatabaseService) => ReadonlyArray<Table>
  /** Every store has its tables. An archive omits them while they are empty, so that earlier releases can import it. */
  readonly omitIfEmpty?: boolean
}

/** How many rows each table had. */
export type Counts = Readonly<Record<string, number>>

/** A store's layer has made these tables. Leases stay behind, so a session that was running arrives as crashed. */
export const sessions: Part = {
  component: "sessions",
  migrate: () => Effect.void,
  tables: () => ["surefoot_sessions", "surefoot_entries", "surefoot_inbox"].map((name) => ({ name }))
}

export const tenants: Part = {
  component: "tenants",
  migrate: () => Effect.void,
  tables: () => [{ name: "surefoot_tenants" }],
  omitIfEmpty: true
}

/** It follows from the journals, so no archive holds it. */
const cache = (component: string): Part => ({
  component,
  migrate: () => Effect.void,
  tables: () => [],
  omitIfEmpty: true
})

export const snapshots = cache("snapshots")

export const spending = cache("spending")

/** One statement moves at most this many rows, and stops at the row that passes this many bytes. */
export const batch = { rows: 500, bytes: 2 * 1024 * 1024 }
