import { hasHugeNumber } from "../../domain/Digits.js"
import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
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

/** Reads a Messages response. */
export const reader = (builder: ReplyBuilder, { history }: Encoded): Reader => {
  const blocks = new Map<Json | undefined, OpenPart>()
  /** The input that a call's block opened with, which stands unless deltas follow. */
  const inputs = new Map<OpenPart, JsonObject>()
  const counts = { input_tokens: 0, cache_read_input_tokens: 0, cache_creation_input_tokens: 0, output_tokens: 0 }
  let stopReason = ""

  const readUsage = (usage: Json | undefined) => {
    if (!isJsonObject(usage)) return
    const count = (name: keyof typeof counts) => (counts[name] = countAt(usage[name]) || counts[name])
    const [cachedTokens, cacheWriteTokens] = [count("cache_read_input_tokens"), count("cache_creation_input_tokens")]
    builder.usage = {
      inputTokens: count("input_tokens") + cachedTokens + cacheWriteTokens,
      outputTokens: count("output_tokens"),
      cachedTokens,
      cacheWriteTokens,
      reasoningTokens: countAt(objectAt(usage.output_tokens_details).thinking_tokens)
    }
  }

  const openBlock = (index: Json | undefined, block: JsonObject) => {
    const type = kinds.get(block.type)
    if (type === undefined) {
      blocks.delete(index)
      return
    }
    const part = builder.open(type)
    blocks.set(index, part)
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
        const { text, thinking, partial_json, signature } = objectAt(event.delta)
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
