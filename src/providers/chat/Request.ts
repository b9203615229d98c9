import * as Either from "effect/Either"
import type { Json, JsonObject } from "../../domain/Json.js"
import { type AssistantMessage, type Content, type Message, textOf } from "../../domain/Message.js"
import type { ModelRequest, ToolSpec } from "../../domain/Model.js"
import { effortFor, type Family } from "../families/Families.js"
import { type Breakpoints, breakpointsOf, cacheOptionsOf, withCacheControl } from "../messages/Breakpoints.js"
import { arrayOf, bodyOf, byIdentity, dataUrl, items, type Pieces, resultIn, textIn } from "../wire/Body.js"
import { arrayAt, objectAt } from "../wire/Fields.js"
import type { Preset } from "../wire/Presets.js"
import { fitted, type Subset } from "../wire/SchemaFit.js"
import { strictOutput } from "../wire/StrictOutput.js"
import { callId, offer } from "../wire/Tools.js"
import { prefixCached } from "../wire/PrefixCache.js"
import type { Target, Wire } from "../wire/Wire.js"

const reasoningFields: Record<NonNullable<Preset["reasoningField"]>, (effort: string, family: Family) => JsonObject> = {
  reasoning_effort: (effort) => ({ reasoning_effort: effort }),
  reasoning: (effort) => ({ reasoning: { effort } }),
  thinking: (effort, { efforts }) =>
    effort === "none"
      ? { thinking: { type: "disabled" } }
      : { thinking: { type: "enabled" }, reasoning_effort: efforts && effort },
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

const user = (content: ReadonlyArray<Content>): JsonObject => ({
  role: "user",
  // Every server takes a string, and some take nothing else.
  content: content.every((part) => part.type === "text")
    ? content.map((part) => part.text).join("\n\n")
    : content.map(contentPart)
})

/** What a tool's properties keep on Ollama. */
const flat: Subset = { flat: true, takes: (keyword) => keyword === "enum" }

/** Makes the end of a message a place that Claude's prompt is cached up to. */
const cachedTo = (message: JsonObject, { ttl }: Breakpoints): JsonObject => {
  const { content } = message
  const parts = typeof content === "string" ? [{ type: "text", text: content }] : arrayAt(content)
  const last = { ...objectAt(parts.at(-1)), cache_control: { type: "ephemeral", ttl } }
  return parts.length === 0 ? message : { ...message, content: [...parts.slice(0, -1), last] }
}

/** What stands between two messages that a strict template does not let follow each other. */
const fillers = {
  assistant: items([{ role: "assistant", content: "(No reply.)" }]),
  user: items([{ role: "user", content: "(Go on.)" }])
}

const uncached: Breakpoints = { ttl: undefined, places: [] }

/** Writes Chat Completions requests. */
export const encoder = ({ provider, id, preset, signer, family }: Target): Wire["encode"] => {
  const { callIds: ids = /^[!-~]{1,40}$/ } = family
  const maxTokensField = preset.maxTokensField ?? family.maxTokensField ?? "max_tokens"
  const isClaude = family.maker === "anthropic"

  const assistant = ({ content }: AssistantMessage): ReadonlyArray<JsonObject> => {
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

  const messagesFor = (message: Message): ReadonlyArray<JsonObject> => {
    if (message.role === "user") return [user(message.content)]
    if (message.role === "assistant") return assistant(message)
    return [
      {
        role: "tool",
        tool_call_id: callId(ids, message.call, message.providerId),
        content: resultIn(message.content).text
      }
    ]
  }

  // A tool message holds only text, so a result's images and files follow the step's last result as a user's message.
  const encodeMessage = byIdentity((message: Message): { readonly own: Uint8Array; readonly after?: Uint8Array } => {
    const own = items(messagesFor(message))
    if (message.role !== "tool" || message.content.every((part) => part.type === "text")) return { own }
    const from = `From ${message.name} (${callId(ids, message.call, message.providerId)}):`
    return { own, after: items([user([{ type: "text", text: from }, ...resultIn(message.content).media])]) }
  })

  const encodeTool = byIdentity(({ name, description, input }: ToolSpec) =>
    items([{ type: "function", function: { name, description, parameters: fitted(input, preset.ollama ? flat : {}) } }])
  )

  /** Whether any result has brought an attachment, whose place depends on the messages after it. */
  let attached = false
  const joined = prefixCached((message) => {
    const { own, after } = encodeMessage(message)
    attached ||= after !== undefined
    return own
  })

  /** Writes a conversation in which a message's form depends on its place. */
  const oneByOne = (messages: ReadonlyArray<Message>, cache: Breakpoints): Pieces => {
    const pieces: Pieces = []
    const attachments: Pieces = []
    let last: Message["role"] = "assistant"
    const add = (role: Message["role"], piece: Uint8Array) => {
      if (family.order === "alternating" && pieces.length > 0) {
        if (role === "user" && last !== "assistant") pieces.push(fillers.assistant)
        else if (role === "assistant" && last === "assistant") pieces.push(fillers.user)
      }
      pieces.push(piece)
      last = role
    }
    for (const [index, message] of messages.entries()) {
      const { own, after } = encodeMessage(message)
      if (own.length === 0) continue
      add(
        message.role,
        cache.places.includes(index) ? items(messagesFor(message).map((one) => cachedTo(one, cache))) : own
      )
      if (after) attachments.push(after)
      if (messages[index + 1]?.role !== "tool") for (const piece of attachments.splice(0)) add("user", piece)
    }
    return pieces
  }

  const conversation = ({ instructions, messages }: ModelRequest, cache: Breakpoints): Pieces => {
    const told = { role: "system", content: instructions }
    const system = instructions === "" ? [] : [items([cache.places.includes("system") ? cachedTo(told, cache) : told])]
    const isPlain = () => !attached && cache.places.length === 0 && family.order !== "alternating"
    const plain = isPlain() ? joined(messages) : []
    return arrayOf(system.concat(isPlain() ? plain : oneByOne(messages, cache)))
  }

  const encode = (
    request: ModelRequest,
    options: JsonObject | undefined,
    cache: Breakpoints
  ): ReturnType<Wire["encode"]> => {
    const { tools, choice } = offer(request, preset.toolChoice)
    const strict = preset.strictOutput && request.output ? strictOutput(request.output) : undefined
    const effort = effortFor(family, request.reasoning)
    const fields = {
      model: id,
      stream: true,
      stream_options: preset.noStreamOptions ? undefined : { include_usage: true },
      [maxTokensField]: request.maxOutputTokens,
      temperature: request.temperature,
      tool_choice: typeof choice === "object" ? { type: "function", function: { name: choice.name } } : choice,
      response_format: request.output && {
        type: "json_schema",
        json_schema: strict?.format ?? { name: "output", schema: request.output }
      },
      ...(effort && reasoningFields[preset.reasoningField ?? "reasoning_effort"](effort, family))
    }
    const marked = cache.places.includes("tools") ? tools.length - 1 : -1
    const declared = tools.map((tool, index) =>
      index === marked ? withCacheControl(encodeTool(tool), cache) : encodeTool(tool)
    )
    const encoded = { tools: tools.length > 0 ? arrayOf(declared) : undefined, messages: conversation(request, cache) }
    return Either.map(bodyOf(fields, encoded, options), (body) => ({
      body,
      restore: strict?.restore,
      longCache: cache.ttl === "1h"
    }))
  }

  return (request) => {
    if (!isClaude || !preset.cacheControl) return encode(request, request.providerOptions?.[provider], uncached)
    const { cache, options } = cacheOptionsOf(request, provider)
    return Either.flatMap(breakpointsOf(request, cache), (breakpoints) => encode(request, options, breakpoints))
  }
}
