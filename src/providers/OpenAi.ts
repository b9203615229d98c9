import type * as Layer from "effect/Layer"
import type { InvalidConfig } from "../domain/Errors.js"
import type { Provider } from "../services/Provider.js"
import { reader } from "./responses/Reply.js"
import { encoder } from "./responses/Request.js"
import { wireLayer } from "./wire/Client.js"
import type { WireOptions as Options } from "./wire/Options.js"
import type { Target, Wire } from "./wire/Wire.js"

export type { Options }

const wire = (target: Target): Wire => ({ path: "/responses", encode: encoder(target), reader })

/** A model on OpenAI's Responses API, or on another server that speaks it. */
export const layer = (id: string, options: Options = {}): Layer.Layer<Provider, InvalidConfig> =>
  wireLayer("openai", wire, id, options)
