import * as Effect from "effect/Effect"
import { isStoreError } from "../domain/Errors.js"
import type { WriteError } from "../journal/Ledger.js"
import type { Turn } from "./Turn.js"

/** A host's promise that a turn which is left open will be resumed, and its word on when to leave one. */
export interface Relay {
  /** The session now belongs to another process. */
  readonly moved: () => boolean
  /** This process is about to interrupt whatever still runs. */
  readonly closing: () => boolean
}

/** The store was out of reach, which says nothing about the turn. */
export const isOutage = (error: unknown): boolean =>
  isStoreError(error) && error._tag === "StoreUnavailable" && error.reason === "connect"

/** Asked where none of the turn's calls is running. A run that has stored nothing has nothing to hand over yet. */
export const mustLeave = ({ relay, ledger, state }: Turn): boolean =>
  relay !== undefined && ledger.touched && (state.parent === undefined ? relay.moved() : relay.closing())

/** Stops as a crash would, but with everything stored and no call in doubt. */
export const leave = (turn: Turn): Effect.Effect<never, WriteError> =>
  Effect.gen(function* () {
    yield* turn.ledger.flush
    // A child's interruption could take its siblings along in mid-call, so it waits to be interrupted with them.
    if (turn.state.parent !== undefined) return yield* Effect.never
    yield* Effect.catchAll(turn.box.settle("suspended"), (failure) =>
      Effect.logWarning("The sandbox did not settle.", failure)
    )
    return yield* Effect.interrupt
  })
