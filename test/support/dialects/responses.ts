import {
  checkInput,
  checkRoot,
  type Dialect,
  eachSchema,
  halves,
  mediaTypeIn,
  must,
  only,
  type SeenMessage,
  type Sent,
  sign
} from "./Dialect.js"

const strictKeywords =
  "type description title properties required additionalProperties items anyOf enum const $ref $defs pattern format " +
  "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems"

const checkStrict = (root: Sent) =>
  eachSchema(root, (schema) => {
    only(schema, schema.$ref ? "$ref" : strictKeywords, "a strict schema")
    must(schema.type || schema.anyOf || schema.$ref, "a strict schema must have a type")
    if (schema.type !== "object") return
    must(schema.additionalProperties === false, "additionalProperties must be false")
    must(String(Object.keys(schema.properties)) === String(schema.required), "every property must be required")
  })

const contentOf = (content: Sent, textType: string) => {
  const parts: Array<Sent> = typeof content === "string" ? [{ type: textType, text: content }] : content
  for (const part of parts)
    must([textType, "input_image", "input_file"].includes(part.type), `${part.type} is out of place`)
  const urls = parts.flatMap((part) => part.image_url ?? part.file_data ?? [])
  return {
    text: parts.map((part) => part.text ?? "").join(""),
    ...(urls.length > 0 && { media: urls.map(mediaTypeIn) })
  }
}

export const responses: Dialect = {
  path: /\/responses(\?|$)/,
  idPrefix: "call_0123456789012345678901234567890123456789_",
  read: (body) => {
    must(body.model && body.stream === true, "model and stream are required")
    must(body.tools?.length !== 0, "tools is empty")
    const messages: Array<SeenMessage> = []
    const assistant = () => {
      if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", text: "" })
      return messages.at(-1)!
    }
    for (const item of body.input) {
      if (item.type === "reasoning") {
        const text = item.summary.map((part: Sent) => part.text).join("")
        must(item.encrypted_content === sign("responses", text), "the encrypted content could not be verified")
        ;(assistant().signed ??= []).push(item.encrypted_content)
        continue
      }
      must(body.store !== false || item.id === undefined, "items are not persisted when store is false")
      if (item.type === "function_call") {
        must(/^.{1,64}$/.test(item.call_id ?? ""), `the call id ${item.call_id} is not valid`)
        ;(assistant().calls ??= []).push({ id: item.call_id, name: item.name, input: JSON.parse(item.arguments) })
      } else if (item.type === "function_call_output") {
        messages.push({ role: "tool", id: item.call_id, ...contentOf(item.output, "input_text") })
      } else if (item.role === "assistant") assistant().text += contentOf(item.content, "output_text").text
      else messages.push({ role: item.role, ...contentOf(item.content, "input_text") })
    }
    const format = body.text?.format
    for (const { parameters, schema = parameters, strict } of [...(body.tools ?? []), ...(format ? [format] : [])]) {
      checkRoot(schema)
      checkInput(body.model, schema)
      if (strict !== false) checkStrict(schema)
    }
    return {
      instructions: body.instructions ?? "",
      messages,
      tools: (body.tools ?? []).map(({ name, parameters }: Sent) => ({ name, input: parameters })),
      toolChoice: body.tool_choice?.name ?? body.tool_choice,
      output: format?.schema
    }
  },
  write: ({ model, text, reasoning, sources, calls, finish, usage }) => {
    const content: Array<object> = [
      { type: "response.created", response: { model, status: "in_progress", output: [] } }
    ]
    const output: Array<object> = []
    const add = (start: object, type: string, deltas: ReadonlyArray<string>, end: object) => {
      const output_index = output.push({ ...start, ...end }) - 1
      content.push(
        { type: "response.output_item.added", output_index, item: start },
        ...deltas.map((delta) => ({ type: `response.${type}.delta`, output_index, summary_index: 0, delta })),
        { type: "response.output_item.done", output_index, item: output[output_index] }
      )
    }
    if (reasoning) {
      add({ type: "reasoning", id: "rs_1", summary: [] }, "reasoning_summary_text", halves(reasoning), {
        summary: [{ type: "summary_text", text: reasoning }],
        encrypted_content: sign("responses", reasoning)
      })
    }
    if (text.length > 0) {
      add({ type: "message", id: "msg_1", role: "assistant", content: [] }, "output_text", text, {
        content: [
          {
            type: "output_text",
            text: text.join(""),
            annotations: sources.map((url) => ({ type: "url_citation", url, title: "A page" }))
          }
        ]
      })
    }
    for (const { id, name, arguments: input } of calls) {
      const start = { type: "function_call", id: "fc_1", call_id: id, name, arguments: "" }
      add(start, "function_call_arguments", halves(input), { arguments: input })
    }
    const status = finish === "stop" ? "completed" : "incomplete"
    const response = {
      model,
      status,
      output,
      incomplete_details:
        finish === "stop" ? null : { reason: finish === "length" ? "max_output_tokens" : "content_filter" },
      usage: {
        input_tokens: usage.input,
        output_tokens: usage.output,
        input_tokens_details: { cached_tokens: usage.cached }
      }
    }
    return { content, ending: [{ type: `response.${status}`, response }] }
  }
}
