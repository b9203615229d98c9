import * as Effect from "effect/Effect"
import type { Filter, Listed, Page, PageRequest, Summary } from "../../domain/Stored.js"
import type { DatabaseError, Value } from "../Database.js"
import { pageBounds } from "../rules.js"
import { type Driver, keyOf, type Text, textOf } from "./Driver.js"
import { parseObject } from "./rows.js"

interface Found {
  readonly number: number
  readonly id: Text
  readonly summary: Text
  readonly held: number
  readonly created_at: number
  readonly updated_at: number
}

/** Stands in for a summary that cannot be read, so that its session can still be found and removed. */
const damaged: Summary = { status: "failed", agent: "", title: "(damaged)", needsPerson: false }

const toListed = (row: Found): Listed => ({
  ...damaged,
  session: textOf(row.id),
  ...parseObject(row.summary),
  held: row.held === 1,
  createdAt: row.created_at,
  updatedAt: row.updated_at
})

const due = `IN (
  SELECT number FROM surefoot_sessions WHERE wake_at <= ?
  UNION ALL SELECT session FROM surefoot_inbox
  WHERE (SELECT status FROM surefoot_sessions WHERE number = surefoot_inbox.session) = 'suspended')`

type Condition = readonly [column: string, test: string, ...parameters: ReadonlyArray<Value>]

/** One page of sessions. `dead` names the processes whose leases no longer count. */
export const list = (
  { repeatable, sql }: Driver,
  dead: ReadonlyArray<string>,
  filter: Filter,
  page: PageRequest
): Effect.Effect<Page<Listed>, DatabaseError> => {
  const { below, size } = pageBounds(page)
  const live = `FROM surefoot_leases WHERE expires_at > ${sql.now}${" AND process <> ?".repeat(dead.length)}`
  const isHeld = `EXISTS (SELECT 1 ${live} AND session = s.id)`
  const equal = (column: string, value: string | undefined): Condition | false =>
    value !== undefined && [column, "= ?", keyOf(value)]

  // From the fewest sessions to the most: the first that is given chooses the index.
  const candidates: ReadonlyArray<Condition | false> = [
    equal("id", filter.session),
    equal("parent", filter.parent),
    filter.dueBy !== undefined && ["number", due, filter.dueBy],
    filter.held === true && ["id", `IN (SELECT session ${live})`, ...dead],
    filter.status === "running" && equal("status", filter.status),
    filter.needsPerson === true && ["needs_person", "= 1"],
    equal("owner", filter.owner),
    equal("workspace", filter.workspace),
    filter.status !== "running" && equal("status", filter.status),
    equal("agent", filter.agent),
    filter.needsPerson === false && ["needs_person", "= 0"]
  ]
  const conditions = candidates.filter((condition) => condition !== false)
  const tests = conditions.map(([column, test], at) => ` AND ${at === 0 ? column : sql.unindexed(column)} ${test}`)

  return Effect.map(
    repeatable<Found>(
      `SELECT number, ${sql.text("id")} AS id, ${sql.text("summary")} AS summary, created_at, updated_at, ${isHeld} AS held
       FROM surefoot_sessions s WHERE number < ?${tests.join("")}${filter.held === false ? ` AND NOT ${isHeld}` : ""}
       ORDER BY number DESC LIMIT ?`,
      [
        ...dead,
        below,
        ...conditions.flatMap(([, , ...parameters]) => parameters),
        ...(filter.held === false ? dead : []),
        size + 1
      ]
    ),
    (rows) => ({
      items: rows.slice(0, size).map(toListed),
      ...(rows.length > size && { next: String(rows[size - 1]?.number) })
    })
  )
}
