import { hasHugeNumber } from "../../domain/Digits.js"
import { isJsonArray, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import type { Usage } from "../../domain/Usage.js"
import type { ReplyBuilder, OpenPart } from "../wire/ReplyBuilder.js"
import { arrayAt, countAt, objectAt, stringAt } from "../wire/Fields.js"
import type { Reader } from "../wire/Wire.js"
import { Nesting } from "./Nesting.js"

const finishes = new Map([
  ["tool_calls", "calls"],
  ["function_call", "calls"],
  ["model_length", "length"],
  ["max_tokens", "length"]
])

const usageOf = (usage: JsonObject): Usage => {
  const inputTokens = countAt(usage.prompt_tokens)
  const written = countAt(usage.completion_tokens)
  const reasoningTokens = countAt(objectAt(usage.completion_tokens_details).reasoning_tokens)
  const details = objectAt(usage.prompt_tokens_details)
  return {
    inputTokens,
    // xAI counts reasoning beside the completion and not inside it, which only the total shows.
    outputTokens: usage.total_tokens === inputTokens + written + reasoningTokens ? written + reasoningTokens : written,
    cachedTokens: countAt(details.cached_tokens ?? usage.prompt_cache_hit_tokens),
    cacheWriteTokens: countAt(details.cache_write_tokens),
    reasoningTokens
  }
}

/** Reads a Chat Completions response. */
export const reader = (builder: ReplyBuilder): Reader => {
  let text: OpenPart | undefined
  let reasoning: OpenPart | undefined
  let refusal = ""
  const details: Array<Record<string, Json | undefined>> = []
  const byIndex = new Map<number, OpenPart>()
  const byId = new Map<string, OpenPart>()
  let lastCall: OpenPart | undefined
  const nestings = new Map<OpenPart, Nesting>()

  const say = (piece: string) => {
    if (piece === "") return
    text ??= builder.open("text")
    builder.append(text, piece)
  }

  const think = (field: string, piece: string) => {
    if (piece === "") return
    reasoning ??= builder.open("reasoning")
    reasoning.data ??= { field }
    builder.append(reasoning, piece)
  }

  /** OpenRouter streams each signed block in pieces, and wants it back whole. */
  const keepDetail = (detail: JsonObject) => {
    reasoning ??= builder.open("reasoning")
    reasoning.data = { details }
    builder.size += JSON.stringify(detail).length
    const key = detail.type === "reasoning.text" ? "text" : detail.type === "reasoning.summary" ? "summary" : undefined
    const last = details.at(-1)
    if (key && last && last.type === detail.type && last.index === detail.index && !last.signature) {
      last[key] = stringAt(last[key]) + stringAt(detail[key])
      if (detail.signature) last.signature = detail.signature
    } else details.push({ ...detail })
  }

  const readReasoning = (delta: JsonObject) => {
    const field = delta.reasoning_content ? "reasoning_content" : "reasoning"
    const plain = stringAt(delta[field])
    think(field, plain)
    for (const detail of arrayAt(delta.reasoning_details).map(objectAt)) {
      keepDetail(detail)
      if (plain === "") think(field, stringAt(detail.text ?? detail.summary))
    }
  }

  const readTypedPart = ({ type, text, thinking }: JsonObject) => {
    if (type === "text") say(stringAt(text))
    else if (type === "thinking") {
      think(
        "content",
        stringAt(thinking) ||
          arrayAt(thinking)
            .map((part) => stringAt(objectAt(part).text))
            .join("")
      )
    }
  }

  /** Neither `index` nor `id` can be trusted alone to tell a new call from more of an old one. */
  const callFor = (index: Json | undefined, id: string, name: string, piece: string): OpenPart | undefined => {
    const known = typeof index === "number" ? byIndex.get(index) : lastCall
    if (known === undefined) return undefined
    if (id !== "" && known.id !== "" && id !== known.id)
      return byId.get(id) ?? (name === "" && known.name !== "" ? known : undefined)
    if (name === "" || known.name === "") return known
    if (name !== known.name) return undefined
    const startsAgain = piece.startsWith("{") || (piece === "" && id === "")
    return startsAgain && nestings.get(known)?.closed() ? undefined : known
  }

  const readCall = (delta: JsonObject, whole: boolean) => {
    const { name: named, arguments: given } = objectAt(delta.function)
    const [id, name] = [stringAt(delta.id), stringAt(named)]
    const piece = isJsonObject(given) ? JSON.stringify(given) : stringAt(given)
    const found = whole ? undefined : callFor(delta.index, id, name, piece)
    if (found === undefined && id === "" && name === "" && piece === "") return
    const call = found ?? builder.open("call")
    lastCall = call
    if (typeof delta.index === "number") byIndex.set(delta.index, call)
    if (call.id === "" && id !== "") {
      call.id = id
      byId.set(id, call)
    }
    call.name ||= name
    if (isJsonObject(given)) call.rounded ||= hasHugeNumber(given)
    // Gemini's compatible route carries its thought signature here.
    if (delta.extra_content) builder.sign(call, { extra: delta.extra_content })
    if (found === undefined) nestings.set(call, new Nesting())
    nestings.get(call)?.feed(piece)
    builder.append(call, piece)
  }

  const readFinish = (finish: string) => {
    if (finish === "content_filter" || refusal !== "") builder.filtered(refusal)
    else if (/^(error|abort|network_error|insufficient_system_resource)$/.test(finish))
      builder.error = { message: finish }
    else builder.finish = finishes.get(finish) ?? finish
  }

  const read = (frame: JsonObject, whole: boolean) => {
    builder.model ||= stringAt(frame.model)
    if (isJsonObject(frame.usage)) {
      builder.usage = usageOf(frame.usage)
      if (typeof frame.usage.cost === "number") builder.cost = countAt(frame.usage.cost)
    }
    const choice = arrayAt(frame.choices)[0]
    if (!isJsonObject(choice)) {
      if (frame.object === "error") builder.error = frame
      return
    }
    if (choice.error) {
      builder.error = { error: choice.error }
      return
    }
    const delta = objectAt(choice.delta ?? choice.message)
    if (delta.reasoning_content || delta.reasoning || delta.reasoning_details) readReasoning(delta)
    if (isJsonArray(delta.content)) delta.content.map(objectAt).forEach(readTypedPart)
    else say(stringAt(delta.content))
    if (delta.refusal && refusal.length < 1000) refusal += stringAt(delta.refusal)
    if (delta.tool_calls) for (const call of arrayAt(delta.tool_calls)) readCall(objectAt(call), whole)
    const finish = stringAt(choice.finish_reason) || (whole && choice.message ? "stop" : "")
    if (finish !== "") readFinish(finish)
  }

  return { frame: (frame) => read(frame, false), whole: (body) => read(body, true) }
}
