import * as Schema from "effect/Schema"
import { Citations } from "./Citation.js"
import { JsonObject } from "./Json.js"

/**
 * Signatures, encrypted reasoning and the like, keyed by the provider that made them. An adapter reads its own key
 * only, so nothing goes to another vendor.
 */
const providerData = Schema.optional(JsonObject)

export const TextPart = Schema.Struct({ type: Schema.Literal("text"), text: Schema.String, providerData })
export type TextPart = typeof TextPart.Type

/** An image. `data` is base64. */
export const ImagePart = Schema.Struct({ type: Schema.Literal("image"), mediaType: Schema.String, data: Schema.String })
export type ImagePart = typeof ImagePart.Type

/** A document, such as a PDF. `data` is base64. */
export const FilePart = Schema.Struct({
  type: Schema.Literal("file"),
  mediaType: Schema.String,
  data: Schema.String,
  name: Schema.optional(Schema.String)
})
export type FilePart = typeof FilePart.Type

/** What a person or a tool can show a model. */
export const Content = Schema.Union(TextPart, ImagePart, FilePart)
export type Content = typeof Content.Type

/** A model's text, with the sources that it names. */
export const CitedTextPart = Schema.Struct({ ...TextPart.fields, citations: Citations })

export const ReasoningPart = Schema.Struct({ type: Schema.Literal("reasoning"), text: Schema.String, providerData })
export type ReasoningPart = typeof ReasoningPart.Type

/**
 * A call that the model made. `id` is ours: unique in the session and valid for every vendor. `providerId` is the
 * model's own, kept only when no earlier call of the session had it.
 */
export const CallPart = Schema.Struct({
  type: Schema.Literal("call"),
  id: Schema.String,
  providerId: Schema.optional(Schema.String),
  name: Schema.String,
  input: JsonObject,
  providerData
})
export type CallPart = typeof CallPart.Type

export const AssistantPart = Schema.Union(CitedTextPart, ReasoningPart, CallPart)
export type AssistantPart = typeof AssistantPart.Type

export const UserMessage = Schema.Struct({ role: Schema.Literal("user"), content: Schema.Array(Content) })
export type UserMessage = typeof UserMessage.Type

export const AssistantMessage = Schema.Struct({
  role: Schema.Literal("assistant"),
  content: Schema.Array(AssistantPart)
})
export type AssistantMessage = typeof AssistantMessage.Type

/** The result of one call. `call`, `providerId` and `name` repeat that call's `id`, `providerId` and `name`. */
export const ToolMessage = Schema.Struct({
  role: Schema.Literal("tool"),
  call: Schema.String,
  providerId: Schema.optional(Schema.String),
  name: Schema.String,
  content: Schema.Array(Content),
  isError: Schema.Boolean
})
export type ToolMessage = typeof ToolMessage.Type

/** One message of a conversation. Messages never change, so an adapter may cache their encoding by identity. */
export const Message = Schema.Union(UserMessage, AssistantMessage, ToolMessage)
export type Message = typeof Message.Type

export const textPart = (text: string): TextPart => ({ type: "text", text })

/** The text parts, joined. */
export const textOf = (parts: ReadonlyArray<{ readonly type: string; readonly text?: string }>): string => {
  let text = ""
  for (const part of parts) if (part.type === "text") text += part.text
  return text
}
