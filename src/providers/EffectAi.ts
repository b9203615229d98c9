import type { LanguageModel } from "@effect/ai/LanguageModel"
import type * as Prompt from "@effect/ai/Prompt"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import type { InvalidConfig } from "../domain/Errors.js"
import type { JsonObject } from "../domain/Json.js"
import type { ModelRequest } from "../domain/Model.js"
import { invalidSetting } from "../domain/Settings.js"
import { Provider } from "../services/Provider.js"
import { bridge, type BridgeOptions, type Piece } from "./aisdk/Bridge.js"
import { inputOf, type Turn, turnsOf } from "./aisdk/Turns.js"
import { load, type StreamText, toProviderError } from "./effectai/library.js"
import { piecesOf } from "./effectai/Parts.js"

/** Our settings for the model. Its key, address and sampling stay with its own layer. */
export type Options = BridgeOptions

// The data is the metadata that the same library gave with the part.
const optionsOf = (data: JsonObject) => data as Prompt.ProviderOptions

const messageFor = (turn: Turn): Prompt.MessageEncoded => {
  switch (turn.role) {
    case "system":
      return { role: turn.role, content: turn.content }
    case "user":
      return {
        role: turn.role,
        content: turn.content.map((part) =>
          part.type === "text"
            ? { type: "text", text: part.text }
            : {
                type: "file",
                mediaType: part.mediaType,
                fileName: part.type === "file" ? part.name : undefined,
                // OpenAI's adapter drops a file that is given as base64, in silence.
                data: Buffer.from(part.data, "base64")
              }
        )
      }
    case "assistant":
      return {
        role: turn.role,
        content: turn.content.map((part) =>
          part.type === "call"
            ? { type: "tool-call", id: part.id, name: part.name, params: part.input, options: optionsOf(part.data) }
            : { type: part.type, text: part.text, options: optionsOf(part.data) }
        )
      }
    case "tool":
      return {
        role: turn.role,
        content: turn.content.map(({ id, isError, name, text }) => ({
          type: "tool-result",
          id,
          name,
          isFailure: isError,
          result: text,
          providerExecuted: false
        }))
      }
  }
}

const ignoredIn = (request: ModelRequest): ReadonlyArray<Piece> => {
  const settings = ["maxOutputTokens", "temperature", "reasoning", "providerOptions"] as const
  const given = settings.filter((name) => request[name] !== undefined).join(", ")
  const message = `@effect/ai cannot be given ${given} with a request: set that on the language model's own layer.`
  return given !== "" && request.step === 1 ? [{ type: "notice", message }] : []
}

const streamFrom = (
  streamText: StreamText,
  request: ModelRequest,
  turns: ReadonlyArray<Turn>
): Stream.Stream<Piece, unknown> => {
  const { tools, toolChoice } = request
  const parts = streamText({
    prompt: turns.map((turn) => ({ ...messageFor(turn), ...(turn.data && { options: optionsOf(turn.data) }) })),
    tools: tools.map((spec) => ({ ...spec, input: inputOf(spec) })),
    toolChoice: typeof toolChoice === "object" ? { tool: toolChoice.name } : toolChoice
  })
  return Stream.concat(Stream.fromIterable(ignoredIn(request)), Stream.mapConcat(parts, piecesOf))
}

/**
 * An `@effect/ai` language model as the `Provider`. That service does not say which model it is, so `model` names it
 * as `provider/id`, for reports, its price and its window.
 */
export const layer = (model: string, options: Options = {}): Layer.Layer<Provider, InvalidConfig, LanguageModel> =>
  Layer.effect(
    Provider,
    Effect.gen(function* () {
      const [, provider, id] = /^([^/]+)\/(.+)$/.exec(model) ?? []
      if (provider === undefined || id === undefined) return yield* invalidSetting("model", "must be PROVIDER/ID")
      const streamText = yield* load
      const signer = `effect-ai:${provider}`
      const stream = (request: ModelRequest, cached: boolean) =>
        streamFrom(streamText, request, turnsOf(request, signer, cached))
      return yield* bridge("@effect/ai", { model: { provider, id }, signer, stream, toError: toProviderError }, options)
    })
  )
