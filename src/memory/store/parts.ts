import * as Effect from "effect/Effect"
import { unescape } from "../../stores/sql/SqlDatabase.js"
import type { Part, Table } from "../../stores/transfer/Part.js"
import { type Dialect, dialectOf, prepare, prepareDetails, prepareVectors } from "./dialects.js"
import { bytesOf, floatsOf } from "./vectors.js"
import { indexed } from "./words.js"

/** Each database has its own kind of index for words, so it is made again from the facts. */
const facts = ({ wordRow }: Dialect): Table => ({
  name: "surefoot_memory_facts",
  derive: (rows, query) =>
    Effect.suspend(() =>
      query(
        `INSERT INTO surefoot_memory_words ${wordRow.columns} VALUES ${rows.map(() => wordRow.values).join()}`,
        rows.flatMap(({ number = null, text }) => [number, indexed(unescape(String(text)))])
      )
    )
})

const vectors = ({ decode, encode }: Dialect): Table => ({
  name: "surefoot_memory_vectors",
  special: {
    column: "vector",
    toBytes: (stored) => bytesOf(decode(stored instanceof Uint8Array ? stored : String(stored))),
    fromBytes: (bytes) => (bytes.length % 4 === 0 ? encode(floatsOf(bytes)) : undefined)
  }
})

/** How memory moves with a whole store. */
export const parts: ReadonlyArray<Part> = [
  {
    component: "memory",
    migrate: prepare,
    tables: (database) => [
      { name: "surefoot_memory_scopes" },
      facts(dialectOf(database)),
      { name: "surefoot_memory_links" },
      { name: "surefoot_memory_forgotten" }
    ]
  },
  {
    component: "memory-details",
    migrate: prepareDetails,
    tables: () => [{ name: "surefoot_memory_details" }, { name: "surefoot_memory_relations" }],
    omitIfEmpty: true
  },
  { component: "memory-vectors", migrate: prepareVectors, tables: (database) => [vectors(dialectOf(database))] }
]
