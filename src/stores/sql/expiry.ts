import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { DatabaseError, DatabaseService } from "../Database.js"
import { CurrentDriver } from "./Driver.js"
import { hasExpired } from "./leaseClock.js"
import { deleteLastEntries } from "./tables.js"

const ended = ["completed", "failed", "cancelled"]

/** How many sessions are looked at in one query, and so the most families that one transaction removes. */
const batchSize = 100

/** A failed session that needs a person is in doubt, and one with a time to wake was reconciled and will go on. */
const isOver = `(status IN ('${ended.join("', '")}') AND needs_person = 0 AND wake_at IS NULL AND updated_at < ?)`

const holder = "'retention'"

interface ExpiryRow {
  readonly number: number
  readonly created_at: number
  readonly removable: number
}

/**
 * Removes each of these sessions with its descendants, if all of them are over. It takes their leases first and judges
 * afterwards, so no run can come between. Nobody sees those leases: a run that wants one waits for the commit.
 * With `rows` it deletes only that many entries while any are left, and is then not `done`.
 */
const removeFamilies = (
  { query, sql, transaction }: DatabaseService,
  roots: ReadonlyArray<number>,
  before: number,
  rows?: number
) =>
  Effect.gen(function* () {
    const family = `WITH RECURSIVE family (root, number, id, past) AS (
      SELECT number, number, id, ${isOver} FROM surefoot_sessions WHERE number IN (${roots.join()})
      UNION SELECT root, s.number, s.id, ${isOver} FROM family f JOIN surefoot_sessions s ON s.parent = f.id)`
    const inFamily = <A extends object>(statement: string) => query<A>(`${family} ${statement}`, [before, before])
    const doomed = "FROM family WHERE root NOT IN (SELECT root FROM family WHERE NOT past)"

    yield* inFamily(`DELETE FROM surefoot_leases WHERE session IN (SELECT id ${doomed}) AND ${hasExpired(sql.now)}`)
    const taken = yield* inFamily<{ fence: number }>(
      `INSERT INTO surefoot_leases (session, holder, process, expires_at) SELECT id, ${holder}, '', 0 ${doomed}
       ON CONFLICT (session) DO NOTHING RETURNING fence`
    )
    if (taken.length === 0) return { removed: 0, done: true }
    const leased = `SELECT number FROM family WHERE root NOT IN (
      SELECT root FROM family f
      WHERE NOT past OR (SELECT fence FROM surefoot_leases WHERE session = f.id AND holder = ${holder}) IS NULL)`
    const done = rows === undefined || (yield* inFamily(deleteLastEntries(leased, rows))).length === 0
    const removed = done
      ? yield* inFamily(`DELETE FROM surefoot_sessions WHERE number IN (${leased}) RETURNING number`)
      : []
    yield* query(`DELETE FROM surefoot_leases WHERE fence IN (${taken.map(({ fence }) => fence).join()})`)
    return { removed: removed.length, done }
  }).pipe((batch) => transaction("surefoot retention", batch))

/** Removes the families at once, or on a full disk one by one and a few entries at a time. */
const removeBatch = (database: DatabaseService, roots: ReadonlyArray<number>, before: number) =>
  Effect.flatMap(Effect.serviceOption(CurrentDriver), (driver) => {
    const remove = (rows: number | undefined) =>
      Effect.reduce(rows === undefined ? [roots] : roots.map((root) => [root]), 0, (sum, some) =>
        removeFamilies(database, some, before, rows).pipe(
          Effect.repeat({ until: ({ done }) => done }),
          Effect.map(({ removed }) => sum + removed)
        )
      )
    return Option.isSome(driver) ? driver.value.space.freeing(remove) : remove(undefined)
  })

/**
 * Walks the index of each ended status from its oldest session, until a whole batch was created too late to count. An
 * index on the time of the last entry would have to be rewritten by every append.
 */
export const removeEndedBefore = (database: DatabaseService, before: number): Effect.Effect<number, DatabaseError> =>
  Effect.gen(function* () {
    let removed = 0
    for (const status of ended) {
      for (let after: number | undefined = 0; after !== undefined;) {
        const batch: ReadonlyArray<ExpiryRow> = yield* database.query<ExpiryRow>(
          `SELECT number, created_at, parent IS NULL AND ${isOver} AS removable FROM surefoot_sessions
           WHERE status = ? AND number > ? ORDER BY status, number LIMIT ${batchSize}`,
          [before, status, after]
        )
        const roots = batch.flatMap(({ number, removable }) => (removable === 1 ? number : []))
        if (roots.length > 0) removed += yield* removeBatch(database, roots, before)
        after = batch.some((seen) => seen.created_at < before) ? batch.at(-1)?.number : undefined
        // SQLite answers without leaving the event loop, which turns need too.
        yield* Effect.async<void>((resume) => void setImmediate(resume, Effect.void))
      }
    }
    return removed
  })
