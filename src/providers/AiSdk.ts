import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import type { InvalidConfig } from "../domain/Errors.js"
import type { Json } from "../domain/Json.js"
import type { ModelInfo, ModelRequest } from "../domain/Model.js"
import { invalidSetting } from "../domain/Settings.js"
import { Provider } from "../services/Provider.js"
import { bridge, type BridgeOptions, type Piece } from "./aisdk/Bridge.js"
import { piecesOf, toProviderError } from "./aisdk/Parts.js"
import { type Turn, turnsOf } from "./aisdk/Turns.js"

/** A language model from any provider package of AI SDK 5, 6 or 7, described by its shape so that none is imported. */
export interface LanguageModel {
  readonly specificationVersion: "v2" | "v3" | "v4"
  readonly provider: string
  readonly modelId: string
  doStream(options: never): PromiseLike<{ readonly stream: ReadableStream<unknown> }>
}

/** Our settings for the model. Its key, address and headers stay with the SDK. */
export interface Options extends BridgeOptions {
  /** Whether the model enforces a JSON Schema for its reply. Without this, typed output comes through a forced tool. */
  readonly nativeOutput?: ModelInfo["nativeOutput"]
}

const messageFor = (turn: Turn, version: LanguageModel["specificationVersion"]): Json => {
  switch (turn.role) {
    case "system":
      return turn
    case "user":
      return {
        role: turn.role,
        content: turn.content.map((part) =>
          part.type === "text"
            ? { type: "text", text: part.text }
            : {
                type: "file",
                mediaType: part.mediaType,
                filename: part.type === "file" ? part.name : undefined,
                data: version === "v4" ? { type: "data", data: part.data } : part.data
              }
        )
      }
    case "assistant":
      return {
        role: turn.role,
        content: turn.content.map((part) => ({
          providerOptions: part.data,
          ...(part.type === "call"
            ? { type: "tool-call", toolCallId: part.id, toolName: part.name, input: part.input }
            : { type: part.type, text: part.text })
        }))
      }
    case "tool":
      return {
        role: turn.role,
        content: turn.content.map(({ id, isError, name, text }) => ({
          type: "tool-result",
          toolCallId: id,
          toolName: name,
          output: { type: isError ? "error-text" : "text", value: text }
        }))
      }
  }
}

const signerOf = (model: LanguageModel): string => `ai-sdk:${model.provider}`

const callFor = (model: LanguageModel, request: ModelRequest, abortSignal: AbortSignal): object => {
  const { maxOutputTokens, output, providerOptions, reasoning, temperature, toolChoice, tools } = request
  return {
    abortSignal,
    maxOutputTokens,
    temperature,
    providerOptions,
    prompt: turnsOf(request, signerOf(model)).map((turn) => messageFor(turn, model.specificationVersion)),
    ...(model.specificationVersion === "v4" && { reasoning }),
    ...(output && { responseFormat: { type: "json", name: "output", schema: output } }),
    ...(tools.length > 0 && {
      tools: tools.map(({ description, input, name }) => ({
        type: "function",
        name,
        description,
        inputSchema: { properties: {}, ...input }
      })),
      toolChoice:
        typeof toolChoice === "object"
          ? { type: "tool", toolName: toolChoice.name }
          : toolChoice && { type: toolChoice }
    })
  }
}

const noEffort: Piece = {
  type: "notice",
  message: "This version of the AI SDK has no setting for reasoning: give it in providerOptions."
}

const streamFrom = (model: LanguageModel, request: ModelRequest): Stream.Stream<Piece, unknown> =>
  Effect.gen(function* () {
    const { signal } = yield* Effect.acquireRelease(
      Effect.sync(() => new AbortController()),
      (controller) => Effect.sync(() => controller.abort())
    )
    const { stream } = yield* Effect.tryPromise({
      // Each version has its own type for a call, and callFor writes the one that this model names.
      try: () => model.doStream(callFor(model, request, signal) as never),
      catch: identity
    })
    const reader = stream.getReader()
    const next = async (): Promise<ReadonlyArray<Piece> | undefined> => {
      // Pings are read past here, so that they do not put off the stall timeout.
      for (let part; !signal.aborted && !(part = await reader.read()).done;) {
        const pieces = piecesOf(part.value)
        if (pieces.length > 0) return pieces
      }
      return undefined
    }
    const ignored = request.reasoning !== undefined && request.step === 1 && model.specificationVersion !== "v4"
    return Stream.repeatEffect(Effect.tryPromise({ try: next, catch: identity })).pipe(
      Stream.takeWhile((pieces) => pieces !== undefined),
      Stream.flattenIterables,
      (pieces) => (ignored ? Stream.concat(Stream.succeed(noEffort), pieces) : pieces)
    )
  }).pipe(Stream.unwrapScoped)

/** A Vercel AI SDK model, such as `openai("gpt-6.1-sol")`, as the `Provider`. The run keeps the tool loop and the retries. */
export const layer = (model: LanguageModel, options: Options = {}): Layer.Layer<Provider, InvalidConfig> =>
  Layer.effect(
    Provider,
    Effect.suspend(() =>
      ["v2", "v3", "v4"].includes(model?.specificationVersion) && typeof model.doStream === "function"
        ? bridge(
            "the AI SDK",
            {
              // The SDK adds the kind of model to the vendor's name, as in `openai.responses`.
              model: {
                provider: model.provider.replace(/\..*/, ""),
                id: model.modelId,
                nativeOutput: options.nativeOutput
              },
              signer: signerOf(model),
              stream: (request) => streamFrom(model, request),
              toError: toProviderError
            },
            options
          )
        : invalidSetting("model", "must be an AI SDK language model whose specificationVersion is v2, v3 or v4")
    )
  )
