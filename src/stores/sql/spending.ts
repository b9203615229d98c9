import * as Effect from "effect/Effect"
import { StoreCorrupt } from "../../domain/Errors.js"
import { hasShape } from "../../domain/Shape.js"
import { Bookmark, DayTally, type Period, type SpendingIndex, type Tallied } from "../../services/SpendingIndex.js"
import type { Value } from "../Database.js"
import { giveWay } from "../giveWay.js"
import { type Driver, keyOf, type Query, type Text, textOf } from "./Driver.js"
import { migrate } from "./migrate.js"
import { parseObject, seal, type Sealed, unseal } from "./rows.js"

/**
 * The component `spending`. Only reports write it, so it costs a turn nothing, and covers what any release appends. A
 * tally's `seq` is the entry that its stretch of the journal ends with.
 */
const createTables = `
  CREATE TABLE surefoot_bookmarks (
    number BIGINT PRIMARY KEY REFERENCES surefoot_sessions ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    checksum BIGINT NOT NULL,
    body TEXT NOT NULL
  );
  CREATE TABLE surefoot_tallies (
    day BIGINT NOT NULL,
    number BIGINT NOT NULL REFERENCES surefoot_bookmarks ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    checksum BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (day, number, seq)
  );
  CREATE INDEX surefoot_tallies_number ON surefoot_tallies (number);
`

/** How many sessions one transaction brings up to date, and how many tallies one query reads. */
const batch = 200

/** How many sessions' rows one query looks through, since on SQLite nothing else runs meanwhile. */
const stretch = 10_000

interface BehindRow extends Sealed {
  readonly number: number
  readonly id: Text
  readonly summary: Text
  /** The start of its first entry, if it was created after the period. An imported session is older than its row. */
  readonly head: Text
  readonly seq: number
}

interface TallyRow extends Sealed {
  readonly day: number
  readonly number: number
  readonly seq: number
}

const isBookmark = hasShape(Bookmark)
const isDayTally = hasShape(DayTally)

