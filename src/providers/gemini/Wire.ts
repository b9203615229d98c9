import type { Target, Wire } from "../wire/Wire.js"
import { reader } from "./Reply.js"
import { encoder, type Variant } from "./Request.js"

export const geminiWire = (target: Target, variant: Variant = {}): Wire => ({
  path: `/models/${encodeURIComponent(target.id.replace(/^models\//, ""))}:streamGenerateContent?alt=sse`,
  keyHeader: "x-goog-api-key",
  nativeOutput: target.family.noInstructions ? undefined : (target.family.nativeOutput ?? "without-tools"),
  encode: encoder(target, variant),
  reader
})
