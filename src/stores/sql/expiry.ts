import * as Effect from "effect/Effect"
import type { DatabaseError, DatabaseService } from "../Database.js"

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
 */
const removeFamilies = ({ query, sql, transaction }: DatabaseService, roots: ReadonlyArray<number>, before: number) =>
  Effect.gen(function* () {
    const family = `WITH RECURSIVE family (root, number, id, past) AS (
      SELECT number, number, id, ${isOver} FROM surefoot_sessions WHERE number IN (${roots.join()})
      UNION SELECT root, s.number, s.id, ${isOver} FROM family f JOIN surefoot_sessions s ON s.parent = f.id)`
    const inFamily = <A extends object>(statement: string) => query<A>(`${family} ${statement}`, [before, before])
    const doomed = "FROM family WHERE root NOT IN (SELECT root FROM family WHERE NOT past)"

    yield* inFamily(`DELETE FROM surefoot_leases WHERE session IN (SELECT id ${doomed}) AND expires_at <= ${sql.now}`)
    const taken = yield* inFamily<{ fence: number }>(
      `INSERT INTO surefoot_leases (session, holder, process, expires_at) SELECT id, ${holder}, '', 0 ${doomed}
       ON CONFLICT (session) DO NOTHING RETURNING fence`
    )
    if (taken.length === 0) return 0
    const removed = yield* inFamily(
      `DELETE FROM surefoot_sessions WHERE number IN (SELECT number FROM family WHERE root NOT IN (
         SELECT root FROM family f
         WHERE NOT past OR (SELECT fence FROM surefoot_leases WHERE session = f.id AND holder = ${holder}) IS NULL))
       RETURNING number`
    )
    yield* query(`DELETE FROM surefoot_leases WHERE fence IN (${taken.map(({ fence }) => fence).join()})`)
    return removed.length
  }).pipe((batch) => transaction("surefoot retention", batch))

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
        if (roots.length > 0) removed += yield* removeFamilies(database, roots, before)
        after = batch.some((seen) => seen.created_at < before) ? batch.at(-1)?.number : undefined
        // SQLite answers without leaving the event loop, which turns need too.
        yield* Effect.async<void>((resume) => void setImmediate(resume, Effect.void))
      }
    }
    return removed
  })
