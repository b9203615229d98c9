import * as Either from "effect/Either"
import type { Json, JsonObject } from "../../domain/Json.js"
import { type AssistantMessage, type Content, type Message, textOf } from "../../domain/Message.js"
import type { ModelRequest, ToolSpec } from "../../domain/Model.js"
import { arrayOf, bodyOf, byIdentity, dataUrl, items, type Pieces, resultIn, textIn } from "../wire/Body.js"
import { objectAt } from "../wire/Fields.js"
import type { Preset } from "../wire/Presets.js"
import { fitted } from "../wire/SchemaFit.js"
import { strictOutput } from "../wire/StrictOutput.js"
import { callId, offer } from "../wire/Tools.js"
import { prefixCached } from "../wire/PrefixCache.js"
import type { Target, Wire } from "../wire/Wire.js"

const reasoningFields: Record<
  NonNullable<Preset["reasoningField"]>,
  (effort: NonNullable<ModelRequest["reasoning"]>) => JsonObject
> = {
  reasoning_effort: (effort) => ({ reasoning_effort: effort }),
  reasoning: (effort) => ({ reasoning: { effort } }),
  thinking: (effort) => ({ thinking: { type: effort === "none" ? "disabled" : "enabled" } }),
  chat_template_kwargs: (effort) => ({
    chat_template_kwargs:
      effort === "none" ? { enable_thinking: false } : { enable_thinking: true, reasoning_effort: effort }
  })
}

const contentPart = (part: Content): Json => {
  if (part.type === "image") return { type: "image_url", image_url: { url: dataUrl(part) } }
  if (part.type === "text") return { type: "text", text: part.text }
  const text = textIn(part)
  return text
    ? { type: "text", text }
    : { type: "file", file: { filename: part.name ?? "file", file_data: dataUrl(part) } }
}

const user = (content: ReadonlyArray<Content>): Json => ({
  role: "user",
  // Every server takes a string, and some take nothing else.
  content: content.every((part) => part.type === "text")
    ? content.map((part) => part.text).join("\n\n")
    : content.map(contentPart)
})

/** Writes Chat Completions requests. */
export const encoder = ({ provider, id, preset, signer }: Target): Wire["encode"] => {
  // Mistral's chat templates check ids themselves, whichever server runs them.
  const ids = /(mi[sx]|magis|dev|code|minis|pix)tral/i.test(id) ? /^[a-zA-Z\d]{9}$/ : /^[!-~]{1,40}$/
  const maxTokensField =
    preset.maxTokensField ?? (/^(gpt-([5-9]|\d\d\b(?!-turbo))|o\d)/.test(id) ? "max_completion_tokens" : "max_tokens")

  const assistant = ({ content }: AssistantMessage): ReadonlyArray<Json> => {
    const text = textOf(content)
    const calls = content.filter((part) => part.type === "call")
    if (text === "" && calls.length === 0) return []
    const message: Record<string, Json | undefined> = { role: "assistant", content: text || null }
    if (preset.reasoningRequired) message.reasoning_content = ""
    for (const part of content) {
      if (part.type !== "reasoning") continue
      const { field, details } = objectAt(part.providerData?.[signer])
      if (details) message.reasoning_details = details
      else if (calls.length === 0 && !preset.reasoningRequired) continue
      else if (field === "reasoning_content" || field === "reasoning") message[field] = part.text
      else if (field === "content") {
        const thinking = { type: "thinking", thinking: [{ type: "text", text: part.text }] }
        message.content = text === "" ? [thinking] : [thinking, { type: "text", text }]
      }
    }
    if (calls.length > 0) {
      message.tool_calls = calls.map((call) => ({
        id: callId(ids, call.id, call.providerId),
        type: "function",
        function: { name: call.name, arguments: JSON.stringify(call.input) },
        extra_content: objectAt(call.providerData?.[signer]).extra
      }))
    }
    return [message]
  }

  // A tool message holds only text, so a result's images and files follow the step's last result as a user's message.
  const encodeMessage = byIdentity((message: Message): { readonly own: Uint8Array; readonly after?: Uint8Array } => {
    if (message.role === "user") return { own: items([user(message.content)]) }
    if (message.role === "assistant") return { own: items(assistant(message)) }
    const tool_call_id = callId(ids, message.call, message.providerId)
    const { text, media } = resultIn(message.content)
    const own = items([{ role: "tool", tool_call_id, content: text }])
    if (media.length === 0) return { own }
    return { own, after: items([user([{ type: "text", text: `From ${message.name} (${tool_call_id}):` }, ...media])]) }
  })

  const encodeTool = byIdentity(({ name, description, input }: ToolSpec) =>
    items([{ type: "function", function: { name, description, parameters: fitted(input) } }])
  )

  /** Whether any result has brought an attachment, whose place depends on the messages after it. */
  let attached = false
  const joined = prefixCached((message) => {
    const { own, after } = encodeMessage(message)
    attached ||= after !== undefined
    return own
  })

  const withAttachments = (messages: ReadonlyArray<Message>): Pieces => {
    const pieces: Pieces = []
    const attachments: Pieces = []
    for (const message of messages) {
      if (attachments.length > 0 && message.role !== "tool") pieces.push(...attachments.splice(0))
      const { own, after } = encodeMessage(message)
      pieces.push(own)
      if (after) attachments.push(after)
    }
    return pieces.concat(attachments)
  }

  const conversation = ({ instructions, messages }: ModelRequest): Pieces => {
    const system = instructions === "" ? [] : [items([{ role: "system", content: instructions }])]
    const plain = attached ? [] : joined(messages)
    return arrayOf(system.concat(attached ? withAttachments(messages) : plain))
  }

  return (request) => {
    const { tools, choice } = offer(request, preset.toolChoice)
    const strict = preset.strictOutput && request.output ? strictOutput(request.output) : undefined
    const fields = {
      model: id,
      stream: true,
      stream_options: { include_usage: true },
      [maxTokensField]: request.maxOutputTokens,
      temperature: request.temperature,
      tool_choice: typeof choice === "object" ? { type: "function", function: { name: choice.name } } : choice,
      response_format: request.output && {
        type: "json_schema",
        json_schema: strict?.format ?? { name: "output", schema: request.output }
      },
      ...(request.reasoning && reasoningFields[preset.reasoningField ?? "reasoning_effort"](request.reasoning))
    }
    const encoded = {
      tools: tools.length > 0 ? arrayOf(tools.map(encodeTool)) : undefined,
      messages: conversation(request)
    }
    return Either.map(bodyOf(fields, encoded, request.providerOptions?.[provider]), (body) => ({
      body,
      restore: strict?.restore
    }))
  }
}
