import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { hasHugeNumber, roundingIn } from "../../domain/Digits.js"
import { ContextOverflow, type ProviderError, ProviderUnavailable, RequestRejected } from "../../domain/Errors.js"
import type { ModelReply, ModelRequest } from "../../domain/Model.js"
import { excerpt, issuesOf, messageOf } from "../../domain/Text.js"
import { noUsage } from "../../domain/Usage.js"
import { beforeSending, metered } from "../../services/Meter.js"
import type { Emit } from "../../services/Provider.js"
import { ReplyBuilder } from "../wire/ReplyBuilder.js"
import { jsonIn, objectAt, stringAt } from "../wire/Fields.js"
import type { Engine } from "./Engine.js"
import type { Chat, Generation } from "./Library.js"
import { Sampling } from "./Options.js"
import { type Prompt, promptOf } from "./Prompt.js"

/** Kept free, because the library would make room in a full window by dropping history in silence. */
const spareTokens = 16

export const free = { input: 0, output: 0 }

const thoughtTokens = { none: 0, low: 1024, medium: 4096, high: undefined }

const failed = (cause: unknown): ProviderUnavailable =>
  new ProviderUnavailable({
    reason: "server",
    message: `The local model failed: ${excerpt(messageOf(cause))}`,
    remedy: "Resume the turn, with a smaller contextWindow or fewer gpuLayers if memory is short.",
    cause
  })

const refusal = (reason: RequestRejected["reason"], message: string, cause: unknown): RequestRejected =>
  new RequestRejected({ reason, message: excerpt(message), cause })

const settingsFor = (engine: Engine, defaults: Sampling | undefined, request: ModelRequest, prompt: Prompt) =>
  Effect.gen(function* () {
    const own = yield* Effect.mapError(
      Schema.decodeUnknown(Sampling, { onExcessProperty: "error" })(request.providerOptions?.local ?? {}),
      (cause) => refusal("invalid", `providerOptions.local.${issuesOf(cause)[0]}`, cause)
    )
    const { repeatPenalty, temperature, ...sampling } = { ...defaults, ...own }
    const { functions, grammar } = prompt
    return {
      ...sampling,
      functions,
      temperature: request.temperature ?? temperature,
      repeatPenalty: repeatPenalty !== undefined && { penalty: repeatPenalty },
      budgets: request.reasoning && { thoughtTokens: thoughtTokens[request.reasoning] },
      grammar:
        grammar &&
        (yield* Effect.tryPromise({
          try: () => engine.llama.createGrammarForJsonSchema(grammar),
          catch: (cause) => refusal("unsupported-schema", `llama.cpp refused the schema: ${messageOf(cause)}`, cause)
        }))
    }
  })

/** Emits while the model works. However it ends, the model has stopped before its chat can be used again. */
const stream = <E>(chat: Chat, prompt: Prompt, settings: object, builder: ReplyBuilder, emit: Emit<E>) => {
  const news = Effect.unsafeMakeLatch()
  const aborter = new AbortController()
  let outcome: Effect.Effect<Generation, ProviderUnavailable> | undefined
  const onResponseChunk = ({ segmentType, text }: { readonly segmentType?: string; readonly text: string }) => {
    const type = segmentType === "thought" ? "reasoning" : "text"
    const last = builder.parts.at(-1)
    const part = last?.type === type ? last : builder.open(type)
    if (type === "reasoning") part.data = {}
    builder.append(part, text)
    news.unsafeOpen()
  }
  return Effect.acquireUseRelease(
    Effect.sync(() => ({
      stopped: chat
        .generateResponse(prompt.history, { ...settings, signal: aborter.signal, onResponseChunk })
        .then(Effect.succeed, (cause) => Effect.fail(failed(cause)))
        .then((ended) => ((outcome = ended), news.unsafeOpen()))
    })),
    () =>
      Effect.gen(function* () {
        while (true) {
          yield* news.await
          news.unsafeClose()
          const ended = outcome
          const deltas = builder.take().filter(({ _tag }) => !prompt.forced || _tag !== "TextDelta")
          if (deltas.length > 0) yield* emit(deltas)
          if (ended) return yield* ended
        }
      }),
    ({ stopped }) =>
      Effect.promise(() => {
        aborter.abort()
        return stopped
      })
  )
}

/** Puts the calls in the builder, and gives what a grammar shaped its original form. */
const complete = (builder: ReplyBuilder, prompt: Prompt, { functionCalls = [] }: Generation): void => {
  const calls = [...functionCalls]
  const text = prompt.grammar && builder.parts.findLast((part) => part.type === "text")
  const json = text && jsonIn(text.text)
  if (text && prompt.forced) {
    text.text = ""
    if (json) calls.push({ functionName: stringAt(objectAt(json).name), params: objectAt(json).arguments })
  } else if (text && json && roundingIn(text.text) === undefined) text.text = JSON.stringify(prompt.restore(json))
  for (const { functionName: name, params } of calls) {
    // The library has parsed them.
    const rounded = hasHugeNumber(params)
    Object.assign(builder.open("call"), { name, rounded, text: JSON.stringify(prompt.restore(params ?? {}, name)) })
  }
}

export const generate = <E>(
  engine: Engine,
  sampling: Sampling | undefined,
  request: ModelRequest,
  emit: Emit<E>
): Effect.Effect<ModelReply, ProviderError | E> =>
  Effect.gen(function* () {
    const prompt = yield* promptOf(request)
    const settings = yield* settingsFor(engine, sampling, request, prompt)
    const chat = yield* beforeSending(engine.chat)
    const inputTokens = yield* Effect.try({
      try: () =>
        chat.chatWrapper
          .generateContextState({ chatHistory: prompt.history, availableFunctions: prompt.functions })
          .contextText.tokenize(engine.model.tokenizer).length,
      catch: (cause) => refusal("invalid", `The model's chat template refused the request: ${messageOf(cause)}`, cause)
    })
    const limit = engine.contextWindow
    const room = limit - inputTokens - spareTokens
    if (room <= 0) {
      const message = `The prompt has ${inputTokens} tokens, and leaves no room in the local model's window of ${limit}.`
      return yield* new ContextOverflow({ message, limit, requested: inputTokens })
    }
    const maxTokens = Math.min(room, request.maxOutputTokens ?? room)
    const sending = () => ({ request: { ...request, maxOutputTokens: maxTokens }, options: [], model: { price: free } })
    const outcome = yield* metered(sending, (watch) => {
      const builder = new ReplyBuilder()
      watch(builder)
      const before = chat.sequence.tokenMeter.usedOutputTokens
      return Effect.map(stream(chat, prompt, { ...settings, maxTokens }, builder, emit), (generation) => {
        complete(builder, prompt, generation)
        const outputTokens = Math.min(maxTokens, chat.sequence.tokenMeter.usedOutputTokens - before)
        builder.usage = { ...noUsage, inputTokens, outputTokens }
        builder.cost = 0
        return Either.right(builder.reply(generation.metadata.stopReason === "maxTokens" ? "length" : "stop", "local"))
      })
    })
    return yield* outcome
  }).pipe(Effect.scoped)
