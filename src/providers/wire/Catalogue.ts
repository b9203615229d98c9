import type * as Prices from "@pydantic/genai-prices"
import * as Effect from "effect/Effect"
import { createRequire } from "node:module"
import type { InvalidConfig } from "../../domain/Errors.js"
import { countSetting, invalidSetting, loadPeer } from "../../domain/Settings.js"
import { addCost, type Cost, costOf, type Price, type Usage } from "../../domain/Usage.js"
import type { Options } from "./Options.js"

/** What a price can depend on. */
export interface PriceContext {
  readonly now: number
  readonly inputTokens: number
  /** Whether the prompt is cached for an hour, which costs more to write. */
  readonly longCache?: boolean | undefined
}

/** What a vendor charges for beside a reply's own tokens. */
export interface Extras {
  readonly searches: number
  /** Tokens that the vendor spent on work of its own, such as shortening the conversation. */
  readonly usage?: Usage | undefined
}

/** A model's entry. The catalogue is large, so it is loaded by the first question that the user's options leave open. */
export interface Listing {
  readonly contextWindow: () => number | undefined
  /** With no context, today's price for a short prompt. */
  readonly price: (priceContext?: PriceContext) => Price | undefined
  readonly cost: (usage: Usage, priceContext: Omit<PriceContext, "inputTokens">, extras?: Extras) => Cost
}

const name = "@pydantic/genai-prices"

/** `ModelInfo` is read synchronously, so loading late takes `require`. In a bundle only the `import` is there. */
const loader: Effect.Effect<() => typeof Prices, InvalidConfig> = Effect.try(() => {
  const require = createRequire(import.meta.url)
  const path = require.resolve(name)
  // The package's CommonJS build has the same types.
  return () => require(path) as typeof Prices
}).pipe(
  Effect.orElse(() =>
    Effect.map(
      loadPeer(name, () => import("@pydantic/genai-prices")),
      (prices) => () => prices
    )
  )
)

const priceIn = (rates: Prices.ModelPrice, priceContext?: PriceContext): Price | undefined => {
  const rate = (key: string) => {
    const found = rates[key]
    if (typeof found !== "object") return found
    return found.tiers.findLast(({ start }) => (priceContext?.inputTokens ?? 0) > start)?.price ?? found.base
  }
  const input = rate("input_mtok")
  // A free model has no rates at all, and one with only other rates is not billed by the token.
  if (input === undefined && Object.keys(rates).length > 0) return undefined
  return {
    input: input ?? 0,
    output: rate("output_mtok") ?? 0,
    cached: rate("cache_read_mtok"),
    cacheWrite: (priceContext?.longCache ? rate("cache_write_1h_mtok") : undefined) ?? rate("cache_write_mtok")
  }
}

const isPrice = ({ input, output, cached = 0, cacheWrite = 0 }: Price): boolean =>
  [input, output, cached, cacheWrite].every((rate) => Number.isFinite(rate) && rate >= 0)

/** Finds a model under a provider of the catalogue, or else under the one that serves a URL. */
export const listingOf = (
  id: string,
  where: { readonly providerId: string } | { readonly providerApiUrl: string } | undefined,
  { contextWindow, price }: Pick<Options, "contextWindow" | "price">
): Effect.Effect<Listing, InvalidConfig> =>
  Effect.gen(function* () {
    if (contextWindow !== undefined) yield* countSetting("contextWindow", contextWindow)
    if (price && !isPrice(price))
      return yield* invalidSetting("price", "must give dollars of zero or more for input and output")
    const load = where && (yield* loader)
    const find = (now?: number) =>
      load?.().calcPrice({}, id, { ...where, ...(now && { timestamp: new Date(now) }) }) ?? null
    let found: Prices.PriceCalculationResult | undefined
    const entry = () => (found === undefined ? (found = find()) : found)
    const priceFor: Listing["price"] = (priceContext) => {
      if (price) return price
      // A list of prices depends on the date or the time of day.
      const current = priceContext && Array.isArray(entry()?.model.prices) ? find(priceContext.now) : entry()
      return current ? priceIn(current.model_price, priceContext) : undefined
    }
    const feeFor = (key: string): number => {
      const perThousand = price ? 0 : entry()?.model_price[key]
      return typeof perThousand === "number" ? perThousand / 1000 : 0
    }
    return {
      contextWindow: () => contextWindow ?? entry()?.model.context_window,
      price: priceFor,
      cost: (usage, { now, longCache }, extras) => {
        const rates = priceFor({ now, longCache, inputTokens: usage.inputTokens })
        const fees =
          feeFor("requests_kcount") + (extras?.searches ? extras.searches * feeFor("web_searches_kcount") : 0)
        return addCost(costOf(rates, usage), addCost(fees, extras?.usage ? costOf(rates, extras.usage) : 0))
      }
    }
  })
