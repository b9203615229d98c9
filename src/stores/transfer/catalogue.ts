import * as Effect from "effect/Effect"
import type { DatabaseError } from "../Database.js"
import { type Driver, type Query, type Text, textOf } from "../sql/Driver.js"
import { hasExpired } from "../sql/leaseClock.js"
import * as Processes from "../sql/Processes.js"

// What a database says about itself.

export interface Column {
  readonly name: string
  readonly kind: "text" | "number" | "bytes"
  /** Its place in the primary key, from 1, or 0. */
  readonly place: number
  /** Whether a sequence counts it up, on PostgreSQL. */
  readonly counted: number
}

const columnsQuery = {
  sqlite: "SELECT name, lower(type) AS type, pk AS place, 0 AS counted FROM pragma_table_info(?) ORDER BY cid",
  postgres: `SELECT attname AS name, format_type(atttypid, NULL) AS type, attidentity <> '' AS counted,
      coalesce((SELECT array_position(conkey, attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p'), 0) AS place
    FROM pg_attribute WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`
}

const kindOf = (type: string): Column["kind"] =>
  type === "text" ? "text" : /int|double|real/.test(type) ? "number" : "bytes"

export const columnsOf = (
  { dialect }: Driver,
  query: Query,
  table: string
): Effect.Effect<ReadonlyArray<Column>, DatabaseError> =>
  Effect.map(query<Omit<Column, "kind"> & { type: string }>(columnsQuery[dialect], [table]), (rows) =>
    rows.map(({ type, ...column }) => ({ ...column, kind: kindOf(type) }))
  )

export const versionsOf = (query: Query): Effect.Effect<ReadonlyMap<string, number>, DatabaseError> =>
  Effect.map(
    query<{ component: string; version: number }>("SELECT component, version FROM surefoot_versions"),
    (rows) => new Map(rows.map(({ component, version }) => [component, version]))
  )

/** A session that a living process holds, if there is one. */
export const anyHeld = ({ dialect, sql }: Driver, query: Query): Effect.Effect<string | undefined, DatabaseError> =>
  Effect.map(
    query<{ session: Text; process: Text }>(
      `SELECT ${sql.text("min(session)")} AS session, ${sql.text("process")} AS process
       FROM surefoot_leases WHERE NOT ${hasExpired(sql.now)} GROUP BY 2`
    ),
    (rows) => {
      const { hasDied } = Processes.make(dialect === "sqlite")
      const found = rows.find(({ process }) => !hasDied(textOf(process)))
      return found && textOf(found.session)
    }
  )
