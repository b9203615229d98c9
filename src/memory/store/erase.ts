import * as Effect from "effect/Effect"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import type { Space } from "../../stores/sql/Driver.js"
import { change, headOf } from "./LockedScope.js"

/** With `batch`, no transaction removes more facts than that. */
const clear = (database: DatabaseService, name: string, batch: number | undefined) =>
  change(database, name, (locked) =>
    Effect.gen(function* () {
      if (batch === undefined || locked.head.facts <= batch) return yield* Effect.as(locked.clear, "cleared")
      const some = yield* database.query<{ id: string }>(
        "SELECT id FROM surefoot_memory_facts WHERE scope = ? LIMIT ?",
        [locked.head.number, batch]
      )
      yield* locked.remove(some.map(({ id }) => id))
      return some.length === 0 ? yield* Effect.as(locked.clear, "cleared") : "begun"
    })
  ).pipe(Effect.repeat({ until: (progress) => progress === "cleared" }))

/** SQLite's index of words only marks a fact as removed. Its words go when the index is merged into one segment. */
const mergeWords = ({ query, transaction }: DatabaseService, pages: number) => {
  const changes = Effect.map(query<{ count: number }>("SELECT total_changes() AS count"), ([row]) => row?.count ?? 0)
  /** Says whether there was anything to merge. A negative count begins to merge every segment. */
  const merge = (count: number) =>
    Effect.gen(function* () {
      const before = yield* changes
      yield* query("INSERT INTO surefoot_memory_words (surefoot_memory_words, rank) VALUES ('merge', ?)", [count])
      return (yield* changes) - before > 1
    }).pipe((step) => transaction("memory words", step))
  const whole = Effect.zipRight(merge(-pages), Effect.repeat(merge(pages), { while: (merged) => merged }))
  // The first may only finish a merge that began before the facts were removed.
  return Effect.zipRight(whole, whole)
}

const hasMemory = ({ query }: DatabaseService) =>
  Effect.map(query("SELECT version FROM surefoot_versions WHERE component = 'memory'"), (rows) => rows.length > 0)

/** How many facts the named scopes hold. */
export const countFacts = (
  database: DatabaseService,
  names: ReadonlyArray<string>
): Effect.Effect<number, DatabaseError> =>
  Effect.gen(function* () {
    if (names.length === 0 || !(yield* hasMemory(database))) return 0
    let facts = 0
    for (const name of names) facts += (yield* headOf(database, name))?.facts ?? 0
    return facts
  })

/** Removes the named scopes, with their words in the index, and gives how many facts they held. */
export const eraseScopes = (
  database: DatabaseService,
  { freeing }: Space,
  names: ReadonlyArray<string>
): Effect.Effect<number, DatabaseError> =>
  Effect.gen(function* () {
    if (!(yield* hasMemory(database))) return 0
    let facts = 0
    for (const name of names) {
      const head = yield* headOf(database, name)
      if (head !== undefined) yield* freeing((batch) => clear(database, name, batch))
      facts += head?.facts ?? 0
    }
    if (database.dialect === "sqlite") yield* freeing((batch) => mergeWords(database, batch === undefined ? 256 : 4))
    return facts
  })
