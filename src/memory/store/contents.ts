import * as Effect from "effect/Effect"
import { InvalidState, type MemoryFailed } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import { dialectOf, type Range } from "./dialects.js"
import { change, type Full, headOf, lockOf, type NewFact, rangeOf, type FactRow } from "./LockedScope.js"
import { essenceOf } from "./words.js"

/** The facts that one links to, and the relations of those links that have one. */
interface Links {
  readonly links: ReadonlyArray<string>
  readonly relations?: Readonly<Record<string, string>> | undefined
}

/** All of one scope, in a form that is the same for both databases. */
export interface Contents {
  readonly name: string
  /** What made the vectors, if there are any. */
  readonly embedder: string | undefined
  readonly facts: ReadonlyArray<NewFact & Links>
  readonly forgotten: ReadonlyArray<string>
}

const pageSize = 1000

export const scopesIn = (database: DatabaseService): Effect.Effect<ReadonlyArray<string>, DatabaseError> =>
  Effect.map(database.query<{ name: string }>("SELECT name FROM surefoot_memory_scopes"), (rows) =>
    rows.map(({ name }) => name).sort()
  )

/** The links of the facts in a range, by their numbers. */
export const linksFrom = (
  database: DatabaseService,
  range: Range
): Effect.Effect<ReadonlyMap<number, Links>, DatabaseError> =>
  Effect.map(
    database.query<{ source: number; id: string; relation: string | null }>(
      `SELECT source, id, relation FROM surefoot_memory_links LEFT JOIN surefoot_memory_relations USING (source, target)
       JOIN surefoot_memory_facts ON number = target WHERE source BETWEEN ? AND ? ORDER BY source, target`,
      range
    ),
    (rows) => {
      const all = new Map<number, { links: Array<string>; relations?: Record<string, string> }>()
      for (const { source, id, relation } of rows) {
        const own = all.get(source) ?? { links: [] }
        all.set(source, own)
        own.links.push(id)
        if (relation !== null) own.relations = { ...own.relations, [id]: relation }
      }
      return all
    }
  )

/** A scope as it is at one moment. */
export const read = (database: DatabaseService, name: string): Effect.Effect<Contents, DatabaseError> =>
  database.transaction(
    lockOf(name),
    Effect.gen(function* () {
      const { query } = database
      const head = yield* headOf(database, name)
      if (head === undefined) return { name, embedder: undefined, facts: [], forgotten: [] }
      const [first, final] = rangeOf(head)
      const facts = new Map<number, NewFact & Links>()
      const links = yield* linksFrom(database, [first, final])
      const source =
        head.embedder === null
          ? "NULL AS vector FROM surefoot_memory_facts"
          : "vector FROM surefoot_memory_facts LEFT JOIN surefoot_memory_vectors USING (number)"
      for (let after: number | undefined = first; after !== undefined;) {
        const page: ReadonlyArray<FactRow & { vector: string | Uint8Array | null; at: number | null }> = yield* query<
          (typeof page)[number]
        >(
          `SELECT number, id, text, at, ${source} LEFT JOIN surefoot_memory_details USING (number)
           WHERE number > ? AND number <= ? ORDER BY number LIMIT ${pageSize}`,
          [after, final]
        )
        for (const { number, id, text, at, vector } of page) {
          facts.set(number, {
            id,
            text,
            at: at ?? undefined,
            links: [],
            ...links.get(number),
            vector: vector === null ? undefined : dialectOf(database).decode(vector)
          })
        }
        after = page[pageSize - 1]?.number
      }
      const gone = yield* query<{ id: string }>("SELECT id FROM surefoot_memory_forgotten WHERE scope = ?", [
        head.number
      ])
      const forgotten = gone.map(({ id }) => id).sort()
      return { name, embedder: head.embedder ?? undefined, facts: [...facts.values()], forgotten }
    })
  )

/** Adds what a scope lacks, and gives how many facts that was. Vectors that cannot join the scope's own are left out. */
export const write = (
  database: DatabaseService,
  { name, embedder, facts, forgotten }: Contents,
  maxFacts: number
): Effect.Effect<number, InvalidState | MemoryFailed | Full | DatabaseError> =>
  change(database, name, (locked) =>
    Effect.gen(function* () {
      const known = yield* locked.find(facts.map(({ id }) => id))
      const other = facts.find(({ id, text }) => essenceOf(known.get(id)?.text ?? text) !== essenceOf(text))
      if (other !== undefined) {
        const message = `The memory of ${name} has another fact with the id ${other.id}.`
        return yield* new InvalidState({ reason: "exists", message, remedy: "Forget that fact, or clear the scope." })
      }
      const fresh = facts.filter(({ id }) => !known.has(id))
      const fits = (locked.head.embedder ?? embedder) === embedder
      yield* locked.add(fits ? fresh : fresh.map((fact) => ({ ...fact, vector: undefined })), embedder, maxFacts)
      yield* locked.link(
        facts.flatMap(({ id, links, relations = {} }) =>
          links.map((target) => [id, target, Object.hasOwn(relations, target) ? relations[target] : undefined] as const)
        )
      )
      yield* locked.markForgotten(forgotten)
      return fresh.length
    })
  )
