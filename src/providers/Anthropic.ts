import type * as Layer from "effect/Layer"
import type { InvalidConfig } from "../domain/Errors.js"
import type { Provider } from "../services/Provider.js"
import type { CacheOptions } from "./messages/Breakpoints.js"
import { familyOf } from "./messages/Families.js"
import { reader } from "./messages/Reply.js"
import { encoder } from "./messages/Request.js"
import { wireLayer } from "./wire/Client.js"
import type { WireOptions as Options } from "./wire/Options.js"
import type { Target, Wire } from "./wire/Wire.js"

export type { CacheOptions, Options }

const wire = (target: Target): Wire => {
  const family = familyOf(target.id)
  return {
    path: "/messages",
    headers: { "anthropic-version": "2023-06-01" },
    keyHeader: "x-api-key",
    nativeOutput: family.nativeOutput,
    encode: encoder(target, family),
    reader
  }
}

/** A model on Anthropic's Messages API, or on another server that speaks it. */
export const layer = (id: string, options: Options = {}): Layer.Layer<Provider, InvalidConfig> =>
  wireLayer("anthropic", wire, id, options)
