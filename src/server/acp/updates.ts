import type { ContentBlock, SessionUpdate, ToolCall, ToolKind } from "@agentclientprotocol/sdk"
import type { RunEvent } from "../../domain/Event.js"
import { type Content, textOf } from "../../domain/Message.js"
import type { InputRequest } from "../../domain/Request.js"
import { shownOf } from "../../domain/Result.js"
import { excerpt } from "../../domain/Text.js"
import { type Addition, Draft } from "../frontEnds/Draft.js"

const kinds = new Map<string, ToolKind>([
  ["read", "read"],
  ["write", "edit"],
  ["edit", "edit"],
  ["glob", "search"],
  ["grep", "search"],
  ["bash", "execute"]
])

/** How an editor lists a call. */
export const callOf = ({ call, name, input }: Pick<InputRequest, "call" | "name" | "input">): ToolCall => {
  const subject = input.command ?? input.pattern ?? input.path
  const title = typeof subject === "string" ? `${name} ${excerpt(subject, 200)}` : name
  return { toolCallId: call, title, kind: kinds.get(name) ?? "other", rawInput: input }
}

const blockOf = (part: Content): ContentBlock =>
  part.type === "image"
    ? { type: "image", mimeType: part.mediaType, data: part.data }
    : { type: "text", text: part.type === "text" ? part.text : `[${part.name ?? part.mediaType}]` }

type Voice = "agent_message_chunk" | "agent_thought_chunk"

export const said = (text: string, sessionUpdate: Voice = "agent_message_chunk"): SessionUpdate => ({
  sessionUpdate,
  content: { type: "text", text }
})

const added = (voice: Voice, { stale, text }: Addition): ReadonlyArray<SessionUpdate> => {
  const whole = stale ? `\n\n*The reply above was discarded.*\n\n${text}` : text
  return whole === "" ? [] : [said(whole, voice)]
}

/**
 * Turns one run's events, or a replay's, into updates. An editor has shown the prompts of a live run itself, and the
 * calls in `withDiff` keep their diffs when they succeed.
 */
export const translator = (
  source: "live" | "replay",
  withDiff: ReadonlySet<string> = new Set()
): ((event: RunEvent) => ReadonlyArray<SessionUpdate>) => {
  const [thought, text] = [new Draft(), new Draft()]
  return (event) => {
    switch (event._tag) {
      case "TurnStarted":
      case "Steered":
        return source === "live" && event._tag === "TurnStarted"
          ? []
          : event.input.map((part) => ({ sessionUpdate: "user_message_chunk", content: blockOf(part) }))
      case "TextDelta":
        return added("agent_message_chunk", text.add(event.text))
      case "ReasoningDelta":
        return added("agent_thought_chunk", thought.add(event.text))
      case "StepRetried":
        thought.retry()
        text.retry()
        return []
      case "StepEnded":
        return [...added("agent_thought_chunk", thought.end()), ...added("agent_message_chunk", text.end())]
      case "ToolCalled":
        return [{ sessionUpdate: "tool_call", ...callOf(event), status: "pending" }]
      case "ToolEnded": {
        const { call, output, isError } = event
        const content = [{ type: "content", content: { type: "text", text: textOf(shownOf(output)) } } as const]
        const status = isError ? "failed" : "completed"
        const keepsDiff = withDiff.has(call) && !isError
        return [{ sessionUpdate: "tool_call_update", toolCallId: call, status, ...(!keepsDiff && { content }) }]
      }
      case "InputRequested":
        return event.kind === "question" ? [said(`\n\n${event.message ?? ""}`)] : []
      default:
        return []
    }
  }
}
