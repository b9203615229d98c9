import { isJsonObject, type JsonObject } from "../../domain/Json.js"
import { countAt, objectAt } from "./Fields.js"

const ticksPerDollar = 1e10

/** What a server on one of OpenAI's wires says that it has billed, in dollars. */
export const billedIn = (usage: JsonObject): number | undefined => {
  const { cost } = usage
  // Perplexity's includes its fee for each search.
  if (isJsonObject(cost)) return typeof cost.total_cost === "number" ? countAt(cost.total_cost) : undefined
  // With a key of the user's own, OpenRouter bills only its fee, and the vendor bills the rest.
  const upstream = usage.is_byok ? countAt(objectAt(usage.cost_details).upstream_inference_cost) : 0
  if (typeof cost === "number") return countAt(cost) + upstream
  // xAI's models say 0 where Azure serves them.
  return countAt(usage.cost_in_usd_ticks) / ticksPerDollar || undefined
}
