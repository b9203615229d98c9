import * as Effect from "effect/Effect"
import type { DatabaseService } from "../../stores/Database.js"
import type { FactsService } from "../Memory.js"
import { checkCount, checkRelation, invalid, isName, nameOf, storageFailed } from "./checks.js"
import { linksFrom } from "./contents.js"
import { change, type FactRow, headOf, rangeOf } from "./LockedScope.js"

export const factsIn = (database: DatabaseService): FactsService => ({
  list: (scope, options = {}) =>
    Effect.gen(function* () {
      const limit = yield* checkCount("limit", options.limit ?? 100, 1, 1000)
      const head = yield* headOf(database, yield* nameOf(scope))
      const { cursor } = options
      if (cursor !== undefined && !/^\d{1,8}$/.test(cursor))
        return yield* invalid("The cursor must be the `next` of a page.")
      if (head === undefined) return { items: [] }
      const [first, final] = rangeOf(head)
      const rows = yield* database.query<FactRow & { at: number | null }>(
        `SELECT number, id, text, at FROM surefoot_memory_facts LEFT JOIN surefoot_memory_details USING (number)
         WHERE number BETWEEN ? AND ? ORDER BY number DESC LIMIT ?`,
        [first, cursor === undefined ? final : Math.min(final, first + Number(cursor)), limit + 1]
      )
      const links = yield* linksFrom(database, [rows.at(-1)?.number ?? final, rows[0]?.number ?? first])
      const items = rows
        .slice(0, limit)
        .map(({ number, id, text, at }) => ({ id, text, ...(at !== null && { at }), links: [], ...links.get(number) }))
      const next = rows[limit]
      return { items, ...(next && { next: String(next.number - first) }) }
    }).pipe(Effect.mapError(storageFailed)),
  link: (scope, from, to, relation) =>
    Effect.gen(function* () {
      if (!isName(from) || !isName(to) || from === to) return yield* invalid("A link needs the ids of two facts.")
      if (relation !== undefined) yield* checkRelation(relation)
      yield* change(database, yield* nameOf(scope), (locked) => locked.link([[from, to, relation]]))
    }).pipe(Effect.mapError(storageFailed)),
  unlink: (scope, from, to) =>
    Effect.gen(function* () {
      const head = yield* headOf(database, yield* nameOf(scope))
      if (head === undefined || !isName(from) || !isName(to)) return false
      const fact = "(SELECT number FROM surefoot_memory_facts WHERE scope = ? AND id = ?)"
      const removal = `DELETE FROM surefoot_memory_links WHERE source = ${fact} AND target = ${fact} RETURNING source`
      return (
        (yield* change(database, head.name, () => database.query(removal, [head.number, from, head.number, to])))
          .length > 0
      )
    }).pipe(Effect.mapError(storageFailed))
})
