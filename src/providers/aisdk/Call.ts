import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Stream from "effect/Stream"
import type { JsonObject } from "../../domain/Json.js"
import type { ModelRequest } from "../../domain/Model.js"
import type { Piece } from "./Bridge.js"
import { piecesOf } from "./Parts.js"
import { inputOf, type Turn } from "./Turns.js"

/** A language model from any provider package of AI SDK 5, 6 or 7, described by its shape so that none is imported. */
export interface LanguageModel {
  readonly specificationVersion: "v2" | "v3" | "v4"
  readonly provider: string
  readonly modelId: string
  doStream(options: never): PromiseLike<{ readonly stream: ReadableStream<unknown> }>
}

const messageFor = (turn: Turn, version: LanguageModel["specificationVersion"]): JsonObject => {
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

const callFor = (
  model: LanguageModel,
  request: ModelRequest,
  turns: ReadonlyArray<Turn>,
  abortSignal: AbortSignal
): object => {
  const { maxOutputTokens, output, providerOptions, reasoning, temperature, toolChoice, tools } = request
  return {
    abortSignal,
    maxOutputTokens,
    temperature,
    providerOptions,
    prompt: turns.map((turn) => ({ ...messageFor(turn, model.specificationVersion), providerOptions: turn.data })),
    ...(model.specificationVersion === "v4" && { reasoning }),
    ...(output && { responseFormat: { type: "json", name: "output", schema: output } }),
    ...(tools.length > 0 && {
      tools: tools.map((tool) => ({
        type: "function",
        name: tool.name,
        description: tool.description,
        inputSchema: inputOf(tool)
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

/** One reply of a model. */
export const streamFrom = (
  model: LanguageModel,
  request: ModelRequest,
  turns: ReadonlyArray<Turn>
): Stream.Stream<Piece, unknown> =>
  Effect.gen(function* () {
    const { signal } = yield* Effect.acquireRelease(
      Effect.sync(() => new AbortController()),
      (controller) => Effect.sync(() => controller.abort())
    )
    const { stream } = yield* Effect.tryPromise({
      // Each version has its own type for a call, and callFor writes the one that this model names.
      try: () => model.doStream(callFor(model, request, turns, signal) as never),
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
