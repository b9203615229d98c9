import type * as Layer from "effect/Layer"
import type { InvalidConfig } from "../domain/Errors.js"
import type { Provider } from "../services/Provider.js"
import { reader } from "./gemini/Reply.js"
import { encoder, isRecent } from "./gemini/Request.js"
import { wireLayer } from "./wire/Client.js"
import type { WireOptions as Options } from "./wire/Options.js"
import type { Target, Wire } from "./wire/Wire.js"

export type { Options }

const wire = (target: Target): Wire => ({
  path: `/models/${encodeURIComponent(target.id.replace(/^models\//, ""))}:streamGenerateContent?alt=sse`,
  keyHeader: "x-goog-api-key",
  nativeOutput: isRecent(target.id) ? "always" : "without-tools",
  encode: encoder(target),
  reader
})

/** A model on Google's Gemini API. */
export const layer = (id: string, options: Options = {}): Layer.Layer<Provider, InvalidConfig> =>
  wireLayer("gemini", wire, id, options)
