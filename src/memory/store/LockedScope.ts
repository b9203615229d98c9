import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { crc32 } from "node:zlib"
import { MemoryFailed, StoreUnavailable } from "../../domain/Errors.js"
import { excerpt } from "../../domain/Text.js"
import type { DatabaseError, DatabaseService, Value } from "../../stores/Database.js"
import { dialectOf, type Range } from "./dialects.js"
import { digestOf, hasFoldedWords, indexed } from "./words.js"

/** A row of `surefoot_memory_scopes`. */
export interface ScopeRow {
  readonly number: number
  /** `user:NAME` or `workspace:NAME`. */
  readonly name: string
  readonly facts: number
  /** How many facts it has ever held. */
  readonly last: number
  readonly embedder: string | null
  readonly width: number | null
}

export interface FactRow {
  readonly number: number
  readonly id: string
  readonly text: string
}

export interface NewFact {
  readonly id: string
  readonly text: string
  readonly vector?: Float32Array | undefined
  readonly at?: number | undefined
}

export type NewLink = readonly [source: string, target: string, relation?: string | undefined]

/** Each scope numbers its facts in a range of its own, so every search reads one stretch of a table and no other. */
const span = 2 ** 24

export const rangeOf = ({ number }: ScopeRow): Range => [number * span, (number + 1) * span - 1]

const maxFactsEver = span - 1

const rowsAtOnce = 200

export const marks = (values: ReadonlyArray<unknown>): string => values.map(() => "?").join(", ")

export const headOf = (database: DatabaseService, name: string): Effect.Effect<ScopeRow | undefined, DatabaseError> =>
  Effect.map(database.query<ScopeRow>("SELECT * FROM surefoot_memory_scopes WHERE name = ?", [name]), ([head]) => head)

/** The scope's facts among these ids, by id. */
export const factsOf = (
  database: DatabaseService,
  head: ScopeRow | undefined,
  ids: ReadonlyArray<string>
): Effect.Effect<ReadonlyMap<string, FactRow>, DatabaseError> =>
  Effect.forEach(head === undefined ? [] : Arr.chunksOf(ids, rowsAtOnce), (some) =>
    database.query<FactRow>(
      `SELECT number, id, text FROM surefoot_memory_facts WHERE scope = ? AND id IN (${marks(some)})`,
      [head?.number ?? 0, ...some]
    )
  ).pipe(Effect.map((pages) => new Map(pages.flat().map((fact) => [fact.id, fact]))))

/** The scope's facts, other than notes, that are copies of these texts, by their digests. */
export const copiesOf = (
  database: DatabaseService,
  head: ScopeRow | undefined,
  texts: ReadonlyArray<string>
): Effect.Effect<Map<string, FactRow>, DatabaseError> =>
  Effect.forEach(head === undefined ? [] : Arr.chunksOf(texts.map(digestOf), rowsAtOnce), (some) =>
    database.query<FactRow & { digest: string }>(
      `SELECT f.number, id, text, digest FROM surefoot_memory_details d CROSS JOIN surefoot_memory_facts f
       WHERE digest IN (${marks(some)}) AND d.number BETWEEN ? AND ? AND f.number = d.number AND id NOT LIKE 'note:%' ORDER BY f.number`,
      [...some, ...(head ? rangeOf(head) : [])]
    )
  ).pipe(Effect.map((pages) => new Map(pages.flat().map((fact) => [fact.digest, fact]))))

/** The next of the facts that the first release has added. Whoever else adds facts describes those first, so they are the last. */
export const undescribed = (
  database: DatabaseService,
  head: ScopeRow
): Effect.Effect<ReadonlyArray<FactRow>, DatabaseError> => {
  const [first, final] = rangeOf(head)
  return database.query<FactRow>(
    `SELECT number, id, text FROM surefoot_memory_facts WHERE number <= ? AND number > coalesce(
       (SELECT number FROM surefoot_memory_details WHERE number BETWEEN ? AND ? ORDER BY number DESC LIMIT 1), ?)
     ORDER BY number LIMIT 1000`,
    [final, first, final, first]
  )
}

/** Refuses a vector that cannot be compared with those of the scope. */
export const comparable = (
  { embedder, width }: Pick<ScopeRow, "embedder" | "width">,
  maker: string,
  vector: Float32Array
): Effect.Effect<void, MemoryFailed> => {
  const refuse = (message: string) => new MemoryFailed({ reason: "embedding", message })
  if (embedder !== null && embedder !== maker) return refuse(`The memory is now embedded by ${embedder}, not ${maker}.`)
  return width === null || width === vector.length
    ? Effect.void
    : refuse(`The embedder ${maker} gave a vector of ${vector.length} numbers, and the memory's have ${width}.`)
}

/** The scope is full. This wraps the error so that it is not taken for the database's own `StoreUnavailable`. */
export class Full {
  readonly _tag = "Full"
  readonly error: StoreUnavailable
  constructor(message: string) {
    const remedy = "Forget some facts, or raise maxFacts."
    this.error = new StoreUnavailable({ reason: "full", message, remedy, retryable: false })
  }
}

