import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import {
  InvalidInput,
  InvalidState,
  type SessionBusy,
  type StoreCorrupt,
  type StoreUnavailable
} from "../../domain/Errors.js"
import { entryVersion, type JournalEntry } from "../../domain/Fact.js"
import type { Entry } from "../../domain/Stored.js"
import { Store } from "../../services/Store.js"
import { fold } from "../../journal/fold.js"
import { isClosed, summaryOf } from "../../journal/State.js"
import { checkName } from "./control.js"
import type { ReadError } from "./inspect.js"

/** Makes a session from entries, in one append. */
export const create = (
  session: string,
  entries: ReadonlyArray<Entry>
): Effect.Effect<void, InvalidState | SessionBusy | StoreUnavailable | StoreCorrupt, Store> =>
  Effect.gen(function* () {
    const state = yield* fold(session, entries)
    const journal = yield* (yield* Store).open(session)
    if (journal.entries.length > 0) {
      return yield* new InvalidState({ reason: "exists", message: `Session ${session} exists already.` })
    }
    yield* journal.append(entries, { summary: summaryOf(state), sync: true })
  }).pipe(Effect.scoped)

/** The last turn to copy, and the copy's id. */
export interface ForkOptions {
  /** The last turn that the fork holds. By default, the last that is closed. */
  readonly turn?: number | undefined
  /** The new session's id. By default, a random one. */
  readonly as?: string | undefined
}

/** Copies a session up to the end of a closed turn, and gives the copy's id. It has its own keys, and no grants. */
export const fork = (
  session: string,
  options: ForkOptions = {}
): Effect.Effect<string, ReadError | SessionBusy | InvalidInput | InvalidState, Store> =>
  Effect.gen(function* () {
    const copy = yield* checkName("The fork's id", options.as ?? randomUUID())
    const entries = yield* (yield* Store).read(session)
    const state = yield* fold(session, entries)
    const closed = state.turns.filter((turn) => isClosed(state, turn))
    const turn = options.turn === undefined ? closed.at(-1) : closed.find(({ number }) => number === options.turn)
    if (turn === undefined) {
      const message = `Session ${session} has ${closed.length} closed turns, so it cannot be forked at ${options.turn ?? "one"}.`
      return yield* new InvalidInput({
        reason: "options",
        message,
        remedy: "Choose a closed turn, or cancel the open one."
      })
    }
    const forked: JournalEntry = {
      seq: turn.lastSeq + 1,
      v: entryVersion,
      at: yield* Clock.currentTimeMillis,
      fact: { _tag: "Forked", nonce: randomUUID(), from: session }
    }
    yield* create(copy, [...entries.slice(0, turn.lastSeq), forked])
    return copy
  })
