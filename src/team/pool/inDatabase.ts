import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type BudgetExhausted, type InvalidConfig, type StoreCorrupt, StoreUnavailable } from "../../domain/Errors.js"
import { Database, type DatabaseError } from "../../stores/Database.js"
import { type Amounts, type Account, nothing, plus } from "./Account.js"

const amounts = "tokens DOUBLE PRECISION NOT NULL, cost DOUBLE PRECISION NOT NULL, calls DOUBLE PRECISION NOT NULL"

export const migrations = [
  `CREATE TABLE surefoot_pools (name TEXT PRIMARY KEY, ${amounts});
   CREATE TABLE surefoot_reservations (id TEXT PRIMARY KEY, pool TEXT NOT NULL, ${amounts}, expires_at BIGINT NOT NULL);
   CREATE INDEX surefoot_reservations_pool ON surefoot_reservations (pool)`
]

type UnusableError = StoreCorrupt | InvalidConfig

/** A budget's only storage error is `StoreUnavailable`, so a damaged table or a wrong limit is reported as that. */
export const unusable = <E extends DatabaseError | BudgetExhausted | InvalidConfig>(
  error: E
): Exclude<E, UnusableError> | StoreUnavailable =>
  error._tag === "StoreCorrupt" || error._tag === "InvalidConfig"
    ? new StoreUnavailable({
        reason: "io",
        message: error.message,
        remedy: error.remedy,
        retryable: false,
        cause: error
      })
    : // A check of the tag does not narrow a generic type.
      (error as Exclude<E, UnusableError>)

interface Row {
  readonly kind: "spent" | "live" | "expired"
  readonly tokens: number | null
  readonly cost: number | null
  readonly calls: number | null
}

export interface Expiry {
  readonly afterMs: number
  /** Whether an expired reservation counts as spent. */
  readonly charged: boolean
}

export const inDatabase = (
  name: string,
  expiry: Expiry
): Effect.Effect<Account, DatabaseError, Database | Scope.Scope> =>
  Effect.gen(function* () {
    const database = yield* Database
    const { query, sql } = database
    yield* database.migrate("pools", migrations)
    const channel = `pool ${name}`
    const mine = new Set<string>()
    // Reservations expire by the database's clock, so these waits are real ones too.
    const sleep = (millis: number) => Effect.withClock(Effect.sleep(millis), Clock.make())

    const renew = Effect.suspend(() =>
      Effect.forEach(
        Array.from(mine),
        (id) =>
          query(`UPDATE surefoot_reservations SET expires_at = ${sql.now} + ? WHERE id = ?`, [expiry.afterMs, id]),
        { discard: true }
      )
    ).pipe(
      Effect.catchAll((error) => Effect.logWarning(`The reservations of the pool ${name} were not renewed.`, error))
    )
    yield* Effect.forkScoped(Effect.interruptible(Effect.forever(Effect.zipRight(sleep(expiry.afterMs / 3), renew))))

    const rows = query<Row>(
      `SELECT 'spent' AS kind, tokens, cost, calls FROM surefoot_pools WHERE name = ?
       UNION ALL
       SELECT CASE WHEN expires_at > ${sql.now} THEN 'live' ELSE 'expired' END, SUM(tokens), SUM(cost), SUM(calls)
       FROM surefoot_reservations WHERE pool = ? GROUP BY 1`,
      [name, name]
    )
    const balance = Effect.map(rows, (all) => {
      const of = (kind: Row["kind"]): Amounts => {
        const row = all.find((one) => one.kind === kind)
        return { tokens: row?.tokens ?? 0, cost: row?.cost ?? 0, toolCalls: row?.calls ?? 0 }
      }
      return { spent: plus(of("spent"), expiry.charged ? of("expired") : nothing), reserved: of("live") }
    })

    const hold: Account["hold"] = (id, { tokens, cost, toolCalls }, fits) =>
      Effect.gen(function* () {
        if (!(yield* fits(yield* balance))) return false
        const values = [id, name, tokens, cost, toolCalls, expiry.afterMs]
        yield* query(`INSERT INTO surefoot_reservations VALUES (?, ?, ?, ?, ?, ${sql.now} + ?)`, values)
        return true
      }).pipe(
        (change) => database.transaction(channel, change),
        Effect.tap((held) => held && mine.add(id)),
        Effect.mapError(unusable)
      )

    const close: Account["close"] = (id, { tokens, cost, toolCalls }) =>
      Effect.gen(function* () {
        yield* query("DELETE FROM surefoot_reservations WHERE id = ?", [id])
        yield* query(
          `INSERT INTO surefoot_pools VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET
           tokens = surefoot_pools.tokens + excluded.tokens, cost = surefoot_pools.cost + excluded.cost,
           calls = surefoot_pools.calls + excluded.calls`,
          [name, tokens, cost, toolCalls]
        )
        yield* database.notify(channel)
      }).pipe(
        (change) => database.transaction(channel, change),
        // If it could not be closed, it is left to expire.
        Effect.ensuring(Effect.sync(() => mine.delete(id))),
        Effect.mapError(unusable)
      )

    return {
      balance: Effect.mapError(balance, unusable),
      hold,
      close,
      // Nobody announces an expiry.
      watch: Effect.map(database.listen(channel), (notified) =>
        Effect.race(notified, sleep(Math.min(1000, expiry.afterMs)))
      )
    }
  })
