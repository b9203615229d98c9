import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { type InvalidConfig, type MemoryFailed, type StoreUnavailable } from "../../domain/Errors.js"
import { countSetting, durationSetting, invalidSetting } from "../../domain/Settings.js"
import * as Archive from "../../archive/Archive.js"
import { Database, type DatabaseError } from "../../stores/Database.js"
import { Embedder } from "../Embedder.js"
import type { Entry, MemoryService, Note, Options, Scope } from "../Memory.js"
import { pack, unpack } from "./archive.js"
import { backlogOf, catchUp } from "./catchUp.js"
import {
  checkCount,
  checkEntry,
  checkSize,
  invalid,
  isName,
  maxLinks,
  maxTextBytes,
  nameOf,
  storageFailed
} from "./checks.js"
import { type Contents, read, scopesIn, write } from "./contents.js"
import { prepare, prepareDetails, prepareVectors } from "./dialects.js"
import { search } from "./search.js"
import {
  change,
  copiesOf,
  factsOf,
  type Full,
  headOf,
  type NewFact,
  type ScopeRow,
  undescribed
} from "./LockedScope.js"
import { prepared, store } from "./remember.js"
import { embed, isOutage } from "./vectors.js"

const maxQueryBytes = 16 * 1024

const notStored = (cause: MemoryFailed | DatabaseError | Full): MemoryFailed | StoreUnavailable =>
  cause._tag === "Full" ? cause.error : storageFailed(cause)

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
    yield* countSetting("batchSize", embedder?.batchSize ?? 1)
    yield* countSetting("maxLength", embedder?.maxLength ?? 1)
    const embedMillis = yield* durationSetting("embedTimeout", options.embedTimeout ?? "10 seconds")
    const database = yield* Database
    yield* Effect.zipRight(prepare(database), prepareDetails(database))
    const backlog = embedder && backlogOf(database, embedder)
    if (embedder && backlog)
      yield* Effect.zipRight(prepareVectors(database), catchUp(database, embedder, backlog, reembed))

    /** Brings what the first release has stored up to date, in short transactions. */
    const describe = (head: ScopeRow | undefined) =>
      Effect.gen(function* () {
        if (head === undefined || (yield* undescribed(database, head)).length === 0) return
        yield* Effect.repeat(
          change(database, head.name, (locked) => locked.describeSome),
          { while: (more) => more }
        )
      })

    /**
     * Embeds before the transaction, which must not wait on a network. What is stored already is not paid for again: if
     * it goes in the meantime, it comes back with no vector, which a later recall supplies.
     */
    const embedded = <A extends NewFact>(name: string, facts: ReadonlyArray<A>, isCopy = (_: A) => false) =>
      Effect.gen(function* () {
        if (embedder === undefined) return facts
        const known = yield* factsOf(
          database,
          yield* headOf(database, name),
          facts.map(({ id }) => id)
        )
        const needy = facts.filter(
          (fact) => fact.vector === undefined && known.get(fact.id)?.text !== fact.text && !isCopy(fact)
        )
        const vectors = yield* embed(
          embedder,
          needy.map(({ text }) => text),
          "fact"
        ).pipe(
          Effect.catchIf(
            (error) => isOutage(error) && options.requireVectors !== true,
            ({ message }) =>
              Effect.as(Effect.logWarning(`New facts are found by their words alone for now. ${message}`), [])
          )
        )
        const made = new Map(needy.map((fact, index) => [fact, vectors[index]]))
        return facts.map((fact) => ({ ...fact, vector: fact.vector ?? made.get(fact) }))
      })

    const rememberAll = (scope: Scope, entries: ReadonlyArray<Entry>) =>
      Effect.gen(function* () {
        const name = yield* nameOf(scope)
        yield* checkCount("The number of entries", entries.length, 0, 10_000)
        for (const entry of entries) yield* checkEntry("The entry", entry, maxBytes)
        const now = yield* Clock.currentTimeMillis
        const head = yield* headOf(database, name)
        yield* describe(head)
        const copies =
          embedder &&
          (yield* copiesOf(
            database,
            head,
            entries.map(({ text }) => text)
          ))
        const facts = yield* embedded(
          name,
          entries.map((entry) => prepared(entry, now)),
          ({ digest, replaces }) => replaces === undefined && copies?.has(digest) === true
        )
        return yield* change(database, name, (locked) => store(locked, facts, embedder?.id, maxFacts))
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
        const at = yield* Clock.currentTimeMillis
        const facts = yield* embedded(
          name,
          wanted.map((note) => ({ ...note, at }))
        )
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
          // A store that cannot be written to can still be searched.
          yield* Effect.ignoreLogged(describe(head))
          return yield* search(database, head, { query, limit, hops, embedder, backlog, minSimilarity, embedMillis })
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
