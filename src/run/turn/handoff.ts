import type { Handoff } from "../../domain/Errors.js"
import { textOf } from "../../domain/Message.js"
import { HandsOffTo } from "../compile.js"
import { turnOf } from "../journal/State.js"
import { handoffTo } from "./stages.js"
import type { Turn } from "./Turn.js"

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
