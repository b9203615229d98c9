import type * as Effect from "effect/Effect"
import { createRequire } from "node:module"
import { pathToFileURL } from "node:url"
import type { InvalidConfig } from "../../domain/Errors.js"
import type { Json, JsonObject } from "../../domain/Json.js"
import { loadPeer } from "../../domain/Settings.js"

// The part of node-llama-cpp 3.21.1 that is used. It is declared here so that Surefoot builds without the package.

interface Disposable {
  dispose(): Promise<void> | void
}

export interface Llama {
  readonly gpu: string | false
  loadModel(options: { modelPath: string; gpuLayers?: number | undefined }): Promise<LlamaModel>
  createGrammarForJsonSchema(schema: JsonObject): Promise<object>
}

export interface LlamaModel extends Disposable {
  readonly trainContextSize: number
  readonly vocabularyType: string
  readonly tokens: { readonly bos: number | null; readonly eos: number | null }
  readonly tokenizer: object
  createContext(options: {
    contextSize: number | { max: number }
    sequences: number
    threads?: number | undefined
  }): Promise<LlamaContext>
}

export interface LlamaContext extends Disposable {
  readonly contextSize: number
  getSequence(options?: { tokenPredictor?: object | undefined }): Sequence
}

export interface Sequence {
  readonly tokenMeter: { readonly usedOutputTokens: number }
}

export interface FunctionCall {
  readonly type: "functionCall"
  readonly name: string
  readonly params: Json
  readonly startsNewChunk: boolean
  result: string
}

export interface Segment {
  readonly type: "segment"
  readonly segmentType: string
  readonly text: string
  readonly ended: boolean
}

export type HistoryItem =
  | { readonly type: "system" | "user"; readonly text: string }
  | { readonly type: "model"; readonly response: Array<string | FunctionCall | Segment> }

export type Functions = Readonly<Record<string, { readonly description: string; readonly params: JsonObject }>>

export interface Generation {
  readonly functionCalls?: ReadonlyArray<{ readonly functionName: string; readonly params: Json | undefined }>
  readonly metadata: { readonly stopReason: string }
}

export interface Chat {
  readonly sequence: Sequence
  readonly chatWrapper: {
    generateContextState(state: {
      chatHistory: ReadonlyArray<HistoryItem>
      availableFunctions: Functions | undefined
    }): { contextText: { tokenize(tokenizer: object): ReadonlyArray<number> } }
  }
  generateResponse(
    history: ReadonlyArray<HistoryItem>,
    options: {
      readonly signal: AbortSignal
      readonly onResponseChunk: (chunk: { readonly segmentType?: string; readonly text: string }) => void
      readonly [setting: string]: unknown
    }
  ): Promise<Generation>
}

export interface Library {
  getLlama(options: {
    gpu: string | false
    build: "never"
    skipDownload: true
    progressLogs: false
    logger: (level: string, message: string) => void
  }): Promise<Llama>
  readonly LlamaChat: new (options: { contextSequence: Sequence; chatWrapper: object }) => Chat
  resolveChatWrapper(model: LlamaModel): object
  readonly DraftSequenceTokenPredictor: new (
    sequence: Sequence,
    options: { minTokens?: number | undefined; maxTokens?: number | undefined; minConfidence?: number | undefined }
  ) => object
}

/** Resolved as `require` would, so that one large installation can be shared through `NODE_PATH`. */
export const loadLibrary: Effect.Effect<Library, InvalidConfig> = loadPeer(
  "node-llama-cpp@3.21.1",
  // The peer range admits only the version that these declarations describe.
  async () => (await import(pathToFileURL(createRequire(import.meta.url).resolve("node-llama-cpp")).href)) as Library
)
