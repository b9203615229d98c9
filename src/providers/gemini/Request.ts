import * as Either from "effect/Either"
import type { Json, JsonObject } from "../../domain/Json.js"
import type { AssistantMessage, Content, Message } from "../../domain/Message.js"
import type { ModelRequest, ToolSpec } from "../../domain/Model.js"
import {
  arrayOf,
  type Blocks,
  bodyOf,
  byIdentity,
  bytes,
  items,
  opening,
  resultIn,
  textIn,
  turnsOf
} from "../wire/Body.js"
import { arrayAt, objectAt } from "../wire/Fields.js"
import { fitted, type Subset } from "../wire/SchemaFit.js"
import { callId, offer } from "../wire/Tools.js"
import type { Target, Wire } from "../wire/Wire.js"

/** Gemini 3 and later check signatures, take a level of thinking, and enforce a schema beside tools. */
export const isRecent = (id: string): boolean => /gemini-(?![12]\b)/.test(id)

const accepted: Subset = {
  recursion: "when-optional",
  takes: (keyword, value) =>
    /^(format|minItems|maxItems|minimum|maximum)$/.test(keyword) ||
    (keyword === "enum" && arrayAt(value).every((member) => typeof member === "string" || typeof member === "number"))
}

const schemaFor = byIdentity((schema: JsonObject) => fitted(schema, accepted))

const encodeTool = byIdentity(({ name, description, input }: ToolSpec) =>
  items([{ name, description, parametersJsonSchema: schemaFor(input) }])
)

/** Google's documented stand-in for the signature of a call that Gemini did not make. */
const unsigned = "skip_thought_signature_validator"

const ids = /^[\w-]{1,64}$/
const [user, results, model] = [opening("user", "parts"), opening("user", "parts"), opening("model", "parts")]
const [openTools, closeTools] = [bytes('[{"functionDeclarations":'), bytes("}]")]
const budgets = { none: 0, low: 2048, medium: 8192, high: 24_576 }

const contentPart = (part: Content): Json => {
  if (part.type === "text") return { text: part.text }
  const text = part.type === "file" && textIn(part)
  return text ? { text } : { inlineData: { mimeType: part.mediaType, data: part.data } }
}

const thinkingFor = (id: string, effort: NonNullable<ModelRequest["reasoning"]>): JsonObject => {
  // Pro models cannot stop thinking.
  const least = effort === "none" && (id.includes("pro") || isRecent(id)) ? "low" : effort
  return {
    includeThoughts: effort !== "none",
    ...(isRecent(id) ? { thinkingLevel: least } : { thinkingBudget: budgets[least] })
  }
}

/** Writes Gemini requests. */
export const encoder = ({ provider, id, preset, signer }: Target): Wire["encode"] => {
  const assistant = ({ content }: AssistantMessage): ReadonlyArray<Json> => {
    const firstCall = content.find((part) => part.type === "call")
    if (!firstCall && !content.some((part) => part.type === "text" && part.text !== "")) return []
    return content.flatMap((part): ReadonlyArray<Json> => {
      const { thoughtSignature = part === firstCall && isRecent(id) ? unsigned : undefined } = objectAt(
        part.providerData?.[signer]
      )
      if (part.type === "call") {
        return [
          {
            functionCall: { id: callId(ids, part.id, part.providerId), name: part.name, args: part.input },
            thoughtSignature
          }
        ]
      }
      const thought = part.type === "reasoning" || undefined
      return thoughtSignature || (!thought && part.text !== "") ? [{ text: part.text, thought, thoughtSignature }] : []
    })
  }

  const encodeMessage = byIdentity((message: Message): Blocks => {
    if (message.role === "user") return { opening: user, own: items(message.content.map(contentPart)) }
    if (message.role === "assistant") return { opening: model, own: items(assistant(message)) }
    const { text, media } = resultIn(message.content)
    const response = message.isError ? { error: text } : { output: text }
    const functionResponse = { id: callId(ids, message.call, message.providerId), name: message.name, response }
    return {
      opening: results,
      own: items([{ functionResponse }]),
      after: media.length > 0 ? items(media.map(contentPart)) : undefined
    }
  })

  return (request) => {
    const { tools, choice } = offer(request, preset.toolChoice)
    const fields = {
      systemInstruction: request.instructions === "" ? undefined : { parts: [{ text: request.instructions }] },
      toolConfig: choice && {
        functionCallingConfig: { mode: "ANY", allowedFunctionNames: choice === "required" ? undefined : [choice.name] }
      },
      generationConfig: {
        maxOutputTokens: request.maxOutputTokens,
        temperature: request.temperature,
        thinkingConfig: request.reasoning && thinkingFor(id, request.reasoning),
        ...(request.output && { responseMimeType: "application/json", responseJsonSchema: schemaFor(request.output) })
      }
    }
    const encoded = {
      tools: tools.length > 0 ? [openTools, ...arrayOf(tools.map(encodeTool)), closeTools] : undefined,
      contents: turnsOf(request.messages.map(encodeMessage))
    }
    return Either.map(bodyOf(fields, encoded, request.providerOptions?.[provider]), (body) => ({ body }))
  }
}
