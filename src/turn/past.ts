import * as Effect from "effect/Effect"
import {
  decode,
  InvalidState,
  isHookError,
  isProviderError,
  isTurnError,
  type OutputMismatch,
  type RunError,
  type SessionBusy
} from "../domain/Errors.js"
import type { StoreService } from "../services/Store.js"
import type { CompiledAgent } from "../agent/compile.js"
import { isFact } from "../journal/cancel.js"
import { backOff } from "../journal/contention.js"
import { fold } from "../journal/fold.js"
import { isClosed, type State, turnOf, type TurnState } from "../journal/State.js"
import { keyedTurn } from "./begin.js"
import { type Conclusion, decodeOutput, mismatch } from "./conclude.js"
import type { Start } from "./Turn.js"

/** The result of a turn that has ended, from the journal alone. */
export const pastResult = (
  agent: CompiledAgent,
  turn: TurnState
): Effect.Effect<Conclusion, RunError | OutputMismatch> => {
  const incompatible = (message: string) => new InvalidState({ reason: "incompatible", message })
  if (turn.status === "completed") {
    return Effect.mapError(decodeOutput(agent.output, turn.output ?? null), (issues) =>
      agent.output
        ? mismatch(turn.text, issues)
        : incompatible(`Turn ${turn.number} has typed output, and this agent has none.`)
    )
  }
  const cause = decode(turn.error)
  const isOurs = isProviderError(cause) || isHookError(cause) || isTurnError(cause)
  if (isOurs && (cause._tag !== "OutputMismatch" || agent.output)) return cause
  // A tool's own error cannot be made again from JSON, and Downstream is not in a local run's type.
  return new InvalidState({
    reason: "exists",
    message: `Turn ${turn.number} has run already, and failed with ${"tag" in cause ? cause.tag : cause._tag}: ${cause.message}`,
    remedy: "Resume the session to go on with that turn, or use a new key.",
    cause
  })
}

export interface Joined {
  readonly state: State
  readonly turn: TurnState
}

/** How often a keyed prompt looks for its turn in a held session before it gives up: about two seconds. */
const patience = 15

/**
 * Looks at a session that another run holds, for a prompt with a key. It gives that key's turn once it has ended, and
 * nothing when the caller should try the lease again.
 */
export const joiner = (store: StoreService, { session, prompt }: Start) => {
  let attempt = 0
  let running: State | undefined
  return (busy: SessionBusy): Effect.Effect<Joined | undefined, RunError> =>
    Effect.gen(function* () {
      if (prompt?.key === undefined) return yield* busy
      yield* backOff(attempt++)
      if (running && !(yield* store.read(session, running.seq)).some((entry) => isFact(entry, "TurnEnded")))
        return undefined
      const state = yield* fold(session, yield* store.read(session))
      const turn = yield* keyedTurn(state, prompt)
      // The holder may be a twin of this prompt that has not written its turn yet.
      if (turn === undefined) return turnOf(state).status === "running" || attempt > patience ? yield* busy : undefined
      if (isClosed(state, turn) || (running && turn.status !== "running")) return { state, turn }
      if (turn.status === "running") running = state
      return undefined
    }).pipe(Effect.catchTag("NoSuchSession", () => (attempt > patience ? busy : Effect.succeed(undefined))))
}
