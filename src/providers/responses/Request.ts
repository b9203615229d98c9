import * as Either from "effect/Either"
import type { Json } from "../../domain/Json.js"
import type { AssistantMessage, Content, Message } from "../../domain/Message.js"
import type { ToolSpec } from "../../domain/Model.js"
import { effortFor } from "../families/Families.js"
import { arrayOf, bodyOf, byIdentity, dataUrl, items, resultIn, textIn } from "../wire/Body.js"
import { objectAt } from "../wire/Fields.js"
import { fitted } from "../wire/SchemaFit.js"
import { strictOutput } from "../wire/StrictOutput.js"
import { callId, offer } from "../wire/Tools.js"
import type { Target, Wire } from "../wire/Wire.js"

const ids = /^[\w-]{1,64}$/

const contentPart = (part: Content): Json => {
  if (part.type === "image") return { type: "input_image", image_url: dataUrl(part), detail: "auto" }
  if (part.type === "text") return { type: "input_text", text: part.text }
  const text = textIn(part)
  return text
    ? { type: "input_text", text }
    : { type: "input_file", filename: part.name ?? "file", file_data: dataUrl(part) }
}

// A strict tool would be given nulls for the fields that it may leave out.
const encodeTool = byIdentity(({ name, description, input }: ToolSpec) =>
  items([{ type: "function", name, description, parameters: fitted(input), strict: false }])
)

/** Writes Responses requests. Nothing is stored at the vendor, so reasoning travels in its encrypted form. */
export const encoder = ({ provider, id, preset, signer, family }: Target): Wire["encode"] => {
  const reasons = family.efforts?.length !== 0

  const assistant = ({ content }: AssistantMessage): ReadonlyArray<Json> =>
    content
      // Reasoning is refused without the item that it led to.
      .slice(0, content.findLastIndex((part) => part.type === "call" || (part.type === "text" && part.text !== "")) + 1)
      .flatMap((part): ReadonlyArray<Json> => {
        const data = objectAt(part.providerData?.[signer])
        if (part.type === "reasoning") return data.encrypted_content && reasons ? [{ type: "reasoning", ...data }] : []
        if (part.type === "text")
          return part.text === "" ? [] : [{ role: "assistant", content: part.text, phase: data.phase }]
        const call_id = callId(ids, part.id, part.providerId)
        return [{ type: "function_call", call_id, name: part.name, arguments: JSON.stringify(part.input) }]
      })

  const encodeMessage = byIdentity((message: Message) => {
    if (message.role === "user") return items([{ role: "user", content: message.content.map(contentPart) }])
    if (message.role === "assistant") return items(assistant(message))
    const { text, media } = resultIn(message.content)
    const output = media.length === 0 ? text : message.content.map(contentPart)
    return items([{ type: "function_call_output", call_id: callId(ids, message.call, message.providerId), output }])
  })

  return (request) => {
    const { tools, choice } = offer(request, preset.toolChoice)
    const effort = effortFor(family, request.reasoning)
    const output = request.output && strictOutput(request.output)
    const fields = {
      model: id,
      stream: true,
      store: false,
      instructions: request.instructions || undefined,
      max_output_tokens: request.maxOutputTokens,
      temperature: request.temperature,
      include: reasons ? ["reasoning.encrypted_content"] : undefined,
      reasoning: effort && { effort, summary: effort === "none" ? undefined : "auto" },
      tool_choice: typeof choice === "object" ? { type: "function", name: choice.name } : choice,
      text: output && { format: { type: "json_schema", ...output.format } }
    }
    const encoded = {
      tools: tools.length > 0 ? arrayOf(tools.map(encodeTool)) : undefined,
      input: arrayOf(request.messages.map(encodeMessage))
    }
    const body = bodyOf(fields, encoded, request.providerOptions?.[provider])
    return Either.map(body, (body) => ({ body, restore: output?.restore }))
  }
}
