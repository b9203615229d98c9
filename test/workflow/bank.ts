import * as LibsqlClient from "@effect/sql-libsql/LibsqlClient"
import * as PgClient from "@effect/sql-pg/PgClient"
import { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"

export { SqlClient }

/** A user's own database: a PostgreSQL URL, or the path of a SQLite file. */
export const bankAt = (place: string) =>
  place.startsWith("postgres:")
    ? PgClient.layer({ url: Redacted.make(place) })
    : LibsqlClient.layer({ url: `file:${place}` })

/** Nothing in the table stops a transfer from being booked twice. */
export const createTransfers = Effect.flatMap(SqlClient, (sql) => sql`CREATE TABLE transfers (name TEXT)`)

export const book = (name: string) =>
  Effect.flatMap(SqlClient, (sql) => Effect.as(sql`INSERT INTO transfers (name) VALUES (${name})`, `booked ${name}`))

export const booked = Effect.flatMap(SqlClient, (sql) =>
  Effect.map(sql`SELECT name FROM transfers`, (rows) => rows.map(({ name }) => name))
)
