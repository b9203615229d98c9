import { hasHugeNumber } from "../../domain/Digits.js"
import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { addUsage, noUsage, type Usage } from "../../domain/Usage.js"
import type { ReplyBuilder, OpenPart } from "../wire/ReplyBuilder.js"
import { arrayAt, countAt, objectAt, stringAt } from "../wire/Fields.js"
import type { Encoded, Reader } from "../wire/Wire.js"

const finishes = new Map([
  ["", "stop"],
  ["end_turn", "stop"],
  ["stop_sequence", "stop"],
  ["tool_use", "calls"],
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"]
])

const kinds = new Map<Json | undefined, OpenPart["type"]>([
  ["text", "text"],
  ["thinking", "reasoning"],
  ["redacted_thinking", "reasoning"],
  ["tool_use", "call"]
])

interface Span {
  readonly start: number
  end?: number
}

const inputCounts = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]

const usageOf = (counts: JsonObject): Usage => {
  const [fresh = 0, cachedTokens = 0, cacheWriteTokens = 0] = inputCounts.map((name) => countAt(counts[name]))
  return {
    inputTokens: fresh + cachedTokens + cacheWriteTokens,
    outputTokens: countAt(counts.output_tokens),
    cachedTokens,
    cacheWriteTokens,
    reasoningTokens: countAt(objectAt(counts.output_tokens_details).thinking_tokens)
  }
}

/** Reads a Messages response. */
export const reader = (builder: ReplyBuilder, { history }: Encoded): Reader => {
  const blocks = new Map<Json | undefined, OpenPart>()
  /** The input that a call's block opened with, which stands unless deltas follow. */
  const inputs = new Map<OpenPart, JsonObject>()
  /** Where each block of text lies in its part. */
  const spans = new Map<Json | undefined, Span>()
  let lastSpan: Span | undefined
  const counts: Record<string, Json | undefined> = {}
  let stopReason = ""

  /** A later count corrects an earlier one, even to 0. But no request has no input, so all zeros are only filler. */
  const readUsage = (usage: Json | undefined) => {
    if (!isJsonObject(usage)) return
    const merged = inputCounts.map((name) => (typeof usage[name] === "number" ? usage[name] : counts[name]))
    if (merged.some(countAt)) inputCounts.forEach((name, index) => (counts[name] = merged[index]))
    for (const name of ["output_tokens", "output_tokens_details", "server_tool_use", "iterations"]) {
      counts[name] = usage[name] || counts[name]
    }
    builder.usage = usageOf(counts)
    // The totals leave out the vendor's own work, such as a compaction.
    const besides = arrayAt(counts.iterations)
      .map(objectAt)
      .filter(({ type }) => !stringAt(type).endsWith("message"))
    const searches = countAt(objectAt(counts.server_tool_use).web_search_requests)
    if (searches > 0 || besides.length > 0)
      builder.extras = { searches, usage: besides.map(usageOf).reduce(addUsage, noUsage) }
  }

  const cite = (index: Json | undefined, citation: Json | undefined) => {
    const { url, source, title, document_title, cited_text } = objectAt(citation)
    const where = { part: blocks.get(index), span: spans.get(index) }
    builder.cite({ url: url ?? source, title: title ?? document_title, quote: cited_text, ...where })
  }

  /** A text that cites is cut into blocks at each citation, and is kept as one. */
  const textPart = (index: Json | undefined): OpenPart => {
    const last = builder.parts.at(-1)
    const part = last?.type === "text" ? last : builder.open("text")
    if (lastSpan && part === last) lastSpan.end = part.text.length
    lastSpan = { start: part.text.length }
    spans.set(index, lastSpan)
    // An empty block counts too, so that a stream of them ends.
    if (part === last) builder.size += 64
    return part
  }

  const openBlock = (index: Json | undefined, block: JsonObject) => {
    const type = kinds.get(block.type)
    if (type === undefined) {
      blocks.delete(index)
      return builder.skip(block.type)
    }
    const part = type === "text" ? textPart(index) : builder.open(type)
    blocks.set(index, part)
    for (const citation of arrayAt(block.citations)) cite(index, citation)
    part.id = stringAt(block.id)
    part.name = stringAt(block.name)
    if (block.type === "thinking") builder.sign(part, { signature: stringAt(block.signature), history })
    else if (type === "reasoning") builder.sign(part, { redacted: stringAt(block.data), history })
    if (isJsonObject(block.input)) {
      inputs.set(part, block.input)
      part.rounded = hasHugeNumber(block.input)
    }
    builder.append(part, stringAt(block.text ?? block.thinking))
  }

  const readStop = ({ stop_reason, stop_details }: JsonObject) => {
    stopReason = stringAt(stop_reason) || stopReason
    if (stopReason === "refusal") builder.filtered(stringAt(objectAt(stop_details).explanation))
    // The vendor says to discard such a reply and run none of its calls.
    else if (stopReason === "schema_enforcement_failed") builder.error = { message: stopReason }
  }

  const readMessage = (message: JsonObject) => {
    builder.model = stringAt(message.model)
    readUsage(message.usage)
    arrayAt(message.content).forEach((block, index) => openBlock(index, objectAt(block)))
    readStop(message)
  }

  const close = () => {
    builder.finish = finishes.get(stopReason) ?? stopReason
    builder.closed = true
    for (const [call, input] of inputs) {
      // A call that was cut before its first delta must not look like one with no input.
      if (call.text === "" && Object.keys(input).length > 0) builder.append(call, JSON.stringify(input))
    }
  }

  const frame = (event: JsonObject) => {
    switch (event.type) {
      case "content_block_delta": {
        const part = blocks.get(event.index)
        if (part === undefined) return
        const { text, thinking, partial_json, signature, citation } = objectAt(event.delta)
        if (citation) return cite(event.index, citation)
        if (signature)
          return builder.sign(part, { signature: stringAt(part.data?.signature) + stringAt(signature), history })
        return builder.append(part, stringAt(text ?? thinking ?? partial_json))
      }
      case "content_block_start":
        return openBlock(event.index, objectAt(event.content_block))
      case "message_start":
        return readMessage(objectAt(event.message))
      case "message_delta":
        readUsage(event.usage)
        return readStop(objectAt(event.delta))
      case "message_stop":
        return close()
    }
  }

  const whole = (message: JsonObject) => {
    readMessage(message)
    if (stopReason !== "") close()
  }

  return { frame, whole }
}
