import * as Effect from "effect/Effect"
import * as Pool from "effect/Pool"
import type * as Scope from "effect/Scope"
import { InvalidConfig, type ModelUnavailable } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import { notLoaded } from "./Files.js"
import type { Chat, Library, Llama, LlamaModel } from "./Library.js"
import type { Options } from "./Options.js"

/** A model in memory. */
export interface Engine {
  readonly llama: Llama
  readonly model: LlamaModel
  readonly contextWindow: number
  /** One of the model's sequences, which no other request has until the scope closes. */
  readonly chat: Effect.Effect<Chat, ModelUnavailable, Scope.Scope>
}

const held = <A extends { dispose(): Promise<void> | void }, E>(make: () => Promise<A>, fail: (cause: unknown) => E) =>
  Effect.acquireRelease(Effect.tryPromise({ try: make, catch: fail }), (resource) =>
    Effect.ignoreLogged(Effect.tryPromise(async () => resource.dispose()))
  )

const noBinary = (device: NonNullable<Options["device"]>, cause?: unknown): InvalidConfig =>
  new InvalidConfig({
    reason: device === "auto" || device === "cpu" ? "not-installed" : "invalid",
    field: "device",
    message: `node-llama-cpp has no binary that runs on this machine's ${device} device.`,
    remedy: "Choose another device, or run `npx node-llama-cpp inspect gpu` to see what is missing.",
    cause
  })

const sameVocabulary = (a: LlamaModel, b: LlamaModel): boolean =>
  a.vocabularyType === b.vocabularyType && a.tokens.bos === b.tokens.bos && a.tokens.eos === b.tokens.eos

/** llama.cpp gives the reason for a failure only in its log, which is one for the process. */
let complaint = ""

/** A native addon cannot be unloaded and is slow to start, so each device's is kept. It is never compiled here. */
const runtimes = new Map<string, Promise<Llama>>()

const runtime = (library: Library, device: string): Promise<Llama> => {
  const llama =
    runtimes.get(device) ??
    library.getLlama({
      gpu: device !== "cpu" && device,
      build: "never",
      skipDownload: true,
      progressLogs: false,
      logger: (level, message) => {
        if (level === "error") complaint ||= message
      }
    })
  runtimes.set(device, llama)
  return llama
}

/** Loads the model, and its draft model if it has one. */
export const start = (
  library: Library,
  options: Options,
  path: string,
  draftPath: string | undefined
): Effect.Effect<Engine, InvalidConfig | ModelUnavailable, Scope.Scope> =>
  Effect.gen(function* () {
    const { concurrency: sequences = 1, contextWindow, device = "auto", draft, gpuLayers, threads } = options
    const llama = yield* Effect.tryPromise({
      try: () => runtime(library, device),
      catch: (cause) => noBinary(device, cause)
    })
    // The library falls back to another device with only a warning.
    if (device !== "auto" && (llama.gpu || "cpu") !== device) return yield* noBinary(device)
    complaint = ""
    const failed = (name: string) => (cause: unknown) =>
      notLoaded(name, excerpt(`${messageOf(cause)} ${complaint}`.trim()), cause)
    const load = (name: string, modelPath: string) =>
      held(() => llama.loadModel({ modelPath, gpuLayers }), failed(name))
    const model = yield* load(options.model, path)
    if ((contextWindow ?? 0) > model.trainContextSize) {
      return yield* invalidSetting("contextWindow", `must be at most ${model.trainContextSize}, the model's own`)
    }
    const contextSize = contextWindow ?? { max: 32_768 }
    const context = yield* held(() => model.createContext({ contextSize, sequences, threads }), failed(options.model))

    let predictor = (): object | undefined => undefined
    if (draft && draftPath) {
      const drafter = yield* load(draft.model, draftPath)
      if (!sameVocabulary(model, drafter))
        return yield* invalidSetting("draft.model", "must have the model's vocabulary")
      const size = { contextSize: { max: context.contextSize }, sequences, threads }
      const drafts = yield* held(() => drafter.createContext(size), failed(draft.model))
      predictor = () => new library.DraftSequenceTokenPredictor(drafts.getSequence(), draft)
    }
    const chatWrapper = yield* Effect.try({
      try: () => library.resolveChatWrapper(model),
      catch: failed(options.model)
    })
    const chat = () =>
      new library.LlamaChat({ chatWrapper, contextSequence: context.getSequence({ tokenPredictor: predictor() }) })
    const chats = yield* Pool.make({
      acquire: Effect.try({ try: chat, catch: failed(options.model) }),
      size: sequences
    })
    // llama.cpp rounds a window up.
    return {
      llama,
      model,
      contextWindow: Math.min(contextWindow ?? Infinity, context.contextSize),
      chat: Pool.get(chats)
    }
  })
