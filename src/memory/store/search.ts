import * as Effect from "effect/Effect"
import { MemoryFailed } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import type { EmbedderService } from "../Embedder.js"
import type { Fact } from "../Memory.js"
import type { Backlog } from "./catchUp.js"
import { dialectOf } from "./dialects.js"
import { comparable, headOf, type ScopeRow, marks, rangeOf, type FactRow } from "./LockedScope.js"
import { embed } from "./vectors.js"
import { essenceOf, termsOf, wordsOf } from "./words.js"

export interface Search {
  readonly query: string
  readonly limit: number
  readonly hops: number
  readonly embedder: EmbedderService | undefined
  readonly backlog: Backlog | undefined
  readonly minSimilarity: number
  readonly embedMillis: number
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
  { query, embedder, backlog, minSimilarity, embedMillis }: Search,
  depth: number
) =>
  Effect.gen(function* () {
    if (embedder === undefined || backlog === undefined) return []
    const inTime = Effect.timeoutFail({
      duration: embedMillis,
      onTimeout: () =>
        new MemoryFailed({ reason: "embedder", message: `The embedder took more than ${embedMillis} ms.` })
    })
    const [vector = new Float32Array()] = yield* inTime(embed(embedder, [query], "query"))
    yield* comparable(head, embedder.id, vector)
    const caughtUp = yield* Effect.orElseSucceed(inTime(backlog.embedSome(rangeOf(head))), () => false)
    if ((caughtUp ? yield* headOf(database, head.name) : head)?.embedder !== embedder.id) return []
    const { nearest, encode } = dialectOf(database)
    const rows = yield* nearest(database, rangeOf(head), encode(vector), depth)
    return rows.filter(({ distance }) => 1 - distance > minSimilarity)
  }).pipe(
    Effect.catchTag("MemoryFailed", (error) =>
      error.reason === "embedding"
        ? error
        : Effect.as(Effect.logWarning(`Recall went by words alone. ${error.message}`), [])
    )
  )

type Dated = FactRow & { readonly at: number | null }

const datedAmong = (database: DatabaseService, numbers: ReadonlyArray<number>) =>
  Effect.map(
    numbers.length === 0
      ? Effect.succeed([])
      : database.query<Dated>(
          `SELECT number, id, text, at FROM surefoot_memory_facts LEFT JOIN surefoot_memory_details USING (number)
           WHERE number IN (${marks(numbers)})`,
          numbers
        ),
    (rows) => {
      const byNumber = new Map(rows.map((row) => [row.number, row]))
      return numbers.flatMap((number) => byNumber.get(number) ?? [])
    }
  )

/** The first release stored copies, and an import keeps them. */
const distinct = (facts: ReadonlyArray<Dated>): ReadonlyArray<Dated> => {
  const seen = new Set<string>()
  return facts.filter(({ text }) => seen.size < seen.add(essenceOf(text)).size)
}

type Match = Dated & { readonly shared: ReadonlyArray<string> }

/**
 * Facts that have the same words of the query as the best one may be answers to one question from different times, and
 * the ranking tells them apart by little but their length. So among their own places, the newest comes first.
 */
const newestRivalFirst = (facts: ReadonlyArray<Match>, asked: number): ReadonlyArray<Match> => {
  const best = facts[0]?.shared ?? []
  if (best.length === 0 || best.length < Math.min(2, asked)) return facts
  const isRival = ({ shared }: Match) => shared.join() === best.join()
  const rivals = facts.filter(isRival).sort((a, b) => (b.at ?? 0) - (a.at ?? 0) || b.number - a.number)
  return facts.map((fact) => (isRival(fact) ? (rivals.shift() ?? fact) : fact))
}

/**
 * The database weighs a word by how rare it is in all scopes, or not at all, so a user's own name counts for too much.
 * This weighs it by how rare it is among the candidates.
 */
const reweighed = (facts: ReadonlyArray<Match>): ReadonlyArray<Match> => {
  const counts = new Map<string, number>()
  for (const word of facts.flatMap(({ shared }) => shared)) counts.set(word, (counts.get(word) ?? 0) + 1)
  const weightOf = (word: string) => Math.log(1 + facts.length / (1 + (counts.get(word) ?? 0)))
  return facts
    .map((fact, place) => ({
      fact,
      score: fact.shared.reduce((sum, word) => sum + weightOf(word), -0.3 * Math.log(1 + place))
    }))
    .sort((a, b) => b.score - a.score)
    .map(({ fact }) => fact)
}

const bestOf = (
  candidates: ReadonlyArray<Dated>,
  { query, limit }: Search,
  byWordsAlone: boolean
): ReadonlyArray<Dated> => {
  const { count, foundIn } = wordsOf(query)
  const matches = distinct(candidates).map((fact) => ({ ...fact, shared: foundIn(fact.text) }))
  return newestRivalFirst((byWordsAlone ? reweighed(matches) : matches).slice(0, Math.max(limit, 5)), count).slice(
    0,
    limit
  )
}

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
    const depth = 3 * Math.max(asked.limit, 5)
    const rankings = [yield* byWords(database, head, asked, depth), yield* byMeaning(database, head, asked, depth)]
    const matches = bestOf(yield* datedAmong(database, fused(rankings)), asked, rankings[1]?.length === 0)
    if (matches.length === 0) return []
    const reached = yield* linked(
      database,
      matches.map(({ number }) => number),
      asked
    )
    const facts = [...matches, ...(yield* datedAmong(database, [...reached.keys()]))]
    const numbers = facts.map(({ number }) => number)
    const relations =
      facts.length < 2
        ? []
        : yield* database.query<{ source: number; target: number; relation: string }>(
            `SELECT source, target, relation FROM surefoot_memory_relations WHERE source IN (${marks(numbers)}) AND target IN (${marks(numbers)})`,
            [...numbers, ...numbers]
          )
    const ids = new Map<number | undefined, string>(facts.map(({ number, id }) => [number, id]))
    return facts.map(({ number, id, text, at }) => {
      const via = ids.get(reached.get(number))
      const own = relations.flatMap(({ source, target, relation }) =>
        source === number ? [[ids.get(target) ?? "", relation] as const] : []
      )
      return {
        id,
        text,
        ...(at !== null && { at }),
        ...(via && { via }),
        ...(own.length > 0 && { relations: Object.fromEntries(own) })
      }
    })
  })
