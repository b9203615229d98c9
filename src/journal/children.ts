import * as Effect from "effect/Effect"
import type { StoreCorrupt, StoreUnavailable } from "../domain/Errors.js"
import type { CallInDoubt } from "../domain/Request.js"
import type { StoreService } from "../services/Store.js"
import { fold } from "./fold.js"
import { callsInDoubt, openCalls, type State } from "./State.js"

/** Where a child's ids begin, seen from its parent: `call/number/`. */
export const prefixOf = (call: string, session: string): string =>
  `${call}/${session.slice(session.lastIndexOf("-") + 1)}/`

/** The calls in doubt in the children of a session that is not running, at any depth, under the parent's ids. */
export const doubtsBelow = (
  store: StoreService,
  state: State
): Effect.Effect<Array<CallInDoubt>, StoreUnavailable | StoreCorrupt> =>
  Effect.gen(function* () {
    const doubts: Array<CallInDoubt> = []
    for (const { id, memo } of openCalls(state)) {
      for (const session of memo?.children.values() ?? []) {
        const entries = yield* Effect.catchTag(store.read(session), "NoSuchSession", () => Effect.succeed([]))
        const child = yield* fold(session, entries)
        if (child.depth <= state.depth) continue
        for (const doubt of [...callsInDoubt(child), ...(yield* doubtsBelow(store, child))]) {
          doubts.push({ ...doubt, call: prefixOf(id, session) + doubt.call })
        }
      }
    }
    return doubts
  })
