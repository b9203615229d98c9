import { type Handoff, isHookError } from "../domain/Errors.js"
import { textOf } from "../domain/Message.js"
import { type CompiledAgent, HandsOffTo } from "../agent/compile.js"
import { type State, turnOf } from "../journal/State.js"
import { handoffTo } from "./stages.js"
import type { Start, Turn } from "./Turn.js"

/** The handoff that the model chose in its last step. It is read from the conversation, so no crash can lose it. */
export const chosenHandoff = ({ agent, state }: Turn): Handoff | undefined => {
  if (turnOf(state).steps === 0) return undefined
  const since = state.messages.slice(state.messages.findLastIndex(({ role }) => role === "assistant") + 1)
  for (const message of since) {
    const tool = message.role === "tool" && !message.isError ? agent.tools.get(message.name)?.tool : undefined
    if (tool === undefined || !(HandsOffTo in tool) || tool[HandsOffTo] === agent.manifest.name) continue
    return handoffTo(String(tool[HandsOffTo]), textOf(message.content))
  }
  return undefined
}

/** The member of a team that a run begins with: the one that has the turn in question, or else the first. */
export const memberFor = (given: CompiledAgent, state: State, { prompt }: Start): CompiledAgent =>
  given.members?.get((state.keys.get(prompt?.key ?? "") ?? turnOf(state)).agent) ?? given

/** Passes the turn on within its team, under the same lease, if this error asks for that. Says whether it did. */
export const followHandoff = (turn: Turn, error: unknown): boolean => {
  const { given, state } = turn
  const next = isHookError(error) && error._tag === "Handoff" ? given.members?.get(error.agent) : undefined
  // Open calls belong to the tools of the agent that made them.
  if (next === undefined || next.manifest.name === turn.agent.manifest.name || state.unfinished > 0) return false
  if (turnOf(state).handoffs >= (given.agent.team?.maxHandoffs ?? 0)) return false
  turn.agent = next
  turn.ledger.stage([{ _tag: "TurnResumed", agent: next.manifest.name }])
  return true
}
