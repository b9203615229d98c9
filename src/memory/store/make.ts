import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { createHash, randomUUID } from "node:crypto"
import { type InvalidConfig, MemoryFailed, type StoreUnavailable } from "../../domain/Errors.js"
import { countSetting, invalidSetting } from "../../domain/Settings.js"
import * as Archive from "../../archive/Archive.js"
import { Database, type DatabaseError } from "../../stores/Database.js"
import { Embedder } from "../Embedder.js"
import type { Entry, MemoryService, Note, Options, Scope } from "../Memory.js"
import { pack, unpack } from "./archive.js"
import { catchUp } from "./catchUp.js"
import { checkCount, checkEntry, checkSize, invalid, isName, maxLinks, maxTextBytes, nameOf } from "./checks.js"
import { type Contents, read, scopesIn, write } from "./contents.js"
import { prepare, prepareVectors } from "./dialects.js"
import { search } from "./search.js"
import { change, factsOf, type Full, headOf, type NewFact } from "./LockedScope.js"
import { embed } from "./vectors.js"

const maxQueryBytes = 16 * 1024

const storageFailed = (cause: MemoryFailed | DatabaseError): MemoryFailed =>
  cause._tag === "MemoryFailed"
    ? cause
    : new MemoryFailed({ reason: "storage", message: cause.message, retryable: cause.retryable, cause })

const notStored = (cause: MemoryFailed | DatabaseError | Full): MemoryFailed | StoreUnavailable =>
  cause._tag === "Full" ? cause.error : storageFailed(cause)

const idOf = (key: string = randomUUID()) => createHash("sha256").update(JSON.stringify(key)).digest("hex").slice(0, 16)

const noteId = (name: string) => `note:${name}`

