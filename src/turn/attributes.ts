import type { Json } from "../domain/Json.js"
import type { Message } from "../domain/Message.js"
import type { ModelReply, ModelRequest, ReplyPart } from "../domain/Model.js"
import type { Cost, Usage } from "../domain/Usage.js"

// What spans say, by version 0.1.0 of OpenTelemetry's semantic conventions for generative AI.

/** One that is `undefined` is left out. */
export type Attributes = Readonly<Record<string, unknown>>

export const spent = ({ usage, cost }: { readonly usage: Usage; readonly cost: Cost }): Attributes => ({
  "gen_ai.usage.input_tokens": usage.inputTokens,
  "gen_ai.usage.output_tokens": usage.outputTokens,
  "surefoot.cost": cost ?? undefined
})

export const breakdown = (usage: Usage): Attributes => ({
  "gen_ai.usage.cache_read.input_tokens": usage.cachedTokens || undefined,
  "gen_ai.usage.cache_write.input_tokens": usage.cacheWriteTokens || undefined,
  "gen_ai.usage.reasoning.output_tokens": usage.reasoningTokens || undefined
})

export const settings = (request: ModelRequest): Attributes => ({
  "gen_ai.request.max_tokens": request.maxOutputTokens,
  "gen_ai.request.temperature": request.temperature,
  "gen_ai.request.reasoning.level": request.reasoning,
  "gen_ai.output.type": request.output && "json"
})

const tracedPart = (part: Message["content"][number] | ReplyPart): Json => {
  if (part.type === "call") {
    return "input" in part
      ? { type: "tool_call", id: part.id, name: part.name, arguments: part.input }
      : { type: "tool_call", name: part.name, arguments: part.arguments }
  }
  return "text" in part
    ? { type: part.type, content: part.text }
    : { type: "blob", modality: part.type === "image" ? "image" : "document", mime_type: part.mediaType }
}

const tracedMessage = (message: Message): Json => ({
  role: message.role,
  parts:
    message.role === "tool"
      ? [{ type: "tool_call_response", id: message.call, response: message.content.map(tracedPart) }]
      : message.content.map(tracedPart)
})

/** As JSON text, since a tracer need not take an attribute that is an object. */
export const content = (request: ModelRequest, { finish, content }: ModelReply): Attributes => ({
  "gen_ai.system_instructions": JSON.stringify([{ type: "text", content: request.instructions }]),
  "gen_ai.input.messages": JSON.stringify(request.messages.map(tracedMessage)),
  "gen_ai.output.messages": JSON.stringify([
    { role: "assistant", finish_reason: finish, parts: content.map(tracedPart) }
  ])
})
