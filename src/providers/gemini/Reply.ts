import { hasHugeNumber } from "../../domain/Digits.js"
import { isJsonObject, type JsonObject } from "../../domain/Json.js"
import type { Usage } from "../../domain/Usage.js"
import { maxCitations, type OpenPart, type ReplyBuilder } from "../wire/ReplyBuilder.js"
import { arrayAt, countAt, objectAt, stringAt } from "../wire/Fields.js"
import type { Source } from "../wire/Sources.js"
import type { Reader } from "../wire/Wire.js"

const finishes = new Map([
  ["STOP", "stop"],
  ["MAX_TOKENS", "length"],
  ["CONTINUATION", "length"]
])

const filters = /SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII|LANGUAGE|MODEL_ARMOR/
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

  /** The sources so far, which later chunks refer to by number, and the numbers that some text has. */
  const sources: Array<Source> = []
  const supporting = new Set<number>()
  const queries = new Set<string>()

  const readGrounding = ({ groundingChunks, groundingSupports, webSearchQueries }: JsonObject) => {
    for (const chunk of arrayAt(groundingChunks).slice(0, maxCitations + 1 - sources.length)) {
      const { uri, title, text } = objectAt(Object.values(objectAt(chunk))[0])
      sources.push({ url: uri, title, quote: text })
    }
    for (const { segment, groundingChunkIndices } of arrayAt(groundingSupports).map(objectAt)) {
      for (const index of arrayAt(groundingChunkIndices).map(countAt)) {
        if (sources[index] === undefined) continue
        supporting.add(index)
        builder.cite({ ...sources[index], words: stringAt(objectAt(segment).text) })
      }
    }
    for (const query of arrayAt(webSearchQueries)) if (queries.size < maxCitations) queries.add(stringAt(query))
    // Before Gemini 3, a reply's searches are billed as one.
    if (queries.size > 0) builder.extras = { searches: /gemini-[12]/.test(builder.model) ? 1 : queries.size }
  }

  const readFinish = (finish: string, why: string) => {
    sources.forEach((source, index) => supporting.has(index) || builder.cite(source))
    const hasAnswer = builder.parts.some(({ type, text }) => type !== "reasoning" && text !== "")
    const message = `The reply ended with ${finish}.${why && ` ${why}`}`
    if (filters.test(finish)) builder.filtered(`The reply was blocked: ${finish}.`)
    else if (finish === "MISSING_THOUGHT_SIGNATURE") builder.error = { code: 400, message }
    else if (slips.test(finish)) builder.error = { message: finish }
    else if (finishes.has(finish) || hasAnswer) builder.finish = finishes.get(finish) ?? finish
    else builder.error = { message }
  }

  const readPart = (part: JsonObject) => {
    const { text, thought, functionCall, thoughtSignature } = part
    if (text === undefined && !functionCall) {
      const kind = Object.keys(part).find((key) => !key.startsWith("thought") && part[key] !== null)
      if (kind !== undefined) builder.skip(kind)
    }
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
    const candidates = arrayAt(chunk.candidates).map(objectAt)
    if (candidates.some(({ index }) => index)) builder.skip("candidates after the first")
    const { content, finishReason, finishMessage, groundingMetadata, citationMetadata } =
      candidates.find(({ index }) => !index) ?? {}
    for (const part of arrayAt(objectAt(content).parts)) readPart(objectAt(part))
    if (groundingMetadata) readGrounding(objectAt(groundingMetadata))
    if (citationMetadata) {
      const { citations, citationSources = citations } = objectAt(citationMetadata)
      for (const { uri, title } of arrayAt(citationSources).map(objectAt)) builder.cite({ url: uri, title })
    }
    const finish = stringAt(finishReason)
    if (finish !== "" && finish !== "FINISH_REASON_UNSPECIFIED") readFinish(finish, stringAt(finishMessage))
  }

  return { frame, whole: frame }
}