const lockedScope = (database: DatabaseService, start: ScopeRow) => {
  const { query } = database
  const dialect = dialectOf(database)
  const head = { ...start }
  const [first, final] = rangeOf(head)

  const insert = (into: string, row: string, rows: ReadonlyArray<ReadonlyArray<Value>>, ending = "") =>
    Effect.forEach(
      Arr.chunksOf(rows, rowsAtOnce),
      (some) =>
        query(`INSERT INTO surefoot_memory_${into} VALUES ${some.map(() => row).join()} ${ending}`, some.flat()),
      { discard: true }
    )

  const putVectors = (embedder: string, vectors: ReadonlyArray<readonly [number, Float32Array]>) =>
    Effect.gen(function* () {
      if (vectors[0] === undefined) return
      if (head.width === null) {
        const elsewhere = "SELECT width FROM surefoot_memory_scopes WHERE embedder = ? LIMIT 1"
        head.width = (yield* query<{ width: number }>(elsewhere, [embedder]))[0]?.width ?? vectors[0][1].length
        head.embedder = embedder
      }
      for (const some of Arr.chunksOf(vectors, rowsAtOnce)) {
        for (const [, vector] of some) yield* comparable(head, embedder, vector)
        yield* insert(
          "vectors",
          "(?, ?)",
          some.map(([number, vector]) => [number, dialect.encode(vector)])
        )
      }
    })

  const index = (facts: ReadonlyArray<Pick<FactRow, "number" | "text">>) =>
    insert(
      `words ${dialect.wordRow.columns}`,
      dialect.wordRow.values,
      facts.map(({ number, text }) => [number, indexed(text)])
    )

  const addDetails = (facts: ReadonlyArray<FactRow & Pick<NewFact, "at">>) =>
    insert(
      "details",
      "(?, ?, ?)",
      facts.map(({ number, text, at = null }) => [number, digestOf(text), at])
    )

  /** Gives details and today's terms to some of the first release's facts, and says whether there were any. */
  const describeSome = Effect.gen(function* () {
    const facts = yield* undescribed(database, head)
    const stale = facts.filter(({ text }) => hasFoldedWords(text))
    for (const { number } of stale)
      yield* query(`DELETE FROM surefoot_memory_words WHERE ${dialect.wordRow.key} = ?`, [number])
    yield* index(stale)
    yield* addDetails(facts)
    return facts.length > 0
  })

  const describeAll = Effect.repeat(describeSome, { while: (more) => more })

  return {
    describeSome,
    /** As it is now. */
    head: head satisfies ScopeRow,
    find: (ids: ReadonlyArray<string>) => factsOf(database, head, ids),
    copies: (texts: ReadonlyArray<string>) => Effect.zipRight(describeAll, copiesOf(database, head, texts)),
    /** Notes that a fact still held at a later time. */
    confirm: (id: string, at: number) =>
      query(
        `UPDATE surefoot_memory_details SET at = ? WHERE (at IS NULL OR at < ?)
         AND number = (SELECT number FROM surefoot_memory_facts WHERE scope = ? AND id = ?)`,
        [at, at, head.number, id]
      ),
    /** Stores facts whose ids are new. `embedder` made their vectors. */
    add: (facts: ReadonlyArray<NewFact>, embedder: string | undefined, maxFacts: number) =>
      Effect.gen(function* () {
        if (facts.length === 0) return
        if (head.facts + facts.length > maxFacts) {
          return yield* Effect.fail(
            new Full(`The memory is full: it holds ${head.facts} facts, and the limit is ${maxFacts}.`)
          )
        }
        if (head.last + facts.length > maxFactsEver || !Number.isSafeInteger(final)) {
          return yield* Effect.fail(new Full("The memory has used all of its numbers: export it, and import it anew."))
        }
        yield* describeAll
        const numbered = facts.map((fact) => ({ ...fact, number: first + ++head.last }))
        head.facts += facts.length
        const rows = numbered.map(({ number, id, text, vector }) => [number, head.number, id, vector ? 1 : 0, text])
        yield* insert("facts", "(?, ?, ?, ?, ?)", rows)
        yield* index(numbered)
        yield* addDetails(numbered)
        if (embedder === undefined) return
        yield* putVectors(
          embedder,
          numbered.flatMap(({ number, vector }) => (vector ? [[number, vector] as const] : []))
        )
      }),
    /** Gives vectors to those of these facts that are still there and still have none. */
    embed: (embedder: string, vectors: ReadonlyMap<number, Float32Array>) =>
      Effect.gen(function* () {
        const numbers = [...vectors.keys()]
        const rows = yield* query<{ number: number }>(
          `UPDATE surefoot_memory_facts SET embedded = 1 WHERE embedded = 0 AND number IN (${marks(numbers)}) RETURNING number`,
          numbers
        )
        yield* putVectors(
          embedder,
          [...vectors].filter(([number]) => rows.some((row) => row.number === number))
        )
      }),
    dropVectors: Effect.gen(function* () {
      head.embedder = head.width = null
      yield* query("DELETE FROM surefoot_memory_vectors WHERE number BETWEEN ? AND ?", [first, final])
      yield* query("UPDATE surefoot_memory_facts SET embedded = 0 WHERE number BETWEEN ? AND ?", [first, final])
    }),
    /** Links facts by their ids. Another scope's fact is as unknown here as one that never was. */
    link: (links: ReadonlyArray<NewLink>) =>
      Effect.gen(function* () {
        const pairs = links.map(([source, target]) => [source, target])
        const known = yield* factsOf(database, head, [...new Set(pairs.flat())])
        const unknown = pairs.flat().find((id) => !known.has(id))
        if (unknown !== undefined) {
          const message = `There is no fact ${JSON.stringify(excerpt(unknown, 80))} to link to.`
          return yield* new MemoryFailed({ reason: "invalid", message })
        }
        const rows = pairs.map((pair) => pair.map((id) => known.get(id)?.number ?? null))
        yield* insert("links", "(?, ?)", rows, "ON CONFLICT DO NOTHING")
        // One statement may not set a row twice.
        const related = new Map(
          links.flatMap(([, , relation], at) => (relation ? [[String(rows[at]), [...(rows[at] ?? []), relation]]] : []))
        )
        yield* insert(
          "relations",
          "(?, ?, ?)",
          [...related.values()],
          "ON CONFLICT (source, target) DO UPDATE SET relation = excluded.relation"
        )
      }),
    /** Every link to or from a fact. */
    linksOf: ({ number }: FactRow): Effect.Effect<ReadonlyArray<NewLink>, DatabaseError> =>
      Effect.map(
        query<{ source: string; target: string; relation: string | null }>(
          `SELECT s.id AS source, t.id AS target, relation FROM surefoot_memory_links l
           LEFT JOIN surefoot_memory_relations r ON r.source = l.source AND r.target = l.target
           JOIN surefoot_memory_facts s ON s.number = l.source JOIN surefoot_memory_facts t ON t.number = l.target
           WHERE l.source = ? OR l.target = ?`,
          [number, number]
        ),
        (rows) => rows.map(({ source, target, relation }) => [source, target, relation ?? undefined])
      ),
    /** Gives how many of these facts were there. */
    remove: (ids: ReadonlyArray<string>) =>
      Effect.forEach(Arr.chunksOf(ids, rowsAtOnce), (some) =>
        query(`DELETE FROM surefoot_memory_facts WHERE scope = ? AND id IN (${marks(some)}) RETURNING id`, [
          head.number,
          ...some
        ])
      ).pipe(
        Effect.map((pages) => pages.flat().length),
        Effect.tap((count) => {
          head.facts -= count
        })
      ),
    /** Keeps the ids of forgotten facts, so that a repeated `remember` cannot bring one back. */
    markForgotten: (ids: ReadonlyArray<string>) =>
      insert(
        "forgotten",
        "(?, ?)",
        ids.map((id) => [head.number, id]),
        "ON CONFLICT DO NOTHING"
      ),
    forgottenAmong: (ids: ReadonlyArray<string>) =>
      Effect.forEach(Arr.chunksOf(ids, rowsAtOnce), (some) =>
        query<{ id: string }>(`SELECT id FROM surefoot_memory_forgotten WHERE scope = ? AND id IN (${marks(some)})`, [
          head.number,
          ...some
        ])
      ).pipe(Effect.map((pages) => new Set(pages.flat().map(({ id }) => id)))),
    clear: Effect.gen(function* () {
      yield* query("DELETE FROM surefoot_memory_facts WHERE number BETWEEN ? AND ?", [first, final])
      yield* query("DELETE FROM surefoot_memory_forgotten WHERE scope = ?", [head.number])
      yield* query("DELETE FROM surefoot_memory_scopes WHERE number = ?", [head.number])
    })
  }
}

