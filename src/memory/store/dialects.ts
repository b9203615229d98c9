import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService, Value } from "../../stores/Database.js"
import { bytesOf, floatsOf } from "./vectors.js"
import type { Term } from "./words.js"

/** The first and the last number that a scope's facts can have. */
export type Range = readonly [number, number]

export interface Neighbour {
  readonly number: number
  /** One less the cosine. */
  readonly distance: number
}

/** All that SQLite and PostgreSQL do differently for memory. */
export interface Dialect {
  readonly wordTables: string
  /** A row of `surefoot_memory_words`, from a fact's number and its terms. */
  readonly wordRow: { readonly key: string; readonly columns: string; readonly values: string }
  /** Selects the numbers of the best matches, from `anyOf`, a range and a limit. */
  readonly matching: string
  readonly anyOf: (terms: ReadonlyArray<Term>) => string
  readonly vectorTables: string
  readonly install: (database: DatabaseService) => Effect.Effect<void, InvalidConfig | DatabaseError>
  readonly encode: (vector: Float32Array) => Value
  readonly decode: (column: string | Uint8Array) => Float32Array
  /** Exactly the nearest vectors in a range, nearest first. */
  readonly nearest: (
    database: DatabaseService,
    range: Range,
    vector: Value,
    limit: number
  ) => Effect.Effect<ReadonlyArray<Neighbour>, DatabaseError>
}

const fact = "REFERENCES surefoot_memory_facts ON DELETE CASCADE"

const shortlist = 1024

/** How far a vector of length 1 is from its 8-bit copy, which bounds how far any cosine with that is off. */
const slackOf = (vector: string) => `(vector_distance_l2(${vector}, vector32(vector8(${vector}))) * 1.01 + 0.0001)`

/** The least distance that a row's vector can have from the query's copy. */
const least = "vector_distance_cos(sketch, (SELECT vector8(?))) - slack"

/**
 * Reading is most of a scan, so this reads copies of a quarter the size, and measures only the most promising vectors.
 * Where that leaves a doubt, it measures every vector that could still be nearer.
 */
const sifted: Dialect["nearest"] = ({ query }, range, vector, limit) =>
  Effect.gen(function* () {
    const rows = yield* query<Neighbour & { readonly least: number; readonly slack: number }>(
      `SELECT number, vector_distance_cos(vector, ?) AS distance, least, (SELECT ${slackOf("?")}) AS slack
       FROM (SELECT number, ${least} AS least FROM surefoot_memory_sketches
             WHERE number BETWEEN ? AND ? ORDER BY least LIMIT ${shortlist})
       JOIN surefoot_memory_vectors USING (number) ORDER BY distance, number DESC`,
      [vector, vector, vector, vector, ...range]
    )
    const worst = rows.length < shortlist ? undefined : rows[limit - 1]
    if (worst === undefined || rows.some((row) => row.least > worst.distance + worst.slack)) return rows.slice(0, limit)
    return yield* query<Neighbour>(
      `SELECT number, vector_distance_cos(vector, ?) AS distance
       FROM surefoot_memory_sketches CROSS JOIN surefoot_memory_vectors USING (number)
       WHERE number BETWEEN ? AND ? AND ${least} <= ? ORDER BY distance, number DESC LIMIT ?`,
      [vector, ...range, vector, worst.distance + worst.slack, limit]
    )
  })

const sqlite: Dialect = {
  wordTables: `
    CREATE VIRTUAL TABLE surefoot_memory_words USING fts5(words, tokenize = 'porter ascii', content = '', contentless_delete = 1);
    CREATE TRIGGER surefoot_memory_unindex AFTER DELETE ON surefoot_memory_facts BEGIN
      DELETE FROM surefoot_memory_words WHERE rowid = old.number;
    END`,
  wordRow: { key: "rowid", columns: "(rowid, words)", values: "(?, ?)" },
  // Numbers are bound as floats, and FTS5 seeks only to an integer.
  matching: `SELECT rowid AS number FROM surefoot_memory_words
    WHERE surefoot_memory_words MATCH ? AND rowid BETWEEN CAST(? AS INTEGER) AND CAST(? AS INTEGER)
    ORDER BY bm25(surefoot_memory_words), rowid DESC LIMIT ?`,
  anyOf: (terms) => terms.map(({ text, isPrefix }) => `"${text}"${isPrefix ? "*" : ""}`).join(" OR "),
  vectorTables: `
    CREATE TABLE surefoot_memory_vectors (number INTEGER PRIMARY KEY ${fact}, vector BLOB NOT NULL);
    CREATE TABLE surefoot_memory_sketches (number INTEGER PRIMARY KEY REFERENCES surefoot_memory_vectors ON DELETE CASCADE,
      slack REAL NOT NULL, sketch BLOB NOT NULL);
    CREATE TRIGGER surefoot_memory_sketch AFTER INSERT ON surefoot_memory_vectors BEGIN
      INSERT INTO surefoot_memory_sketches VALUES (new.number, ${slackOf("new.vector")}, vector8(new.vector));
    END`,
  install: () => Effect.void,
  encode: bytesOf,
  decode: (column) => floatsOf(typeof column === "string" ? new Uint8Array() : column),
  nearest: sifted
}

