import type * as Layer from "effect/Layer"
import type { InvalidConfig } from "../domain/Errors.js"
import type { Provider } from "../services/Provider.js"
import type { CacheOptions } from "./messages/Breakpoints.js"
import { messagesWire } from "./messages/Wire.js"
import { wireLayer } from "./wire/Client.js"
import type { WireOptions as Options } from "./wire/Options.js"

export type { CacheOptions, Options }

/** A model on Anthropic's Messages API, or on another server that speaks it. */
export const layer = (id: string, options: Options = {}): Layer.Layer<Provider, InvalidConfig> =>
  wireLayer("anthropic", messagesWire, id, options)
