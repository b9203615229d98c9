import type * as Layer from "effect/Layer"
import type { InvalidConfig } from "../domain/Errors.js"
import type { Provider } from "../services/Provider.js"
import { responsesWire } from "./responses/Wire.js"
import { wireLayer } from "./wire/Client.js"
import type { WireOptions as Options } from "./wire/Options.js"

export type { Options }

/** A model on OpenAI's Responses API, or on another server that speaks it. */
export const layer = (id: string, options: Options = {}): Layer.Layer<Provider, InvalidConfig> =>
  wireLayer("openai", responsesWire, id, options)
