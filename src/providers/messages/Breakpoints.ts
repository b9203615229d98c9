import * as Either from "effect/Either"
import type { RequestRejected } from "../../domain/Errors.js"
import { isJsonArray, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import type { ModelRequest } from "../../domain/Model.js"
import { bytes, rejected } from "../wire/Body.js"

/** What `providerOptions.anthropic.cache` takes. `false` turns prompt caching off. */
export type CacheOptions =
  | false
  | {
      readonly ttl?: "5m" | "1h"
      /** Up to four places to cache up to: the tools, the instructions, or a message by index (from the end if negative). */
      readonly breakpoints?: ReadonlyArray<"tools" | "system" | number>
    }

export interface Breakpoints {
  readonly ttl: "5m" | "1h" | undefined
  readonly places: ReadonlyArray<Json>
}

const maxBreakpoints = 4

/** Three breakpoints: the fixed prefix, the end of the previous request (read), and the end of this one (written). */
const automatic = ({ instructions, messages }: ModelRequest): ReadonlyArray<Json> => [
  instructions.trim() === "" ? "tools" : "system",
  messages.findLastIndex(({ role }) => role === "assistant") - 1,
  messages.length - 1
]

/** A route's own options, apart from `cache`. That may also be given once for every route, under `anthropic`. */
export const cacheOptionsOf = (
  { providerOptions }: ModelRequest,
  provider: string
): { readonly cache: Json | undefined; readonly options: JsonObject } => {
  const { cache = providerOptions?.anthropic?.cache, ...options } = providerOptions?.[provider] ?? {}
  return { cache, options }
}

/** Marks the last of some encoded objects as a breakpoint. */
export const withCacheControl = (encoded: Uint8Array, { ttl }: Breakpoints): Uint8Array =>
  encoded.length === 0
    ? encoded
    : Buffer.concat([encoded.subarray(0, -1), bytes(`,"cache_control":${JSON.stringify({ type: "ephemeral", ttl })}}`)])

export const breakpointsOf = (request: ModelRequest, cache: Json = {}): Either.Either<Breakpoints, RequestRejected> => {
  const { instructions, messages, forbiddenTools: tools = request.tools } = request
  const refuse = (why: string) => rejected("invalid", `providerOptions cache ${why}.`)
  const problemAt = (place: Json): string | undefined => {
    if (place === "tools") return tools.length > 0 ? undefined : "is misplaced: there are no tools"
    if (place === "system") return instructions.trim() ? undefined : "is misplaced: there are no instructions"
    const message = typeof place === "number" ? messages[place] : undefined
    if (message === undefined) return `is out of range: there are ${messages.length} messages`
    const last = message.content.findLast((part) => part.type !== "text" || part.text.trim() !== "")
    return last?.type === "reasoning" ? "is misplaced: thinking cannot be a breakpoint" : undefined
  }

  if (cache === false) return Either.right({ ttl: undefined, places: [] })
  if (!isJsonObject(cache)) return refuse("must be false or an object")
  const { ttl, breakpoints } = cache
  if (ttl !== undefined && ttl !== "5m" && ttl !== "1h") return refuse('ttl must be "5m" or "1h"')
  if (breakpoints === undefined)
    return Either.right({ ttl, places: automatic(request).filter((place) => !problemAt(place)) })
  if (!isJsonArray(breakpoints) || breakpoints.length > maxBreakpoints)
    return refuse(`takes a list of at most ${maxBreakpoints} breakpoints`)
  const places = breakpoints.map((place) => (typeof place === "number" && place < 0 ? messages.length + place : place))
  for (const [index, place] of places.entries()) {
    const problem = places.indexOf(place) < index ? "is doubled" : problemAt(place)
    if (problem) return refuse(`breakpoint ${JSON.stringify(breakpoints[index])} ${problem}`)
  }
  return Either.right({ ttl, places })
}
