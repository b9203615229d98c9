import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { redactedMessage } from "../domain/errors/codec.js"
import { InvalidState, StoreUnavailable } from "../domain/Errors.js"
import { Json, parseJson } from "../domain/Json.js"
import { type CallResult, errorResult } from "../domain/Result.js"
import { hasShape } from "../domain/Shape.js"

// A transactional call or step commits its key and its result with its own writes, in the user's database. The key is
// inserted first, so of two runs one waits for the other and then finds its result.

/** What is used of an `SqlClient` of Effect's, for PostgreSQL or SQLite. */
export interface SqlClient {
  readonly unsafe: (sql: string, parameters?: never) => Effect.Effect<ReadonlyArray<object>, unknown>
  readonly withTransaction: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E | SqlError, R>
  readonly onDialectOrElse: <A>(options: { readonly pg: () => A; readonly orElse: () => A }) => A
}

export interface SqlError {
  readonly _tag: "SqlError"
}

/** The tag of a user's client, such as `SqlClient.SqlClient`. */
export type SqlTag<R> = Effect.Effect<SqlClient, never, R> & { readonly key: string }

export const isSqlError = (error: unknown): error is SqlError => Predicate.isTagged(error, "SqlError")

const wallClock = Clock.make()

/** How long a database that is busy or away is tried again. */
const patienceMs = 10_000

/** How long a cancel waits for a transaction that a frozen process still holds. */
const tombstoneMs = 5000

export const transactionFailed = (cause: unknown): StoreUnavailable => {
  const detail = redactedMessage(Predicate.hasProperty(cause, "cause") && cause.cause ? cause.cause : cause)
  return new StoreUnavailable({ reason: "transaction", message: `A transaction failed: ${detail}`, cause })
}

/** Rolls a transaction back, and carries out of it why. */
class Undone<E> {
  constructor(readonly why: { readonly result: CallResult } | { readonly cause: Cause.Cause<E> }) {}
}

const query = (sql: SqlClient, text: string, ...parameters: ReadonlyArray<string | number>) =>
  // Each driver has its own type of parameter, and all of them take strings and numbers.
  sql.unsafe(sql.onDialectOrElse({ pg: () => text, orElse: () => text.replaceAll("$", "?") }), parameters as never)

/** Tries again while the database fails. A commit that fails is a defect to the client, and here a failure like the rest. */
const persist = <A, R>(work: Effect.Effect<A, unknown, R>): Effect.Effect<A, StoreUnavailable, R> => {
  const attempt = (pause: number, deadline?: number): Effect.Effect<A, StoreUnavailable, R> =>
    Effect.catchAllCause(work, (cause) => {
      const error = Cause.squash(cause)
      const end = deadline ?? performance.now() + patienceMs
      if (error instanceof StoreUnavailable) return error
      if (!isSqlError(error)) return Effect.failCause(Cause.flatMap(cause, Cause.die))
      if (performance.now() >= end) return transactionFailed(error)
      const rest = Effect.withClock(Effect.sleep(pause * Math.random()), wallClock)
      return Effect.flatMap(rest, () => attempt(Math.min(2 * pause, 500), end))
    })
  return attempt(10)
}

const writers = new WeakMap<SqlClient, Effect.Semaphore>()

/**
 * A libSQL client gives each transaction a new connection that does not wait for another process's lock, and after a
 * `BEGIN` that fails it never answers again. So the connection is told to wait, just before it is taken.
 */
