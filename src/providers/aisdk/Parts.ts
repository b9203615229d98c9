import * as Predicate from "effect/Predicate"
import { type ProviderError, ProviderUnauthorized, RequestRejected } from "../../domain/Errors.js"
import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { excerpt } from "../../domain/Text.js"
import type { Usage } from "../../domain/Usage.js"
import { broken, malformed, type Party, refused, unavailable } from "../wire/Failure.js"
import { arrayAt, countAt, objectAt, stringAt } from "../wire/Fields.js"
import { jsonOf, type Piece, streamError } from "./Bridge.js"

const usageOf = (usage: JsonObject, metadata: JsonObject): Usage => {
  const { inputTokens: input, outputTokens: output } = usage
  if (isJsonObject(input)) {
    return {
      inputTokens: countAt(input.total),
      outputTokens: countAt(objectAt(output).total),
      cachedTokens: countAt(input.cacheRead),
      cacheWriteTokens: countAt(input.cacheWrite),
      reasoningTokens: countAt(objectAt(output).reasoning)
    }
  }
  const cachedTokens = countAt(usage.cachedInputTokens)
  const cacheWriteTokens = countAt(objectAt(metadata.anthropic).cacheCreationInputTokens)
  return {
    // In version 2, Anthropic's count of input leaves out what was cached.
    inputTokens: countAt(input) + (metadata.anthropic ? cachedTokens + cacheWriteTokens : 0),
    outputTokens: countAt(output),
    cachedTokens,
    cacheWriteTokens,
    reasoningTokens: countAt(usage.reasoningTokens)
  }
}

/** Adapters finish a cut stream themselves, with the reason that they started out with: `unknown`, or a bare `other`. */
const reasonOf = (reason: Json | undefined): string | undefined => {
  const given = isJsonObject(reason)
    ? stringAt(reason.unified === "other" ? reason.raw : reason.unified)
    : stringAt(reason)
  return ["", "unknown", "interrupted"].includes(given) ? undefined : given
}

const noticeOf = ({ details, feature, message, setting, type }: JsonObject): Piece => ({
  type: "notice",
  message: excerpt([type, feature ?? setting, details ?? message].map(stringAt).filter(Boolean).join(": "))
})

/** Reads one part of a stream, in any version of the specification. */
export const piecesOf = (given: unknown): ReadonlyArray<Piece> => {
  if (!Predicate.isRecord(given)) return []
  if (given.type === "error") return [{ type: "error", error: given.error }]
  // Each field is tested for its type as it is read.
  const part = given as JsonObject
  const { providerMetadata: metadata } = part
  if (part.providerExecuted) return [{ type: "other", kind: "a tool that the vendor ran" }]
  switch (part.type) {
    case "text-start":
    case "text-delta":
    case "text-end":
    case "reasoning-start":
    case "reasoning-delta":
    case "reasoning-end": {
      const type = part.type.startsWith("text") ? "text" : "reasoning"
      return [{ type, id: stringAt(part.id), delta: stringAt(part.delta), ends: part.type.endsWith("end"), metadata }]
    }
    case "tool-input-start":
      return [{ type: "call-start", id: stringAt(part.id), name: stringAt(part.toolName) }]
    case "tool-input-delta":
      return [{ type: "call-delta", id: stringAt(part.id), delta: stringAt(part.delta) }]
    case "source":
      return [{ type: "source", source: { url: part.url, title: part.title ?? part.filename } }]
    case "file":
    case "reasoning-file":
    case "custom":
      return [{ type: "other", kind: part.type }]
    case "tool-call":
      return [
        {
          type: "call",
          id: stringAt(part.toolCallId),
          name: stringAt(part.toolName),
          input: stringAt(part.input),
          metadata
        }
      ]
    case "response-metadata":
      return [{ type: "model", id: stringAt(part.modelId) }]
    case "stream-start":
      return arrayAt(part.warnings).map((warning) => noticeOf(objectAt(warning)))
    case "finish":
      return [
        {
          type: "finish",
          reason: reasonOf(part.finishReason),
          usage: usageOf(objectAt(part.usage), objectAt(metadata))
        }
      ]
    default:
      return []
  }
}

const field = (value: unknown, name: string): unknown => (Predicate.hasProperty(value, name) ? value[name] : undefined)

/** Errors are told apart by name, because each version of the SDK has classes of its own. */
export const toProviderError = (party: Party, failure: unknown, now: number): ProviderError => {
  if (!(failure instanceof Error)) return streamError(party, failure)
  const status = Number(field(failure, "statusCode"))
  // An adapter's own message holds no key, but it may quote the prompt at any length.
  const message = `${party.provider}: ${excerpt(failure.message, 300)}`
  if (status >= 300) {
    const headers = Object.entries(objectAt(jsonOf(field(failure, "responseHeaders"))))
    return refused(party, {
      status,
      headers: Object.fromEntries(headers.map(([name, value]) => [name, stringAt(value)])),
      body: stringAt(jsonOf(field(failure, "responseBody"))) || failure.message,
      now
    })
  }
  switch (failure.name) {
    case "AI_LoadAPIKeyError":
      return new ProviderUnauthorized({ reason: "credentials", message, cause: failure })
    case "AI_UnsupportedFunctionalityError":
      return new RequestRejected({ reason: "unsupported-content", message, cause: failure })
    case "AI_InvalidArgumentError":
    case "AI_InvalidPromptError":
    case "AI_LoadSettingError":
      return new RequestRejected({ reason: "invalid", message, cause: failure })
    case "AI_JSONParseError":
      return malformed(party, "json", "sent a frame that is not JSON", failure.message)
    case "AI_EmptyResponseBodyError":
      return malformed(party, "empty", "answered with an empty body")
    case "AI_InvalidResponseDataError":
    case "AI_TypeValidationError":
      return /without a finish reason/.test(failure.message)
        ? unavailable(party, "truncated", "ended its stream before the reply was whole")
        : malformed(party, "shape", "sent a frame of the wrong shape", failure.message)
    default:
      return broken(party, failure.cause ?? failure, status > 0)
  }
}
