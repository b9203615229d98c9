import type * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type { Socket } from "node:net"
import type { Row, Value } from "../Database.js"
import type { SqlFailure } from "./failures.js"

export interface ConnectOptions {
  readonly url: Redacted.Redacted
  readonly applicationName: string
  readonly maxConnections?: number
  /** In milliseconds. */
  readonly connectTimeout: number
  /** Makes each socket, which is not yet connected. */
  readonly stream: () => Socket
}

export interface Connection {
  /** One statement, with `$1` for its first parameter. */
  readonly query: (text: string, parameters: ReadonlyArray<Value>) => Effect.Effect<ReadonlyArray<Row>, SqlFailure>
  /** Statements such as `BEGIN` and `SET`, in one round trip. */
  readonly commands: (statements: ReadonlyArray<string>) => Effect.Effect<unknown, SqlFailure>
  /** Any number of statements in one text, inside a transaction. */
  readonly script: (text: string) => Effect.Effect<unknown, SqlFailure>
}

/** Reads each of PostgreSQL's types, by its oid, as the `Value` that SQLite would give. */
export const parserOf = (oid: number): ((text: string) => Value) => {
  if (oid === 16) return (text) => Number(text === "t")
  if (oid === 17) return (text) => new Uint8Array(Buffer.from(text.slice(2), "hex"))
  return [20, 21, 23, 26, 700, 701, 1700].includes(oid) ? Number : String
}
