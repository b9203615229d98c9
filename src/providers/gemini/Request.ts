import * as Either from "effect/Either"
import type { Json, JsonObject } from "../../domain/Json.js"
import type { AssistantMessage, Content, Message } from "../../domain/Message.js"
import type { ModelRequest, ToolSpec } from "../../domain/Model.js"
import { effortFor, type Family } from "../families/Families.js"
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

/** How a cloud's form of the wire differs. */
export interface Variant {
  /** It refuses an id on a call or a result. */
  readonly noCallIds?: boolean
}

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
const budgets = new Map(Object.entries({ none: 0, low: 2048, medium: 8192, high: 24_576 }))

const contentPart = (part: Content): Json => {
  if (part.type === "text") return { text: part.text }
  const text = part.type === "file" && textIn(part)
  return text ? { text } : { inlineData: { mimeType: part.mediaType, data: part.data } }
}

const thinkingFor = (family: Family, asked: ModelRequest["reasoning"]): JsonObject | undefined => {
  const effort = effortFor(family, asked)
  if (effort === undefined) return undefined
  const amount = family.thinking === "effort" ? { thinkingLevel: effort } : { thinkingBudget: budgets.get(effort) }
  return { includeThoughts: asked !== "none", ...amount }
}

/** The media that a result may hold itself. Any other follows the step's results. */
const fitsInResult = (part: Content): boolean =>
  part.type !== "text" && /^(image\/(png|jpeg|webp)|application\/pdf)$/.test(part.mediaType)

/** Writes Gemini requests. */
export const encoder = ({ provider, preset, signer, family }: Target, variant: Variant): Wire["encode"] => {
  const idOf = (ours: string, theirs: string | undefined) => (variant.noCallIds ? undefined : callId(ids, ours, theirs))

  const assistant = ({ content }: AssistantMessage): ReadonlyArray<Json> => {
    const firstCall = content.find((part) => part.type === "call")
    if (!firstCall && !content.some((part) => part.type === "text" && part.text !== "")) return []
    return content.flatMap((part): ReadonlyArray<Json> => {
      const { thoughtSignature = part === firstCall && family.signsCalls ? unsigned : undefined } = objectAt(
        part.providerData?.[signer]
      )
      if (part.type === "call") {
        return [
          {
            functionCall: { id: idOf(part.id, part.providerId), name: part.name, args: part.input },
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
    const inside = family.signsCalls ? media.filter(fitsInResult) : []
    const beside = media.filter((part) => !inside.includes(part))
    const parts = inside.length > 0 ? inside.map(contentPart) : undefined
    const functionResponse = { id: idOf(message.call, message.providerId), name: message.name, response, parts }
    return {
      opening: results,
      own: items([{ functionResponse }]),
      after: beside.length > 0 ? items(beside.map(contentPart)) : undefined
    }
  })

  return (request) => {
    const { tools, choice } = offer(request, preset.toolChoice)
    const told = request.instructions === "" ? undefined : [{ text: request.instructions }]
    const lead =
      told && family.noInstructions ? [{ opening: user, own: items([{ text: `${request.instructions}\n\n` }]) }] : []
    const fields = {
      systemInstruction: told && lead.length === 0 ? { parts: told } : undefined,
      toolConfig: choice && {
        functionCallingConfig: {
          mode: choice === "none" ? "NONE" : "ANY",
          allowedFunctionNames: typeof choice === "object" ? [choice.name] : undefined
        }
      },
      generationConfig: {
        maxOutputTokens: request.maxOutputTokens,
        temperature: request.temperature,
        thinkingConfig: thinkingFor(family, request.reasoning),
        ...(request.output && { responseMimeType: "application/json", responseJsonSchema: schemaFor(request.output) })
      }
    }
    const encoded = {
      tools: tools.length > 0 ? [openTools, ...arrayOf(tools.map(encodeTool)), closeTools] : undefined,
      contents: turnsOf([...lead, ...request.messages.map(encodeMessage)])
    }
    return Either.map(bodyOf(fields, encoded, request.providerOptions?.[provider]), (body) => ({ body }))
  }
}
