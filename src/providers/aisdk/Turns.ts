import type { JsonObject } from "../../domain/Json.js"
import { type Content, type FilePart, type ImagePart, type TextPart, textPart } from "../../domain/Message.js"
import type { ModelRequest, ToolSpec } from "../../domain/Model.js"
import { byIdentity, textIn } from "../wire/Body.js"
import { jsonIn, objectAt } from "../wire/Fields.js"
import { fitted } from "../wire/SchemaFit.js"
import { callId } from "../wire/Tools.js"

/** `data` is the metadata that the library gave with the part, to go back as its options. */
export type AssistantPart =
  | { readonly type: "text" | "reasoning"; readonly text: string; readonly data: JsonObject }
  | {
      readonly type: "call"
      readonly id: string
      readonly name: string
      readonly input: JsonObject
      readonly data: JsonObject
    }

export interface Result {
  readonly id: string
  readonly name: string
  readonly text: string
  readonly isError: boolean
}

/** A message in the form that the AI SDK and `@effect/ai` have in common. `data` is its options. */
export type Turn = { readonly data?: JsonObject } & (
  | { readonly role: "system"; readonly content: string }
  | { readonly role: "user"; readonly content: Array<TextPart | ImagePart | FilePart> }
  | { readonly role: "assistant"; readonly content: Array<AssistantPart> }
  | { readonly role: "tool"; readonly content: Array<Result> }
)

/** A tool's input as every vendor takes it. */
export const inputOf = byIdentity(({ input }: ToolSpec): JsonObject => objectAt(jsonIn(JSON.stringify(fitted(input)))))

/** The adapters for Anthropic and OpenRouter read the first, and Bedrock's the second. */
const breakpoint = { anthropic: { cacheControl: { type: "ephemeral" } }, bedrock: { cachePoint: { type: "default" } } }

/** As on the Messages wire: after the instructions, the previous request and this one. */
const withBreakpoints = (turns: ReadonlyArray<Turn>): ReadonlyArray<Turn> => {
  const places = [turns.findLastIndex(({ role }) => role === "assistant") - 1, turns.length - 1]
  return turns.map((turn, index) =>
    turn.role === "system" || places.includes(index) ? { ...turn, data: breakpoint } : turn
  )
}

/** What every vendor takes, since the one behind a bridge is not known. */
const portableId = /^[\w-]{1,40}$/

const readable = (part: Content): Content => {
  const text = part.type === "file" ? textIn(part) : undefined
  return text === undefined ? part : textPart(text)
}

/** Few adapters take media in a result, so it follows the step's results as a user's message. */
export const turnsOf = (
  { instructions, messages }: ModelRequest,
  signer: string,
  cached: boolean
): ReadonlyArray<Turn> => {
  const turns: Array<Turn> = instructions === "" ? [] : [{ role: "system", content: instructions }]
  let results: Array<Result> = []
  let attached: Array<Content> = []
  for (const [index, message] of messages.entries()) {
    if (message.role === "user") turns.push({ role: "user", content: message.content.map(readable) })
    else if (message.role === "assistant") {
      const content = message.content.flatMap((part): AssistantPart | [] => {
        const own = part.providerData?.[signer]
        const data = objectAt(own)
        if (part.type === "call") return { ...part, id: callId(portableId, part.id, part.providerId), data }
        return part.type === "reasoning" && own === undefined ? [] : { type: part.type, text: part.text, data }
      })
      turns.push({ role: "assistant", content })
    } else {
      const { isError, name } = message
      const id = callId(portableId, message.call, message.providerId)
      const content = message.content.map(readable)
      const media = content.filter((part) => part.type !== "text")
      const text = content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n\n")
      results.push({ id, name, isError, text: text || "The result is attached below." })
      if (media.length > 0) attached.push(textPart(`From ${name} (${id}):`), ...media)
      if (messages[index + 1]?.role === "tool") continue
      turns.push({ role: "tool", content: results })
      if (attached.length > 0) turns.push({ role: "user", content: attached })
      results = []
      attached = []
    }
  }
  return cached ? withBreakpoints(turns) : turns
}
