import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import type { Usage } from "../../domain/Usage.js"
import { billedIn } from "../wire/Billing.js"
import type { ReplyBuilder, OpenPart } from "../wire/ReplyBuilder.js"
import { arrayAt, countAt, objectAt, stringAt } from "../wire/Fields.js"
import { annotated } from "../wire/Sources.js"
import type { Reader } from "../wire/Wire.js"

/** The kind of part that each kind of item, and each kind of delta, belongs to. */
const kinds = new Map<Json | undefined, OpenPart["type"]>([
  ["message", "text"],
  ["reasoning", "reasoning"],
  ["function_call", "call"],
  ["response.output_text.delta", "text"],
  ["response.reasoning_text.delta", "reasoning"],
  ["response.reasoning_summary_text.delta", "reasoning"],
  ["response.function_call_arguments.delta", "call"]
])

const usageOf = (usage: JsonObject): Usage => ({
  inputTokens: countAt(usage.input_tokens),
  outputTokens: countAt(usage.output_tokens),
  cachedTokens: countAt(objectAt(usage.input_tokens_details).cached_tokens),
  cacheWriteTokens: countAt(objectAt(usage.input_tokens_details).cache_write_tokens),
  reasoningTokens: countAt(objectAt(usage.output_tokens_details).reasoning_tokens)
})

const joined = (parts: Json | undefined, field: string, separator = ""): string =>
  arrayAt(parts)
    .map((part) => stringAt(objectAt(part)[field]))
    .join(separator)

/** Reads a Responses response. */
export const reader = (builder: ReplyBuilder): Reader => {
  // By position where there is one, because some gateways give an item a new id in every event.
  const parts = new Map<Json | undefined, OpenPart>()

  const partAt = (key: Json | undefined, type: OpenPart["type"]): OpenPart => {
    const known = parts.get(key)
    if (known?.type === type) return known
    const part = builder.open(type)
    parts.set(key, part)
    return part
  }

  const readAnnotations = (part: OpenPart, content: Json | undefined) => {
    const pieces = arrayAt(content).map(objectAt)
    if (!pieces.some(({ annotations }) => arrayAt(annotations).length > 0)) return
    let offset = 0
    for (const { text, annotations } of pieces) {
      for (const annotation of arrayAt(annotations)) builder.cite(annotated(objectAt(annotation), part, offset))
      offset += Array.from(stringAt(text)).length
    }
  }

  const readItem = (key: Json | undefined, item: JsonObject, done: boolean) => {
    const type = kinds.get(item.type)
    if (type === undefined) {
      const isSearch = item.type === "web_search_call" && (objectAt(item.action).type ?? "search") === "search"
      if (done && isSearch) builder.extras = { searches: (builder.extras?.searches ?? 0) + 1 }
      return builder.skip(item.type)
    }
    const part = partAt(key, type)
    part.id = stringAt(item.call_id) || part.id
    part.name = stringAt(item.name) || part.name
    if (!done) return
    const { id, summary, encrypted_content, phase, content } = item
    const whole = stringAt(item.arguments) || joined(summary, "text", "\n\n") || joined(content, "text")
    if (whole.startsWith(part.text)) builder.append(part, whole.slice(part.text.length))
    else if (type === "call" && whole !== "") part.text = whole
    if (encrypted_content) builder.sign(part, { id, summary: summary ?? [], encrypted_content })
    else if (phase) builder.sign(part, { phase })
    if (type === "text") readAnnotations(part, content)
    const refusal = joined(content, "refusal")
    if (refusal !== "") builder.filtered(refusal)
  }

  const readEnding = (response: JsonObject, status: string) => {
    if (response.error || status === "failed" || status === "cancelled") {
      builder.error = { error: response.error ?? `The response ended as ${status}.` }
      return
    }
    if (status !== "completed" && status !== "incomplete") return
    if (parts.size === 0) {
      builder.extras = undefined
      arrayAt(response.output).forEach((item, index) => readItem(index, objectAt(item), true))
    }
    builder.model = stringAt(response.model)
    if (isJsonObject(response.usage)) {
      builder.usage = usageOf(response.usage)
      builder.cost = billedIn(response.usage)
    }
    if (objectAt(response.incomplete_details).reason === "content_filter") builder.filtered()
    builder.finish = status === "completed" ? "stop" : "length"
    builder.closed = true
  }

  const frame = (event: JsonObject) => {
    const key = event.output_index ?? event.item_id ?? objectAt(event.item).id ?? objectAt(event.item).call_id
    const type = kinds.get(event.type)
    if (type) return builder.append(partAt(key, type), stringAt(event.delta))
    switch (event.type) {
      case "response.output_item.added":
      case "response.output_item.done":
        return readItem(key, objectAt(event.item), event.type === "response.output_item.done")
      case "response.reasoning_summary_part.added":
        return builder.append(partAt(key, "reasoning"), countAt(event.summary_index) > 0 ? "\n\n" : "")
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        return readEnding(objectAt(event.response), event.type.slice("response.".length))
      case "error":
        builder.error = event
    }
  }

  return { frame, whole: (response) => readEnding(response, stringAt(response.status)) }
}
