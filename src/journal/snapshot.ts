import * as Either from "effect/Either"
import { createHash } from "node:crypto"
import { deserialize, serialize } from "node:v8"
import { version } from "../domain/Version.js"
import type { Snapshot } from "../services/Snapshots.js"
import { MutableState, MutableTurn, type State } from "./State.js"

// A snapshot is the state without its history: the latest turn, and the conversation as it is sent. V8's format keeps
// maps and shared objects as they are. Whatever cannot read a snapshot folds the journal instead.

/** Another release may fold differently, so a snapshot serves only the release and the shape that wrote it. */
const format = [version, ...Object.keys(new MutableState("")), ...Object.keys(new MutableTurn(0))].join()

/** Six characters stand for each earlier key. One that matches by chance only costs a full fold. */
const hashOf = (key: string): string => createHash("sha256").update(key).digest("base64url").slice(0, 6)

export const toSnapshot = (state: State): Snapshot => {
  const { turn } = state
  const keys = Array.from(state.keys)
  const kept: State = {
    ...state,
    earlierKeys: (state.earlierKeys ?? "") + keys.flatMap(([key, used]) => (used === turn ? [] : hashOf(key))).join(""),
    keys: new Map(keys.filter(([, used]) => used === turn)),
    answers: new Map(Array.from(state.answers).filter(([, answered]) => answered.turn === turn)),
    turns: [turn],
    messages: [],
    children: []
  }
  return { seq: state.seq, bytes: serialize([format, kept]) }
}

export const fromSnapshot = (session: string, { seq, bytes }: Snapshot): MutableState | undefined => {
  const read: unknown = Either.getOrUndefined(Either.try((): unknown => deserialize(bytes)))
  if (!Array.isArray(read) || read[0] !== format) return undefined
  // The store has checked the bytes, and this release wrote them.
  const state = read[1] as MutableState
  return state.seq === seq && state.session === session ? state : undefined
}

/** What a run will look up in a session's past. */
export interface Wanted {
  readonly key?: string | undefined
  readonly answers?: ReadonlyArray<string>
}

/** Whether a state that began as a snapshot may have left out a key or an answer that is asked for. */
export const lacks = ({ earlierKeys, keys, requests, answers }: State, wanted: Wanted): boolean =>
  earlierKeys !== undefined &&
  ((wanted.key !== undefined && !keys.has(wanted.key) && earlierKeys.includes(hashOf(wanted.key))) ||
    (wanted.answers ?? []).some((id) => !requests.has(id) && !answers.has(id)))
