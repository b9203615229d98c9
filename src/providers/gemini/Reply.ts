import { hasHugeNumber } from "../../domain/Digits.js"
import { isJsonObject, type JsonObject } from "../../domain/Json.js"
import type { Usage } from "../../domain/Usage.js"
import type { ReplyBuilder, OpenPart } from "../wire/ReplyBuilder.js"
import { arrayAt, countAt, objectAt, stringAt } from "../wire/Fields.js"
import type { Reader } from "../wire/Wire.js"

const finishes = new Map([
  ["STOP", "stop"],
  ["MAX_TOKENS", "length"],
  ["CONTINUATION", "length"]
])

const filters = /SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII/
/** The model's own slip, which another attempt usually avoids. */
const slips = /^(MALFORMED_|UNEXPECTED_TOOL_CALL)/

const usageOf = (usage: JsonObject): Usage => ({
  inputTokens: countAt(usage.promptTokenCount) + countAt(usage.toolUsePromptTokenCount),
  outputTokens: countAt(usage.candidatesTokenCount) + countAt(usage.thoughtsTokenCount),
  cachedTokens: countAt(usage.cachedContentTokenCount),
  cacheWriteTokens: 0,
  reasoningTokens: countAt(usage.thoughtsTokenCount)
})

/** Reads a Gemini response, whose every chunk has the shape of a whole one. */
export const reader = (builder: ReplyBuilder): Reader => {
  let last: OpenPart | undefined

  const readPart = ({ text, thought, functionCall, thoughtSignature }: JsonObject) => {
    if (isJsonObject(functionCall)) {
      last = builder.open("call")
      last.id = stringAt(functionCall.id)
      last.name = stringAt(functionCall.name)
      last.rounded = hasHugeNumber(functionCall.args)
      builder.append(last, JSON.stringify(functionCall.args ?? {}))
    } else if (text || thoughtSignature) {
      const type = thought ? "reasoning" : "text"
      if (last?.type !== type || (thoughtSignature && last.data)) last = builder.open(type)
      builder.append(last, stringAt(text))
    } else return
    if (thoughtSignature) builder.sign(last, { thoughtSignature })
  }

  const frame = (chunk: JsonObject) => {
    builder.model ||= stringAt(chunk.modelVersion)
    if (isJsonObject(chunk.usageMetadata)) builder.usage = usageOf(chunk.usageMetadata)
    const { blockReason } = objectAt(chunk.promptFeedback)
    if (blockReason) return builder.filtered(`The prompt was blocked: ${stringAt(blockReason)}.`)
    const { content, finishReason } = objectAt(arrayAt(chunk.candidates)[0])
    for (const part of arrayAt(objectAt(content).parts)) readPart(objectAt(part))
    const finish = stringAt(finishReason)
    if (finish === "" || finish === "FINISH_REASON_UNSPECIFIED") return
    if (filters.test(finish)) builder.filtered(`The reply was blocked: ${finish}.`)
    else if (slips.test(finish)) builder.error = { message: finish }
    else builder.finish = finishes.get(finish) ?? finish
  }

  return { frame, whole: frame }
}
