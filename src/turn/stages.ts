import * as Effect from "effect/Effect"
import { Handoff, type HookFailed, Refused } from "../domain/Errors.js"
import type { Stage, StageContext, StageEvents } from "../domain/HookStages.js"
import { checkDecision, failClosed, invalidDecision, pass } from "../services/HookChain.js"
import type { Held, Shown, Verdict } from "../services/Hooks.js"
import { stageContext, type Turn } from "./Turn.js"

type Own<S extends Stage> = Omit<Shown<S>, keyof StageContext> & Partial<StageContext>

export const hasHook = (turn: Turn, stage: Stage): boolean => turn.hooks[stage] !== pass

/** Asks the hooks about a stage. The event is built only if one listens, and a hand-written service is checked too. */
export const consult = <S extends Stage>(
  turn: Turn,
  stage: S,
  event: () => Own<S>
): Effect.Effect<Verdict<S>, HookFailed> => {
  if (!hasHook(turn, stage)) return pass()
  // Indexing by a generic stage loses the tie between its handler, its event and its verdict.
  const ask = turn.hooks[stage] as (event: unknown) => Effect.Effect<Verdict<S> | undefined, HookFailed>
  return Effect.flatMap(
    failClosed(() => ask({ ...stageContext(turn), ...event() }), stage),
    (verdict) => {
      const { hook, held, ...decision }: { readonly hook?: string; readonly held?: Held } = verdict ?? {}
      return Effect.map(checkDecision(stage, hook, decision), (valid) => ({
        ...valid,
        ...(hook && { hook }),
        ...(held && { held })
      }))
    }
  )
}

export const refusal = (hook = "hooks", explanation: string): Refused =>
  new Refused({ hook, explanation, message: `The hook ${hook} refused: ${explanation}` })

export const handoffTo = (agent: string, explanation: string): Handoff =>
  new Handoff({ agent, explanation, message: `The turn was handed to ${agent}: ${explanation}` })

type Preparation = Verdict<"beforeTurn"> | Verdict<"beforeStep">

export const toolNames = (turn: Turn): StageEvents["beforeTurn"]["tools"] => Array.from(turn.agent.tools.keys())

/** Checks what `beforeTurn` and `beforeStep` have in common, and stages it. */
export const applyPreparation = (
  turn: Turn,
  stage: "beforeTurn" | "beforeStep",
  { hook, refuse, handoff, tools, state, notices }: Preparation
): Effect.Effect<void, HookFailed | Refused | Handoff> =>
  Effect.suspend((): Effect.Effect<void, HookFailed | Refused | Handoff> => {
    if (refuse !== undefined) return refusal(hook, refuse)
    const stray = Object.keys(tools ?? {}).find((name) => !turn.agent.tools.has(name))
    if (stray !== undefined) return invalidDecision(stage, hook, `tools.${stray}: the agent has no such tool`)
    if (state !== undefined) turn.ledger.stage([{ _tag: "StateSet", state }])
    if (notices !== undefined) turn.ledger.announce(notices.map((message) => ({ _tag: "Notice", message })))
    if (handoff === undefined) return Effect.void
    return handoffTo(handoff.agent, handoff.explanation)
  })
