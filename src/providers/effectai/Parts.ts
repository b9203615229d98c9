import type { AiError } from "@effect/ai/AiError"
import type { FinishPart, StreamPart } from "@effect/ai/Response"
import type * as Tool from "@effect/ai/Tool"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { MalformedResponse, type ProviderError, RequestRejected } from "../../domain/Errors.js"
import { excerpt } from "../../domain/Text.js"
import { jsonOf, type Piece, streamError } from "../aisdk/Bridge.js"
import { broken, malformed, type Party, refused } from "../wire/Failure.js"
import { countAt, objectAt } from "../wire/Fields.js"

const finishOf = ({ metadata, reason, usage }: FinishPart): Piece => {
  const { anthropic, openai } = objectAt(jsonOf(metadata))
  const cachedTokens = countAt(usage.cachedInputTokens)
  const cacheWriteTokens = countAt(objectAt(objectAt(anthropic).usage).cache_creation_input_tokens)
  return {
    type: "finish",
    // OpenAI's adapter finishes `response.failed` as it does `response.completed`, and only the latter has usage.
    reason: openai && usage.outputTokens === undefined ? "error" : reason === "unknown" ? undefined : reason,
    usage: {
      // Anthropic's count of input leaves out what was cached.
      inputTokens: countAt(usage.inputTokens) + (anthropic ? cachedTokens + cacheWriteTokens : 0),
      outputTokens: countAt(usage.outputTokens),
      cachedTokens,
      cacheWriteTokens,
      reasoningTokens: countAt(usage.reasoningTokens)
    }
  }
}

export const piecesOf = (part: StreamPart<Record<string, Tool.Any>>): ReadonlyArray<Piece> => {
  switch (part.type) {
    case "text-start":
    case "text-delta":
    case "text-end":
    case "reasoning-start":
    case "reasoning-delta":
    case "reasoning-end":
      return [
        {
          type: part.type.startsWith("text") ? "text" : "reasoning",
          id: part.id,
          delta: "delta" in part ? part.delta : "",
          ends: part.type.endsWith("end"),
          metadata: part.metadata
        }
      ]
    case "tool-params-start":
      return part.providerExecuted ? [] : [{ type: "call-start" }]
    case "tool-params-delta":
      return [{ type: "call-delta", size: part.delta.length }]
    case "tool-call": {
      const { id, metadata, name } = part
      return part.providerExecuted ? [] : [{ type: "call", id, name, input: JSON.stringify(part.params), metadata }]
    }
    case "response-metadata":
      return [{ type: "model", id: Option.getOrElse(part.modelId, () => "") }]
    case "finish":
      return [finishOf(part)]
    case "error":
      return [part]
    default:
      return []
  }
}

const isAiError = (failure: unknown): failure is AiError => Predicate.hasProperty(failure, "~@effect/ai/AiError")

const rootOf = (failure: unknown): unknown =>
  failure instanceof Error && failure.cause instanceof Error ? rootOf(failure.cause) : failure

export const toProviderError = (party: Party, failure: unknown, now: number): ProviderError => {
  if (!isAiError(failure)) {
    return failure instanceof Error ? broken(party, failure, true) : streamError(party, failure)
  }
  const message = `${party.provider}: ${excerpt(failure.description ?? failure._tag, 300)}`
  switch (failure._tag) {
    case "HttpRequestError":
      return failure.reason === "Transport"
        ? broken(party, rootOf(failure), false)
        : new RequestRejected({ reason: "invalid", message })
    case "HttpResponseError":
      if (failure.reason === "StatusCode") return refused(party, { ...failure.response, body: failure.body ?? "", now })
      return failure.reason === "EmptyBody"
        ? malformed(party, "empty", "answered with an empty body")
        : broken(party, "its body could not be read", true)
    case "MalformedInput":
      return new RequestRejected({
        reason: /unsupported/i.test(message) ? "unsupported-content" : "invalid",
        message,
        cause: failure
      })
    case "MalformedOutput":
      // The library also refuses a call to an unknown tool, or with broken arguments, which the next attempt may not make.
      return new MalformedResponse({
        ...malformed(party, "shape", "", failure.description ?? String(failure.cause)),
        reason: "shape",
        message: `${party.provider} sent a frame or a call that @effect/ai could not read.`,
        retryable: true
      })
    case "UnknownError":
      return streamError(party, failure.message)
  }
}