/** One scope's rows, while it is locked. */
export type LockedScope = ReturnType<typeof lockedScope>

/** Scopes share locks, since an import holds all of its own at once and PostgreSQL has room for only some thousands. */
export const lockOf = (name: string): string => `memory ${crc32(name) % 256}`

/** Changes a scope in a transaction, and makes it first if need be. */
export const change = <A, E>(
  database: DatabaseService,
  name: string,
  use: (locked: LockedScope) => Effect.Effect<A, E>
): Effect.Effect<A, E | DatabaseError> =>
  database.transaction(
    lockOf(name),
    Effect.gen(function* () {
      const create = "INSERT INTO surefoot_memory_scopes (name, facts, last) VALUES (?, 0, 0) RETURNING *"
      const start = (yield* headOf(database, name)) ?? (yield* database.query<ScopeRow>(create, [name]))[0]
      if (start === undefined) return yield* Effect.dieMessage("An insert returned no row.")
      const locked = lockedScope(database, start)
      const result = yield* use(locked)
      const { number, facts, last, embedder, width } = locked.head
      yield* database.query(
        "UPDATE surefoot_memory_scopes SET facts = ?, last = ?, embedder = ?, width = ? WHERE number = ?",
        [facts, last, embedder, width, number]
      )
      return result
    })
  )
