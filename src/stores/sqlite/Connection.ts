import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type Libsql from "libsql"
import assert from "node:assert"
import type { DatabaseError, Value } from "../Database.js"
import { isBusy, toStoreError } from "./failures.js"

/** One libsql connection with its prepared statements. Its methods block, and throw what libsql throws. */
export interface Connection {
  readonly all: <A>(sql: string, parameters?: ReadonlyArray<Value>) => ReadonlyArray<A>
  /** The first row, with no bytes in it, at half the cost of `all`. */
  readonly first: <A>(sql: string, parameters: ReadonlyArray<Value>) => A | undefined
  /** For a statement that gives no rows: a third of the cost of `all`. */
  readonly run: (sql: string, parameters: ReadonlyArray<Value>) => void
  readonly exec: (sql: string) => void
  /** Ends the transaction, if there is one. It never throws: the failure that led to it is the one to report. */
  readonly rollback: () => void
  readonly close: () => void
}

const maxStatements = 256

// libsql binds every number as a float, and ends the process when it is given a boolean.
const bind = (value: Value) =>
  typeof value === "boolean" || Number.isSafeInteger(value) ? BigInt(Number(value)) : value

const withBytes = (row: unknown) => {
  // Outside its raw mode, libsql gives each row as a plain object.
  const columns = row as Record<string, unknown>
  for (const name in columns) {
    const value = columns[name]
    if (value instanceof ArrayBuffer) columns[name] = new Uint8Array(value)
  }
  return row
}

export const make = (database: Libsql.Database): Connection => {
  const statements = new Map<string, Libsql.Statement>()
  // libsql ends the process when a closed connection is used, so a late caller gets an error from here instead.
  let open: Libsql.Database | undefined = database
  const use = () => {
    assert(open !== undefined, "its layer has been closed")
    return open
  }
  const prepare = (sql: string) => {
    let statement = statements.get(sql)
    if (statement === undefined) {
      if (statements.size === maxStatements) statements.clear()
      statements.set(sql, (statement = use().prepare(sql)))
    }
    return statement
  }
  return {
    // The shape of the rows is the caller's word.
    all: <A>(sql: string, parameters: ReadonlyArray<Value> = []) =>
      prepare(sql).all(parameters.map(bind)).map(withBytes) as Array<A>,
    first: <A>(sql: string, parameters: ReadonlyArray<Value>) => {
      const statement = prepare(sql)
      // After a failure here, libsql would run the statement with these parameters for ever.
      let failed = true
      try {
        const row = statement.get(parameters.map(bind))
        failed = false
        // The shape of the row is the caller's word.
        return row as A | undefined
      } finally {
        if (failed) statements.delete(sql)
      }
    },
    run: (sql, parameters) => void prepare(sql).run(parameters.map(bind)),
    exec: (sql) => void use().exec(sql),
    rollback: () => {
      Either.try(() => {
        if (open?.inTransaction) open.exec("ROLLBACK")
      })
    },
    close: () => {
      statements.clear()
      open?.close()
      open = undefined
    }
  }
}

/** How long to wait before asking for a lock again. It is random so that racing processes fall out of step. */
export const pause = (waited: number): number => 1 + Math.random() * Math.min(2 + waited / 4, 20)

/**
 * Runs `run`, again while another connection is in its way or its result is not `done`, for up to `waitMillis`. SQLite's
 * own waiting would block the event loop, and a `Clock` may be a test's, so the wait is on a real timer.
 */
export const retryWhileBusy = <A>(
  path: string,
  waitMillis: number,
  run: () => A,
  done: (result: A) => boolean = () => true
): Effect.Effect<A, DatabaseError> => {
  const attempt = (waited: number): Effect.Effect<A, DatabaseError> => {
    try {
      const result = run()
      if (done(result) || waited >= waitMillis) return Effect.succeed(result)
    } catch (cause) {
      if (!isBusy(cause) || waited >= waitMillis) return Effect.fail(toStoreError(path, cause))
    }
    return Effect.async((resume) => {
      const millis = pause(waited)
      const timer = setTimeout(() => resume(Effect.suspend(() => attempt(waited + millis))), millis)
      return Effect.sync(() => clearTimeout(timer))
    })
  }
  return Effect.suspend(() => attempt(0))
}
