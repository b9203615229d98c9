import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { InvalidConfig } from "../domain/Errors.js"
import type { ModelInfo } from "../domain/Model.js"
import { invalidSetting } from "../domain/Settings.js"
import { Provider } from "../services/Provider.js"
import { bridge, type BridgeOptions } from "./aisdk/Bridge.js"
import { type LanguageModel, streamFrom } from "./aisdk/Call.js"
import { toProviderError } from "./aisdk/Parts.js"
import { turnsOf } from "./aisdk/Turns.js"

export type { LanguageModel }

/** Our settings for the model. Its key, address and headers stay with the SDK. */
export interface Options extends BridgeOptions {
  /** Whether the model enforces a JSON Schema for its reply. Without this, typed output comes through a forced tool. */
  readonly nativeOutput?: ModelInfo["nativeOutput"]
}

const signerOf = (model: LanguageModel): string => `ai-sdk:${model.provider}`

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
              stream: (request, cached) => streamFrom(model, request, turnsOf(request, signerOf(model), cached)),
              toError: toProviderError
            },
            options
          )
        : invalidSetting("model", "must be an AI SDK language model whose specificationVersion is v2, v3 or v4")
    )
  )
