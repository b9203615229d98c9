import { type CallState, isInDoubt, requestsOf, type State, turnOf } from "./State.js"

/** What a turn does next. */
export type Action = "Prepare" | "Work" | "Conclude" | "GiveUp" | "Step"

/** The same for a first run, a resume, a recovery and a takeover, since it sees only the journal. */
export const nextAction = (state: State, maxSteps: number): Action => {
  const turn = turnOf(state)
  if (turn.prepared === undefined) return "Prepare"
  if (state.unfinished > 0) return "Work"
  if (turn.answered) return "Conclude"
  return turn.steps >= maxSteps ? "GiveUp" : "Step"
}

/** What a call that is not running does next. */
export type CallAction = "Done" | "Doubt" | "Wait" | "Gate" | "Execute"

export const nextCallAction = (state: State, call: CallState): CallAction => {
  if (call.result !== undefined) return "Done"
  if (isInDoubt(call)) return "Doubt"
  if ((call.phase === "paused" && requestsOf(state, call).length > 0) || state.requests.has(call.id)) return "Wait"
  return call.phase === "gate" ? "Gate" : "Execute"
}