const installPgvector: Dialect["install"] = ({ query, transaction }) =>
  Effect.gen(function* () {
    if ((yield* query("SELECT 1 FROM pg_extension WHERE extname = 'vector'")).length > 0) return
    yield* Effect.mapError(transaction("memory pgvector", query("CREATE EXTENSION IF NOT EXISTS vector")), (cause) =>
      cause.reason !== "io"
        ? cause
        : new InvalidConfig({
            reason: "not-installed",
            field: "pgvector",
            message: `Vectors need the extension pgvector, which this database lacks. ${cause.message}`,
            remedy: "Install pgvector on the server, and run CREATE EXTENSION vector in this database as a superuser.",
            cause
          })
    )
  })

const postgres: Dialect = {
  wordTables: `
    CREATE TABLE surefoot_memory_words (number BIGINT PRIMARY KEY ${fact}, words TSVECTOR NOT NULL);
    CREATE INDEX surefoot_memory_words_terms ON surefoot_memory_words USING gin (words)`,
  wordRow: { key: "number", columns: "(number, words)", values: "(?, to_tsvector('english', ?))" },
  matching: `SELECT number FROM surefoot_memory_words, to_tsquery('english', ?) AS terms
    WHERE words @@ terms AND number BETWEEN ? AND ? ORDER BY ts_rank(words, terms, 1) DESC, number DESC LIMIT ?`,
  anyOf: (terms) => terms.map(({ text, isPrefix }) => (isPrefix ? `${text}:*` : text)).join(" | "),
  vectorTables: `CREATE TABLE surefoot_memory_vectors (number BIGINT PRIMARY KEY ${fact}, vector VECTOR NOT NULL)`,
  install: installPgvector,
  encode: (vector) => `[${vector.join()}]`,
  decode: (column) => Float32Array.from(String(column).slice(1, -1).split(","), Number),
  nearest: ({ query }, range, vector, limit) =>
    query<Neighbour>(
      `SELECT number, vector <=> CAST(? AS VECTOR) AS distance FROM surefoot_memory_vectors
       WHERE number BETWEEN ? AND ? ORDER BY distance, number DESC LIMIT ?`,
      [vector, ...range, limit]
    )
}

export const dialectOf = ({ dialect }: DatabaseService): Dialect => (dialect === "sqlite" ? sqlite : postgres)

/** Makes the tables of facts, links and words. */
export const prepare = (database: DatabaseService): Effect.Effect<void, DatabaseError> =>
  database.migrate("memory", [
    `CREATE TABLE surefoot_memory_scopes (number ${database.sql.serial}, name TEXT NOT NULL UNIQUE, facts BIGINT NOT NULL,
       last BIGINT NOT NULL, embedder TEXT, width BIGINT);
     CREATE TABLE surefoot_memory_facts (number ${database.sql.serial}, scope BIGINT NOT NULL, id TEXT NOT NULL,
       embedded BIGINT NOT NULL, text TEXT NOT NULL, UNIQUE (scope, id));
     CREATE INDEX surefoot_memory_facts_unembedded ON surefoot_memory_facts (number) WHERE embedded = 0;
     CREATE TABLE surefoot_memory_links (source BIGINT NOT NULL ${fact}, target BIGINT NOT NULL ${fact},
       PRIMARY KEY (source, target));
     CREATE INDEX surefoot_memory_links_target ON surefoot_memory_links (target, source);
     CREATE TABLE surefoot_memory_forgotten (scope BIGINT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (scope, id));
     ${dialectOf(database).wordTables}`
  ])

/** Makes the tables of what the first release does not know of facts and links. Their rows go with those. */
export const prepareDetails = (database: DatabaseService): Effect.Effect<void, DatabaseError> =>
  database.migrate("memory-details", [
    `CREATE TABLE surefoot_memory_details (number ${database.dialect === "sqlite" ? "INTEGER" : "BIGINT"} PRIMARY KEY ${fact},
       digest TEXT NOT NULL, at BIGINT);
     CREATE INDEX surefoot_memory_details_digest ON surefoot_memory_details (digest, number);
     CREATE TABLE surefoot_memory_relations (source BIGINT NOT NULL, target BIGINT NOT NULL, relation TEXT NOT NULL,
       PRIMARY KEY (source, target), FOREIGN KEY (source, target) REFERENCES surefoot_memory_links ON DELETE CASCADE)`
  ])

/** Makes the table of vectors. It is a component of its own, so that memory without them needs no extension. */
export const prepareVectors = (database: DatabaseService): Effect.Effect<void, InvalidConfig | DatabaseError> => {
  const { install, vectorTables } = dialectOf(database)
  return Effect.zipRight(install(database), database.migrate("memory-vectors", [vectorTables]))
}
