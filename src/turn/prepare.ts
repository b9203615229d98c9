import * as Effect from "effect/Effect"
import type { HookError, HookFailed } from "../domain/Errors.js"
import type { Content } from "../domain/Message.js"
import { invalidDecision } from "../services/HookChain.js"
import type { Verdict } from "../services/Hooks.js"
import { toContent } from "../agent/input.js"
import { turnOf } from "../journal/State.js"
import { applyPreparation, consult, toolNames } from "./stages.js"
import type { Turn } from "./Turn.js"

/** Shows a prompt to `beforeTurn`, before it is stored, so that what a hook removes never reaches the journal. */
export const screen = (
  turn: Turn,
  input: ReadonlyArray<Content>,
  event: { readonly steered: boolean; readonly turn?: number; readonly owner?: string | undefined }
): Effect.Effect<Verdict<"beforeTurn">, HookFailed> =>
  Effect.flatMap(
    consult(turn, "beforeTurn", () => ({ ...event, input, tools: toolNames(turn) })),
    (verdict) =>
      verdict.input === undefined
        ? Effect.succeed(verdict)
        : Effect.mapBoth(toContent(verdict.input), {
            onSuccess: (input) => ({ ...verdict, input }),
            onFailure: ({ message }) => invalidDecision("beforeTurn", verdict.hook, `input: ${message}`)
          })
  )

/** Stages what `beforeTurn` decided, so that a resume does not ask again. */
export const adopt = (turn: Turn, verdict: Verdict<"beforeTurn">): Effect.Effect<void, HookError> =>
  Effect.map(applyPreparation(turn, "beforeTurn", verdict), () => {
    const { input, instructions, context, tools } = verdict
    turn.ledger.stage([{ _tag: "Prepared", input, instructions, context, tools }])
  })

/** Runs `beforeTurn` for an agent that has taken over a turn. */
export const prepare = (turn: Turn): Effect.Effect<void, HookError> =>
  Effect.flatMap(screen(turn, turnOf(turn.state).input, { steered: false }), (verdict) => adopt(turn, verdict))
