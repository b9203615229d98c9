import * as Schema from "effect/Schema"

/** Tokens used. `inputTokens` includes the cached and cache-write ones, and `outputTokens` the reasoning ones. */
export const Usage = Schema.Struct({
  inputTokens: Schema.NonNegative,
  outputTokens: Schema.NonNegative,
  cachedTokens: Schema.NonNegative,
  cacheWriteTokens: Schema.NonNegative,
  reasoningTokens: Schema.NonNegative
}).annotations({ identifier: "Usage" })
export type Usage = typeof Usage.Type

export const noUsage: Usage = {
  inputTokens: 0,
  outputTokens: 0,
  cachedTokens: 0,
  cacheWriteTokens: 0,
  reasoningTokens: 0
}

export const addUsage = (a: Usage, b: { readonly [K in keyof Usage]?: number | undefined }): Usage => ({
  inputTokens: a.inputTokens + (b.inputTokens ?? 0),
  outputTokens: a.outputTokens + (b.outputTokens ?? 0),
  cachedTokens: a.cachedTokens + (b.cachedTokens ?? 0),
  cacheWriteTokens: a.cacheWriteTokens + (b.cacheWriteTokens ?? 0),
  reasoningTokens: a.reasoningTokens + (b.reasoningTokens ?? 0)
})

/** US dollars, or `null` when a model is unpriced. */
export const Cost = Schema.NullOr(Schema.NonNegative)
export type Cost = typeof Cost.Type

export const addCost = (a: Cost, b: Cost): Cost => (a === null || b === null ? null : a + b)

/** US dollars for a million tokens. Cached and cache-write tokens cost `input` unless they have their own price. */
export interface Price {
  readonly input: number
  readonly output: number
  readonly cached?: number | undefined
  readonly cacheWrite?: number | undefined
}

export const costOf = (price: Price | undefined, usage: Usage): Cost =>
  price === undefined
    ? null
    : (Math.max(0, usage.inputTokens - usage.cachedTokens - usage.cacheWriteTokens) * price.input +
        usage.cachedTokens * (price.cached ?? price.input) +
        usage.cacheWriteTokens * (price.cacheWrite ?? price.input) +
        usage.outputTokens * price.output) /
      1e6
