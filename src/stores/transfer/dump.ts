import * as Effect from "effect/Effect"
import { type InvalidConfig, SessionBusy } from "../../domain/Errors.js"
import type { Json } from "../../domain/Json.js"
import * as Envelope from "../../archive/Envelope.js"
import { Database, type DatabaseError, type Row, type Value } from "../Database.js"
import { named } from "../rules.js"
import { CurrentDriver, type Driver, type Query } from "../sql/Driver.js"
import { anyHeld, type Column, columnsOf, versionsOf } from "./catalogue.js"
import { batch, type Counts, type Part, type Table } from "./Part.js"

export const kind: Envelope.Kind = { name: "store", version: 1 }

const bufferOf = (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)

const toJson = ({ special }: Table, { kind, name }: Column, stored: Value): Json => {
  const value = name === special?.column ? special.toBytes(stored) : stored
  if (!(value instanceof Uint8Array)) return value
  return bufferOf(value).toString(kind === "text" ? "utf8" : "base64")
}

/** Writes a table in the order of its key. It asks for the sizes of rows first, since one may be over 100 MB. */
const dumpTable = <E>(driver: Driver, query: Query, table: Table, write: Envelope.Write<E>) =>
  Effect.gen(function* () {
    const columns = yield* columnsOf(driver, query, table.name)
    const primary = columns.filter(({ place }) => place > 0).toSorted((a, b) => a.place - b.place)
    const key = driver.dialect === "sqlite" ? ["rowid"] : primary.map(({ name }) => name)
    const selected = columns.map(({ kind, name }) => `${kind === "text" ? driver.sql.text(name) : name} AS ${name}`)
    const sizes = columns.map(({ kind, name }) => {
      if (kind === "number") return "8"
      return `coalesce(octet_length(${name === table.special?.column ? `CAST(${name} AS TEXT)` : name}), 0)`
    })
    yield* write([{ table: table.name, columns: columns.map(({ name }) => name) }])

    let after: ReadonlyArray<Value> = []
    const select = <A extends object>(what: ReadonlyArray<string>, limit: number) => {
      const rest = after.length === 0 ? "" : `WHERE (${key.join()}) > (${key.map(() => "?").join()})`
      const order = key.map((name) => `t.${name}`).join()
      return query<A>(`SELECT ${what.join()} FROM ${table.name} t ${rest} ORDER BY ${order} LIMIT ?`, [...after, limit])
    }
    for (let count = 0; ;) {
      const ahead = yield* select<{ size: number }>([`${sizes.join(" + ")} AS size`], batch.rows)
      if (ahead.length === 0) return count
      let bytes = 0
      const limit = ahead.findIndex(({ size }) => (bytes += size) > batch.bytes) + 1 || ahead.length
      const rows = yield* select<Row>([...selected, ...key.map((name, at) => `${name} AS key_${at}`)], limit)
      yield* write(rows.map((row) => columns.map((column) => toJson(table, column, row[column.name] ?? null))))
      after = key.map((_, at) => rows.at(-1)?.[`key_${at}`] ?? null)
      count += rows.length
    }
  })

/** Its turn would go on here, and be recovered there as well. */
const stillRunning = (session: string) =>
  new SessionBusy({
    reason: "held",
    session,
    message: `Session ${named(session)} is running, so the store cannot be moved.`,
    remedy: "Stop every process that uses the store, then export it."
  })

/** Sends all that the parts hold, as of one moment. `leftOut` names the components that no part stands for. */
export const dump = <E>(
  parts: ReadonlyArray<Part>,
  send: (text: string) => Effect.Effect<void, E>
): Effect.Effect<
  { readonly rows: Counts; readonly leftOut: ReadonlyArray<string> },
  E | SessionBusy | InvalidConfig | DatabaseError,
  Database
> =>
  Effect.gen(function* () {
    const database = yield* Database
    const driver = yield* Effect.orDie(Effect.serviceOptional(CurrentDriver))
    const among = (versions: ReadonlyMap<string, number>) => parts.filter(({ component }) => versions.has(component))
    for (const { migrate } of among(yield* versionsOf(driver.query))) yield* migrate(database)

    const query = yield* driver.snapshot
    const held = yield* anyHeld(driver, query)
    if (held !== undefined) return yield* stillRunning(held)
    const versions = yield* versionsOf(query)
    const hasRows = ({ name }: Table) =>
      Effect.map(query(`SELECT 1 AS found FROM ${name} LIMIT 1`), (rows) => rows.length > 0)
    const present = yield* Effect.filter(among(versions), ({ omitIfEmpty, tables }) =>
      omitIfEmpty === true ? Effect.exists(tables(database), hasRows) : Effect.succeed(true)
    )
    const components = Object.fromEntries(present.map(({ component }) => [component, versions.get(component)]))
    const counts = yield* Envelope.write(kind, send, (write) =>
      Effect.zipRight(
        write([{ components }]),
        Effect.forEach(
          present.flatMap(({ tables }) => tables(database)),
          (table) => Effect.map(dumpTable(driver, query, table, write), (count) => [table.name, count] as const)
        )
      )
    )
    return {
      rows: Object.fromEntries(counts),
      leftOut: [...versions.keys()].filter((name) => !parts.some(({ component }) => component === name))
    }
  }).pipe(Effect.scoped)
