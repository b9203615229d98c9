import * as Effect from "effect/Effect"
import { createHash } from "node:crypto"
import type { MemoryFailed } from "../../domain/Errors.js"
import { excerpt } from "../../domain/Text.js"
import type { DatabaseError } from "../../stores/Database.js"
import type { Entry } from "../Memory.js"
import { invalid } from "./checks.js"
import type { Full, LockedScope, NewFact, NewLink } from "./LockedScope.js"
import { digestOf } from "./words.js"

/** An entry with the id that it gets if it is new. */
export interface Prepared extends Entry, NewFact {
  readonly at: number
  readonly digest: string
  readonly keyId: string | undefined
}

export const prepared = (entry: Entry, now: number): Prepared => {
  const { key, text, idFromText, at = now } = entry
  const digest = digestOf(text)
  const keyId =
    key === undefined ? undefined : createHash("sha256").update(JSON.stringify(key)).digest("hex").slice(0, 16)
  return { ...entry, at, digest, keyId, id: idFromText ? digest : (keyId ?? digest) }
}

/**
 * Stores the entries that are new, and gives each one's id. A key that does not become a fact's id is marked as
 * forgotten, which keeps it from being used again, by the first release too.
 */
export const store = (
  locked: LockedScope,
  entries: ReadonlyArray<Prepared>,
  embedder: string | undefined,
  maxFacts: number
): Effect.Effect<ReadonlyArray<string>, MemoryFailed | Full | DatabaseError> =>
  Effect.gen(function* () {
    const named = entries.flatMap(({ keyId, replaces }) => [keyId ?? [], replaces ?? []].flat())
    const known = yield* locked.find(named)
    const forgotten = yield* locked.forgottenAmong(named)
    const copies = new Map(
      Array.from(yield* locked.copies(entries.map(({ text }) => text)), ([digest, { id }]) => [digest, id])
    )
    const keyed = new Map<string | undefined, Pick<NewFact, "id" | "text">>(known)
    const successors = new Map<string, string>()
    const fresh: Array<Prepared> = []
    const links: Array<NewLink> = []
    const spent: Array<string> = []
    const ids: Array<string> = []

    for (const entry of entries) {
      const { text, digest, keyId, replaces } = entry
      const earlier = keyed.get(keyId)
      if (earlier !== undefined && earlier.text !== text)
        return yield* invalid("The entry's key was used before, for another text.")
      if (earlier !== undefined || (keyId !== undefined && forgotten.has(keyId))) {
        ids.push(earlier?.id ?? copies.get(digest) ?? entry.id)
        continue
      }
      const old = replaces === undefined ? undefined : known.get(replaces)
      const isDone = replaces !== undefined && forgotten.has(replaces) && copies.has(digest)
      if (replaces !== undefined && (old === undefined ? !isDone : successors.has(replaces))) {
        return yield* invalid(`There is no fact ${JSON.stringify(excerpt(replaces, 80))} to replace.`)
      }
      if (old !== undefined && copies.get(digestOf(old.text)) === old.id) copies.delete(digestOf(old.text))
      const copy = copies.get(digest)
      const id = copy ?? entry.id
      if (copy === undefined) fresh.push(entry)
      else yield* locked.confirm(copy, entry.at)
      copies.set(digest, id)
      if (old !== undefined) {
        successors.set(old.id, id)
        for (const link of yield* locked.linksOf(old)) links.push(link)
      }
      if (keyId !== undefined) keyed.set(keyId, { id, text })
      if (keyId !== undefined && keyId !== id) spent.push(keyId)
      for (const target of entry.links ?? []) links.push([id, target])
      for (const [target, relation] of Object.entries(entry.relations ?? {})) links.push([id, target, relation])
      ids.push(id)
    }

    const current = (id: string) => successors.get(id) ?? id
    yield* locked.remove([...successors.keys()])
    yield* locked.markForgotten([...spent, ...[...successors.keys()].filter((id) => current(id) !== id)])
    yield* locked.add(fresh, embedder, maxFacts)
    const moved = links.map(([source, target, relation]): NewLink => [current(source), current(target), relation])
    yield* locked.link(moved.filter(([source, target]) => source !== target))
    return ids.map(current)
  })