/** The notes that `[[name]]`, `[[name|label]]` or `[[name#heading]]` lead to. */
const linksIn = ({ text }: Note, ids: ReadonlySet<string>): ReadonlyArray<string> => {
  const named = Array.from(text.matchAll(/\[\[([^[\]|#\n]+)[^[\]\n]{0,200}\]\]/g), ([, name = ""]) =>
    noteId(name.trim())
  )
  return [...new Set(named)].filter((id) => ids.has(id))
}

export const make = (
  options: Options
): Effect.Effect<MemoryService, InvalidConfig | MemoryFailed | DatabaseError, Database> =>
  Effect.gen(function* () {
    const { minSimilarity = 0, reembed = false } = options
    const maxFacts = yield* countSetting("maxFacts", options.maxFacts ?? 100_000)
    const maxBytes = yield* countSetting("maxBytes", options.maxBytes ?? 16 * 1024)
    if (maxBytes > maxTextBytes) return yield* invalidSetting("maxBytes", `must be at most ${maxTextBytes}`)
    if (!(Math.abs(minSimilarity) <= 1)) return yield* invalidSetting("minSimilarity", "must be from -1 to 1")
    const embedder = Option.getOrUndefined(yield* Effect.serviceOption(Embedder))
    if (embedder && !isName(embedder.id))
      return yield* invalidSetting("embedder", "must have an id of 1 to 256 characters")
    const database = yield* Database
    yield* prepare(database)
    if (embedder) yield* Effect.zipRight(prepareVectors(database), catchUp(database, embedder, reembed))

    /**
     * Embeds before the transaction, which must not wait on a network. What is stored already is not paid for again: if
     * it goes in the meantime, it comes back with no vector, which the next layer supplies.
     */
    const embedded = <A extends NewFact>(name: string, facts: ReadonlyArray<A>) =>
      Effect.gen(function* () {
        if (embedder === undefined) return facts
        const known = yield* factsOf(
          database,
          yield* headOf(database, name),
          facts.map(({ id }) => id)
        )
        const needy = facts.filter(({ id, text, vector }) => vector === undefined && known.get(id)?.text !== text)
        const vectors = yield* embed(
          embedder,
          needy.map(({ text }) => text),
          "fact"
        )
        const made = new Map(needy.map((fact, index) => [fact, vectors[index]]))
        return facts.map((fact) => ({ ...fact, vector: fact.vector ?? made.get(fact) }))
      })

    const rememberAll = (scope: Scope, entries: ReadonlyArray<Entry>) =>
      Effect.gen(function* () {
        const name = yield* nameOf(scope)
        yield* checkCount("The number of entries", entries.length, 0, 10_000)
        for (const entry of entries) yield* checkEntry("The entry", entry, maxBytes)
        const facts = yield* embedded(
          name,
          entries.map(({ text, links = [], key }) => ({ id: idOf(key), text, links }))
        )
        const ids = facts.map(({ id }) => id)
        yield* change(database, name, (locked) =>
          Effect.gen(function* () {
            const texts = new Map(Array.from(yield* locked.find(ids), ([id, { text }]) => [id, text]))
            const forgotten = yield* locked.forgottenAmong(ids)
            const fresh = facts.filter(({ id, text }) => !texts.has(id) && !forgotten.has(id) && texts.set(id, text))
            if (facts.some(({ id, text }) => (texts.get(id) ?? text) !== text)) {
              return yield* invalid("The entry's key was used before, for another text.")
            }
            yield* locked.add(fresh, embedder?.id, maxFacts)
            yield* locked.link(fresh.flatMap(({ id, links }) => links.map((target) => [id, target] as const)))
          })
        )
        return ids
      }).pipe(Effect.mapError(notStored))

    const mirror = (scope: Scope, notes: ReadonlyArray<Note>) =>
      Effect.gen(function* () {
        const name = yield* nameOf(scope)
        const ids = new Set(notes.map(({ name }) => noteId(name)))
        if (ids.size < notes.length || !notes.every(({ name }) => isName(name, 250))) {
          return yield* invalid("Each note needs a name of its own, of 1 to 250 characters.")
        }
        for (const { name, text } of notes) yield* checkEntry(`The note ${name}`, { text }, maxBytes)
        const wanted = notes.map((note) => ({ id: noteId(note.name), text: note.text, links: linksIn(note, ids) }))
        const crowded = wanted.find(({ links }) => links.length > maxLinks)
        if (crowded) return yield* invalid(`${crowded.id} may link to at most ${maxLinks} notes.`)
        const facts = yield* embedded(name, wanted)
        yield* change(database, name, (locked) =>
          Effect.gen(function* () {
            const texts = new Map(facts.map(({ id, text }) => [id, text]))
            const stored = yield* database.query<{ id: string; text: string }>(
              "SELECT id, text FROM surefoot_memory_facts WHERE scope = ? AND id LIKE 'note:%'",
              [locked.head.number]
            )
            const same = new Set(stored.flatMap(({ id, text }) => (texts.get(id) === text ? id : [])))
            yield* locked.remove(stored.flatMap(({ id }) => (same.has(id) ? [] : id)))
            yield* locked.add(
              facts.filter(({ id }) => !same.has(id)),
              embedder?.id,
              maxFacts
            )
            yield* locked.link(facts.flatMap(({ id, links }) => links.map((target) => [id, target] as const)))
          })
        )
      }).pipe(Effect.mapError(notStored))

    /** An archive's scope, within this layer's limit and with this layer's vectors. */
    const adopted = (contents: Contents) =>
      Effect.gen(function* () {
        for (const { id, text } of contents.facts)
          yield* checkSize(`The fact ${id} of ${contents.name}`, text, maxBytes)
        if (embedder === undefined) return contents
        const own = contents.facts.map((fact) =>
          contents.embedder === embedder.id ? fact : { ...fact, vector: undefined }
        )
        return { ...contents, embedder: embedder.id, facts: yield* embedded(contents.name, own) }
      })

    const existing = (scope: Scope) => Effect.flatMap(nameOf(scope), (name) => headOf(database, name))

    return {
      remember: (scope, entry) => Effect.map(rememberAll(scope, [entry]), ([id = ""]) => id),
      rememberAll,
      mirror,
      recall: (scope, query, given = {}) =>
        Effect.gen(function* () {
          const limit = yield* checkCount("limit", given.limit ?? 10, 1, 100)
          const hops = yield* checkCount("hops", given.hops ?? 1, 0, 3)
          yield* checkSize("The query", query, maxQueryBytes)
          const head = yield* existing(scope)
          if (head === undefined || head.facts === 0 || query.trim() === "") return []
          return yield* search(database, head, { query, limit, hops, embedder, minSimilarity })
        }).pipe(Effect.mapError(storageFailed)),
      forget: (scope, id) =>
        Effect.gen(function* () {
          const head = yield* existing(scope)
          if (head === undefined || !isName(id)) return false
          return yield* change(database, head.name, (locked) =>
            Effect.flatMap(locked.remove([id]), (count) =>
              count === 0 ? Effect.succeed(false) : Effect.as(locked.markForgotten([id]), true)
            )
          )
        }).pipe(Effect.mapError(storageFailed)),
      clear: (scope) =>
        Effect.flatMap(existing(scope), (head) =>
          head === undefined ? Effect.void : change(database, head.name, (locked) => locked.clear)
        ).pipe(Effect.mapError(storageFailed)),
      export: (file, given = {}) =>
        Effect.gen(function* () {
          // A scope that is named but missing must not export everybody's.
          const names = "scope" in given ? [yield* nameOf(given.scope)] : yield* scopesIn(database)
          yield* Archive.writeNew(file, yield* pack(yield* Effect.forEach(names, (name) => read(database, name))))
        }),
      import: (file) =>
        Effect.gen(function* () {
          const scopes = yield* Effect.forEach(yield* unpack(yield* Archive.readText(file), file), adopted)
          if (scopes.some(({ facts }) => facts.some(({ vector }) => vector))) yield* prepareVectors(database)
          const counts = yield* database.transaction(
            "memory import",
            Effect.forEach(scopes, (scope) => write(database, scope, maxFacts))
          )
          return counts.reduce((sum, count) => sum + count, 0)
        }).pipe(Effect.catchTag("Full", ({ error }) => error))
    }
  })
