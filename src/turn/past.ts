import * as Effect from "effect/Effect"
import type { Member } from "../agent/compile.js"
import {
  decode,
  InvalidState,
  isHookError,
  isProviderError,
  isTurnError,
  type RunError,
  type SessionBusy
} from "../domain/Errors.js"
import { backOff, hasGained } from "../journal/cancel.js"
import { loadLatest } from "../journal/fold.js"
import { isClosed, type State, type TurnState } from "../journal/State.js"
import type { Store } from "../services/Store.js"
import { type Conclusion, mismatch } from "./output.js"
import { keyedTurn } from "./start.js"
import type { Failure, Start } from "./Turn.js"

/** The result of a turn that has ended, from the journal alone. */
export const pastResult = <E, R, Output>(
  agent: Member<E, R, Output>,
  turn: TurnState
): Effect.Effect<Conclusion<Output>, Failure<E>> => {
  if (turn.status === "completed") {
    const json = turn.output ?? null
    const message = `Turn ${turn.number} has typed output, and this ${agent.workflow ? "workflow has another" : "agent has none"}.`
    return Effect.mapBoth(agent.decodeOutput(json), {
      onSuccess: (value) => ({ json, value }),
      onFailure: (issues) =>
        agent.output && !agent.workflow
          ? agent.own(mismatch(turn.text, issues))
          : new InvalidState({ reason: "incompatible", message })
    })
  }
  const cause = decode(turn.error)
  if (cause._tag === "OutputMismatch") {
    if (agent.output) return Effect.fail(agent.own(cause))
  } else if (isProviderError(cause) || isHookError(cause) || isTurnError(cause)) return cause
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
export const joiner = ({ session, prompt, context }: Start) => {
  let attempt = 0
  let running: State | undefined
  return (busy: SessionBusy): Effect.Effect<Joined | undefined, RunError, Store> =>
    Effect.gen(function* () {
      if (prompt?.key === undefined) return yield* busy
      yield* backOff(attempt++)
      if (running && !(yield* hasGained(running, "TurnEnded"))) return undefined
      const state = yield* loadLatest(session, prompt)
      const turn = yield* keyedTurn(state, prompt, context)
      // The holder may be a twin of this prompt that has not written its turn yet.
      if (turn === undefined) return state.turn.status === "running" || attempt > patience ? yield* busy : undefined
      if (isClosed(state, turn) || (running && turn.status !== "running")) return { state, turn }
      if (turn.status === "running") running = state
      return undefined
    }).pipe(Effect.catchTag("NoSuchSession", () => (attempt > patience ? busy : Effect.succeed(undefined))))
}
