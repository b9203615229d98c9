import * as AiError from "effect/ai/AiError"
import { LanguageModel } from "effect/ai/LanguageModel"
import type * as Prompt from "effect/ai/Prompt"
import type { FinishPart, ResponseMetadataPart, StreamPart } from "effect/ai/Response"
import * as Tool from "effect/ai/Tool"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Stream from "effect/Stream"
import { type InvalidConfig, type ProviderError, RequestRejected } from "../../domain/Errors.js"
import type { ToolSpec } from "../../domain/Model.js"
import { excerpt } from "../../domain/Text.js"
import { type Piece, streamError } from "../aisdk/Bridge.js"
import { broken, type Party, refused, rootOf } from "../wire/Failure.js"
import { countAt } from "../wire/Fields.js"
import { unreadable } from "./unreadable.js"

export type Part = StreamPart<Record<string, Tool.Any>>

export type StreamText = (request: {
  readonly prompt: ReadonlyArray<Prompt.MessageEncoded>
  readonly tools: ReadonlyArray<ToolSpec>
  readonly toolChoice: "auto" | "none" | "required" | { readonly tool: string } | undefined
}) => Stream.Stream<Part, unknown>

/** A tool with a JSON Schema lets any arguments through as they are, for the run to check. */
const toolFor = ({ name, description, input }: ToolSpec) =>
  Tool.dynamic(name, { description, parameters: { properties: {}, ...input } }).annotate(Tool.Strict, false)

export const load: Effect.Effect<StreamText, InvalidConfig, LanguageModel> = Effect.map(
  LanguageModel,
  (model): StreamText =>
    ({ prompt, tools, toolChoice }) =>
      model.streamText({
        prompt,
        toolkit: {
          tools: Object.fromEntries(tools.map((spec) => [spec.name, toolFor(spec)])),
          handle: () => Effect.die(new Error("Tools are run by the turn"))
        },
        toolChoice,
        disableToolCallResolution: true
      })
)

export const modelOf = ({ modelId }: ResponseMetadataPart): string => modelId ?? ""

export const finishOf = ({ reason, usage: { inputTokens, outputTokens } }: FinishPart): Piece => ({
  type: "finish",
  reason: reason === "unknown" ? undefined : reason,
  usage: {
    inputTokens: countAt(inputTokens.total),
    outputTokens: countAt(outputTokens.total),
    cachedTokens: countAt(inputTokens.cacheRead),
    cacheWriteTokens: countAt(inputTokens.cacheWrite),
    reasoningTokens: countAt(outputTokens.reasoning)
  }
})

export const toProviderError = (party: Party, failure: unknown, now: number): ProviderError => {
  if (!AiError.isAiError(failure)) {
    return failure instanceof Error ? broken(party, failure, true) : streamError(party, failure)
  }
  const { reason } = failure
  const { response, body = "" } = ("http" in reason && reason.http) || {}
  if (response && response.status >= 300) {
    const headers = Object.entries(response.headers).flatMap(([name, value]) =>
      Redacted.isRedacted(value) ? [] : [[name, value] as const]
    )
    return refused(party, { status: response.status, headers: Object.fromEntries(headers), body, now })
  }
  const message = `${party.provider}: ${excerpt(reason.message, 300)}`
  switch (reason._tag) {
    case "NetworkError":
      return reason.reason === "TransportError"
        ? broken(party, rootOf(failure), false)
        : new RequestRejected({ reason: "invalid", message })
    case "InvalidUserInputError":
    case "InvalidRequestError":
      return new RequestRejected({ reason: /unsupported/i.test(message) ? "unsupported-content" : "invalid", message })
    case "UnsupportedSchemaError":
      return new RequestRejected({ reason: "invalid", message })
    case "InvalidOutputError":
      // That is all that the adapters say of a body which was cut off.
      return reason.description === "Failed to decode response"
        ? broken(party, "its body could not be read", true)
        : unreadable(party, reason.message)
    case "InvalidResponseError":
    case "ToolNotFoundError":
    case "ToolParameterValidationError":
      return unreadable(party, reason.message)
    default:
      return streamError(party, reason.message)
  }
}
