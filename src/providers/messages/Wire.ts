import type { Target, Wire } from "../wire/Wire.js"
import { reader } from "./Reply.js"
import { encoder, type Variant } from "./Request.js"

export const messagesWire = (target: Target, variant: Variant = {}): Wire => ({
  path: "/messages",
  headers: { "anthropic-version": "2023-06-01" },
  keyHeader: "x-api-key",
  ...(target.preset.catalogue === "anthropic" && { bearerHeaders: { "anthropic-beta": "oauth-2025-04-20" } }),
  nativeOutput: target.family.nativeOutput,
  bindsThinking: true,
  encode: encoder(target, variant),
  reader
})
