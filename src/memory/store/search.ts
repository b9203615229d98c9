import * as Effect from "effect/Effect"
import type { MemoryFailed } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import type { EmbedderService } from "../Embedder.js"
import type { Fact } from "../Memory.js"
import { dialectOf } from "./dialects.js"
import { comparable, type ScopeRow, marks, rangeOf, type FactRow } from "./LockedScope.js"
import { embed } from "./vectors.js"
import { termsOf } from "./words.js"

export interface Search {
  readonly query: string
  readonly limit: number
  readonly hops: number
  readonly embedder: EmbedderService | undefined
  readonly minSimilarity: number
}

type Ranking = ReadonlyArray<{ readonly number: number }>

/** Reciprocal rank fusion, with its usual constant: a fact high in both rankings beats the first of one. */
const fused = (rankings: ReadonlyArray<Ranking>): ReadonlyArray<number> => {
  const scores = new Map<number, number>()
  for (const ranking of rankings) {
    ranking.forEach(({ number }, rank) => scores.set(number, (scores.get(number) ?? 0) + 1 / (61 + rank)))
  }
  return [...scores].sort(([, a], [, b]) => b - a).map(([number]) => number)
}

const byWords = (database: DatabaseService, head: ScopeRow, { query }: Search, depth: number) => {
  const { matching, anyOf } = dialectOf(database)
  const terms = termsOf(query)
  return terms.length === 0
    ? Effect.succeed([])
    : database.query<Ranking[number]>(matching, [anyOf(terms), ...rangeOf(head), depth])
}

const byMeaning = (
  database: DatabaseService,
  head: ScopeRow,
  { query, embedder, minSimilarity }: Search,
  depth: number
) =>
  Effect.gen(function* () {
    if (embedder === undefined || head.embedder === null) return []
    const [vector = new Float32Array()] = yield* embed(embedder, [query], "query")
    yield* comparable(head, embedder.id, vector)
    const { nearest, encode } = dialectOf(database)
    const rows = yield* nearest(database, rangeOf(head), encode(vector), depth)
    return rows.filter(({ distance }) => 1 - distance > minSimilarity)
  })

/** Follows links both ways, the best match's first and then the newest, and gives where each fact was reached from. */
const linked = (database: DatabaseService, matches: ReadonlyArray<number>, { hops, limit }: Search) =>
  Effect.gen(function* () {
    const reached = new Map<number, number>()
    let frontier = matches
    for (let hop = 0; hop < hops && frontier.length > 0 && reached.size < limit; hop++) {
      const seen = [...matches, ...reached.keys()]
      const side = (near: string, far: string) =>
        `SELECT ${near} AS via, ${far} AS number FROM surefoot_memory_links
         WHERE ${near} IN (${marks(frontier)}) AND ${far} NOT IN (${marks(seen)})`
      const rows = yield* database.query<{ number: number; place: number }>(
        `SELECT number, min(CASE via ${frontier.map((_, place) => `WHEN ? THEN ${place}`).join(" ")} END) AS place
         FROM (${side("source", "target")} UNION ALL ${side("target", "source")}) AS links
         GROUP BY number ORDER BY place, number DESC LIMIT ?`,
        [...frontier, ...frontier, ...seen, ...frontier, ...seen, limit - reached.size]
      )
      for (const { number, place } of rows) reached.set(number, frontier[place] ?? number)
      frontier = rows.map(({ number }) => number)
    }
    return reached
  })

export const search = (
  database: DatabaseService,
  head: ScopeRow,
  asked: Search
): Effect.Effect<ReadonlyArray<Fact>, MemoryFailed | DatabaseError> =>
  Effect.gen(function* () {
    const depth = 3 * asked.limit
    const rankings = [yield* byWords(database, head, asked, depth), yield* byMeaning(database, head, asked, depth)]
    const matches = fused(rankings).slice(0, asked.limit)
    if (matches.length === 0) return []
    const reached = yield* linked(database, matches, asked)
    const numbers = [...matches, ...reached.keys()]
    const rows = yield* database.query<FactRow>(
      `SELECT number, id, text FROM surefoot_memory_facts WHERE number IN (${marks(numbers)})`,
      numbers
    )
    const facts = new Map<number | undefined, FactRow>(rows.map((row) => [row.number, row]))
    return numbers.flatMap((number) => {
      const [fact, via] = [facts.get(number), facts.get(reached.get(number))]
      return fact === undefined ? [] : { id: fact.id, text: fact.text, ...(via && { via: via.id }) }
    })
  })