const startOf = ({ head }: BehindRow): number => Number(/^\{"seq":1,"v":\d+,"at":(\d+),/.exec(textOf(head))?.[1] ?? 0)

/** A test of the session that `number` names. */
const ofTenant = ({ tenant }: Period, number: string): readonly [string, ...Array<Value>] => {
  const stored = `(SELECT tenant FROM surefoot_tenants WHERE surefoot_tenants.number = ${number})`
  return tenant === undefined
    ? [""]
    : tenant === null
      ? [`AND ${stored} IS NULL`]
      : [`AND ${stored} = ?`, keyOf(tenant)]
}

export const spendingIndex = (driver: Driver): SpendingIndex => {
  const { repeatable, sql } = driver
  const sealed = `checksum, ${sql.text("body")} AS body`

  /** Forgets the sums of a session, so that the next report makes them anew. */
  const damaged = (number: number) =>
    Effect.zipRight(
      driver.query("DELETE FROM surefoot_bookmarks WHERE number = ?", [number]),
      new StoreCorrupt({ reason: "integrity", message: `A row of the spending index in ${driver.name} was damaged.` })
    )

  /** It does nothing if the session is gone, or another report has moved its bookmark since `row` was read. */
  const keep = (query: Query, row: BehindRow, { bookmark, days }: Tallied) =>
    Effect.gen(function* () {
      const { number } = row
      const { checksum, body } = seal(bookmark)
      const moved = yield* row.seq > 0
        ? query(
            "UPDATE surefoot_bookmarks SET seq = ?, checksum = ?, body = ? WHERE number = ? AND seq = ? RETURNING seq",
            [bookmark.seq, checksum, body, number, row.seq]
          )
        : query(
            `INSERT INTO surefoot_bookmarks SELECT number, ?, ?, ? FROM surefoot_sessions WHERE number = ?
             ${driver.dialect === "postgres" ? "FOR KEY SHARE" : ""} ON CONFLICT DO NOTHING RETURNING seq`,
            [bookmark.seq, checksum, body, number]
          )
      for (const tally of moved.length > 0 ? days : []) {
        const { checksum, body } = seal(tally)
        yield* query("INSERT INTO surefoot_tallies VALUES (?, ?, ?, ?, ?)", [
          tally.day,
          number,
          bookmark.seq,
          checksum,
          body
        ])
      }
    })

  const catchUp = (rows: ReadonlyArray<BehindRow>, tally: Parameters<SpendingIndex["update"]>[1]) =>
    Effect.gen(function* () {
      const found: Array<readonly [BehindRow, Tallied]> = []
      for (const row of rows) {
        const from = row.seq > 0 ? unseal(row) : undefined
        const bookmark = isBookmark(from) ? from : undefined
        if (row.seq > 0 && bookmark === undefined) return yield* damaged(row.number)
        const { session } = parseObject(row.summary) ?? {}
        const tallied = yield* tally(typeof session === "string" ? session : textOf(row.id), bookmark)
        if (tallied !== undefined && tallied.bookmark.seq > row.seq) found.push([row, tallied])
        yield* giveWay()
      }
      if (found.length === 0) return
      const transaction = yield* driver.begin
      yield* transaction.lock("surefoot spending")
      for (const [row, tallied] of found) yield* keep(transaction.query, row, tallied)
      yield* transaction.commit
    }).pipe(Effect.scoped)

  return {
    update: (period, tally) =>
      Effect.gen(function* () {
        yield* migrate(driver, "spending", [createTables])
        const [test, ...tenant] = ofTenant(period, "s.number")
        const [{ first, last } = { first: 1, last: 0 }] = yield* repeatable<{ first: number; last: number }>(
          `SELECT coalesce((SELECT min(number) FROM surefoot_sessions), 1) AS first,
             coalesce((SELECT max(number) FROM surefoot_sessions), 0) AS last`
        )
        for (let after = first - 1; after < last;) {
          const end = Math.min(after + stretch, last)
          const rows = yield* repeatable<BehindRow>(
            `SELECT s.number, ${sql.text("id")} AS id, ${sql.text("summary")} AS summary, coalesce(seq, 0) AS seq, ${sealed},
               CASE WHEN created_at > ? THEN (SELECT ${sql.text("substr(e.body, 1, 60)")} FROM surefoot_entries e
                 WHERE e.session = s.number AND e.seq = 1) END AS head
             FROM surefoot_sessions s LEFT JOIN surefoot_bookmarks b ON b.number = s.number AND b.number > ? AND b.number <= ?
             WHERE s.number > ? AND s.number <= ? AND updated_at >= ? AND length > coalesce(seq, 0) ${test}
             ORDER BY s.number LIMIT ${batch}`,
            [period.startedBy, after, end, after, end, period.changedSince, ...tenant]
          )
          const begun = rows.filter((row) => row.head === null || startOf(row) <= period.startedBy)
          yield* Effect.zipRight(catchUp(begun, tally), Effect.suspend(giveWay))
          after = rows[batch - 1]?.number ?? end
        }
      }),

    forEach: (period, visit) =>
      Effect.gen(function* () {
        const [test, ...tenant] = ofTenant(period, "t.number")
        for (let after: ReadonlyArray<Value> = [period.firstDay, 0, 0]; ;) {
          const rows: ReadonlyArray<TallyRow> = yield* repeatable<TallyRow>(
            `SELECT day, number, seq, ${sealed} FROM surefoot_tallies t
             WHERE (day, number, seq) > (?, ?, ?) AND day <= ? ${test} ORDER BY day, number, seq LIMIT ${batch}`,
            [...after, period.lastDay, ...tenant]
          )
          for (const row of rows) {
            const tally = unseal(row)
            yield* isDayTally(tally) ? visit(tally) : damaged(row.number)
          }
          const last = rows[batch - 1]
          if (last === undefined) return
          after = [last.day, last.number, last.seq]
          yield* giveWay()
        }
      })
  }
}