const inTransaction = <A, E, R>(
  sql: SqlClient,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E | SqlError | StoreUnavailable, R> => {
  if (sql.onDialectOrElse({ pg: () => true, orElse: () => false })) return sql.withTransaction(work)
  const writer = writers.get(sql) ?? Effect.unsafeMakeSemaphore(1)
  writers.set(sql, writer)
  const waiting = Effect.ignore(query(sql, `PRAGMA busy_timeout = ${patienceMs}`)).pipe(
    Effect.timeoutFail({ duration: 6 * patienceMs, onTimeout: () => transactionFailed("its client does not answer") }),
    Effect.withClock(wallClock)
  )
  return writer.withPermits(1)(Effect.zipRight(waiting, sql.withTransaction(work)))
}

const prepared = new WeakSet<SqlClient>()

/** The table is looked for first, since a role that may not create it may still use it. */
const prepare = (sql: SqlClient): Effect.Effect<void, StoreUnavailable> => {
  if (prepared.has(sql)) return Effect.void
  const create =
    "CREATE TABLE IF NOT EXISTS surefoot_transactions (id TEXT PRIMARY KEY, result TEXT, created BIGINT NOT NULL)"
  const ensure = Effect.catchAll(query(sql, "SELECT id FROM surefoot_transactions LIMIT 0"), () => query(sql, create))
  return Effect.map(persist(ensure), () => void prepared.add(sql))
}

const isResult = hasShape(Schema.Struct({ output: Json, isError: Schema.Boolean }))

/** Inserts a key. Where it is there already, this gives the result that it has. */
const claim = Effect.fnUntraced(function* (sql: SqlClient, key: string, result: CallResult | null) {
  const insert =
    "INSERT INTO surefoot_transactions (id, result, created) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING RETURNING id"
  if ((yield* query(sql, insert, key, JSON.stringify(result), Date.now())).length > 0) return undefined
  const [row = {}] = yield* query(sql, "SELECT result FROM surefoot_transactions WHERE id = $1", key)
  // The client may rename columns.
  const stored = Either.getOrNull(parseJson(String(Object.values(row)[0])))
  return isResult(stored) ? stored : errorResult(`The record of transaction ${key} is damaged.`)
})

/** Records this result for a key whose work has not committed, so that it never will. Gives the result that stands. */
export const closeKey = (
  sql: SqlClient,
  key: string,
  result: CallResult
): Effect.Effect<CallResult, StoreUnavailable> =>
  Effect.suspend(() => prepare(sql)).pipe(
    Effect.zipRight(persist(claim(sql, key, result))),
    Effect.map((earlier) => earlier ?? result)
  )

/**
 * Commits some work together with its result, unless its key has a result already. An error result is recorded without
 * the work. A failure records nothing, so the work may run again.
 */
export const commitOnce = Effect.fnUntraced(function* <E, R>(
  sql: SqlClient,
  key: string,
  work: Effect.Effect<CallResult, E, R>
): Effect.fn.Return<CallResult, E | StoreUnavailable, R> {
  yield* prepare(sql)
  const transaction = Effect.gen(function* () {
    const earlier = yield* claim(sql, key, null)
    if (earlier !== undefined) return earlier
    const result = yield* Effect.catchAllCause(work, (cause) => Effect.fail(new Undone({ cause })))
    if (result.isError) return yield* Effect.fail(new Undone<E>({ result }))
    yield* query(sql, "UPDATE surefoot_transactions SET result = $1 WHERE id = $2", JSON.stringify(result), key)
    return result
  })
  const isUndone = (error: unknown): error is Undone<E> => error instanceof Undone
  const ended = yield* persist(Effect.catchIf(inTransaction(sql, transaction), isUndone, Effect.succeed))
  if (!isUndone(ended)) return ended
  return yield* "cause" in ended.why ? Effect.failCause(ended.why.cause) : closeKey(sql, key, ended.why.result)
})

/**
 * `closeKey`, for whoever ends a call that it did not run. It gives nothing if this process has no service of that tag,
 * or its database has no such table or does not answer.
 */
export const tryToCloseKey = (tag: string, key: string, result: CallResult): Effect.Effect<CallResult | undefined> =>
  Effect.flatMap(Effect.serviceOption(Context.GenericTag<never, SqlClient>(tag)), (sql) =>
    Option.isNone(sql)
      ? Effect.succeed(undefined)
      : claim(sql.value, key, result).pipe(
          Effect.disconnect,
          Effect.timeout(tombstoneMs),
          Effect.interruptible,
          Effect.withClock(wallClock),
          Effect.match({ onSuccess: (earlier) => earlier ?? result, onFailure: () => undefined })
        )
  )

/** Each of Effect's clients keeps its open transaction as a service with such a key. */
const transactionKey = /^@?effect\/sql.*Transaction/

/** Refuses what the journal would record for good inside a transaction that may yet be rolled back. */
export const outsideTransaction = (what: string): Effect.Effect<void, InvalidState> =>
  Effect.flatMap(Effect.context<never>(), (services) => {
    for (const key of services.unsafeMap.keys()) {
      if (!transactionKey.test(key)) continue
      const message = `${what} is inside an SQL transaction, whose rollback would not take back what the journal says.`
      return new InvalidState({ reason: "in-transaction", message })
    }
    return Effect.void
  })
