import type * as Layer from "effect/Layer"
import type { InvalidConfig } from "../domain/Errors.js"
import type { Provider } from "../services/Provider.js"
import { chatWire } from "./chat/Wire.js"
import { wireLayer } from "./wire/Client.js"
import type { WireOptions as Options } from "./wire/Options.js"

export type { Options }

/** A model on any Chat Completions server. It needs a `baseUrl`, or a `preset` that has one. */
export const layer = (id: string, options: Options): Layer.Layer<Provider, InvalidConfig> =>
  wireLayer("compatible", chatWire, id, options)
