import type { Team } from "../agent/compile.js"
import type { Handoff } from "../domain/Errors.js"
import { textOf } from "../domain/Message.js"
import { handoffTo } from "./hooks.js"
import type { Turn, Work } from "./Turn.js"

/** The handoff that the model chose in its last step. It is read from the conversation, so no crash can lose it. */
export const chosenHandoff = ({ agent, journal: { state } }: Turn): Handoff | undefined => {
  if (state.turn.steps === 0) return undefined
  const since = state.context.slice(state.context.findLastIndex(({ role }) => role === "assistant") + 1)
  for (const message of since) {
    const next = message.role === "tool" && !message.isError ? agent.tools.get(message.name)?.handsOffTo : undefined
    if (next !== undefined && next !== agent.name) return handoffTo(next, textOf(message.content))
  }
  return undefined
}

/** Passes the turn on within its team, under the same lease. It gives nothing where the team cannot take it. */
export const followHandoff = <E, R, Output>(
  team: Team<E, R, Output>,
  work: Work<E, R, Output>,
  handoff: Handoff
): Work<E, R, Output> | undefined => {
  const { state } = work.journal
  const agent = team.members.get(handoff.agent)
  // Open calls belong to the tools of the agent that made them.
  if (agent === undefined || agent === work.agent || state.unfinished > 0) return undefined
  if (state.turn.handoffs >= team.maxHandoffs) return undefined
  work.journal.stage([{ _tag: "TurnResumed", agent: agent.name }])
  return { ...work, agent }
}
