import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { ContextOverflow, type ProviderError } from "../../domain/Errors.js"
import type { JsonObject } from "../../domain/Json.js"
import type { ModelReply, ModelRequest } from "../../domain/Model.js"
import { estimateTokens } from "../../domain/Tokens.js"
import { bytes } from "../wire/Body.js"
import type { Credentials } from "../wire/Endpoint.js"
import { arrayAt, countAt, jsonIn, objectAt, stringAt } from "../wire/Fields.js"
import type { TransportService } from "../wire/Transport.js"
import { sendAndRead } from "../wire/WholeResponse.js"

// Ollama's window is a setting of the server, and it drops the oldest messages of a longer request with no error.

export interface Server {
  readonly id: string
  readonly base: URL
  readonly transport: TransportService
  readonly credentials: Effect.Effect<Credentials, ProviderError>
  readonly stallMillis: number
}

/** The server may be started again with another setting. */
const freshMillis = 60_000

/** A request of fewer tokens fits in any window. */
const smallRequest = 1024

const withTag = (name: string): string => (/:[^/]*$/.test(name) ? name : `${name}:latest`).toLowerCase()

const ask = ({ id, base, transport, credentials, stallMillis }: Server): Effect.Effect<number | undefined> =>
  Effect.gen(function* () {
    const { headers } = yield* credentials
    const call = (name: string, body?: JsonObject) => {
      const url = new URL(`${base.origin}${base.pathname.replace(/(\/v1)?\/*$/, "")}/api/${name}`)
      const request = {
        url,
        headers,
        body: bytes(body ? JSON.stringify(body) : ""),
        ...(!body && { method: "GET" as const })
      }
      return sendAndRead(transport, request, { maxBytes: 2 ** 20, onTooLarge: () => "large", onBroken: () => "broken" })
    }
    // Only a loaded model has a window, and a request with no prompt loads it as the next one would.
    if ((yield* call("generate", { model: id })).status !== 200) return undefined
    const loaded = arrayAt(objectAt(jsonIn((yield* call("ps")).body)).models).map(objectAt)
    return countAt(loaded.find(({ name }) => withTag(stringAt(name)) === withTag(id))?.context_length) || undefined
  }).pipe(
    Effect.timeout(stallMillis),
    // The request itself will say what is wrong with the server.
    Effect.orElseSucceed(() => undefined)
  )

export interface Window {
  readonly find: Effect.Effect<number | undefined>
  /** Fails a request that the server would cut, or has. */
  readonly guard: <E>(
    request: ModelRequest,
    answer: Effect.Effect<ModelReply, E>
  ) => Effect.Effect<ModelReply, E | ContextOverflow>
}

export const windowOf = (server: Server, given: number | undefined): Window => {
  let known: { readonly tokens: number; readonly at: number } | undefined
  const find = Effect.gen(function* () {
    const at = yield* Clock.currentTimeMillis
    if (known === undefined || Math.abs(at - known.at) > freshMillis) {
      const tokens = yield* ask(server)
      if (tokens !== undefined) known = { tokens, at }
    }
    return known?.tokens
  })
  const overflow = (limit: number, requested?: number) =>
    new ContextOverflow({
      limit,
      requested,
      message: `Ollama runs ${server.id} with a window of ${limit} tokens, and would drop what does not fit.`,
      remedy: "Shorten the input, or start Ollama with a larger OLLAMA_CONTEXT_LENGTH."
    })
  return {
    find: Effect.map(find, (tokens) => tokens && Math.min(tokens, given ?? tokens)),
    guard: (request, answer) =>
      Effect.gen(function* () {
        // Our guess is high for prose, and this must refuse only what cannot fit.
        const least = Math.floor(estimateTokens(request) * 0.7)
        const limit = least < smallRequest ? known?.tokens : yield* find
        if (limit !== undefined && least > limit) return yield* overflow(limit, least)
        const reply = yield* answer
        // A last message that is too long alone is cut to the window's size.
        return limit !== undefined && (reply.usage?.inputTokens ?? 0) >= limit ? yield* overflow(limit) : reply
      })
  }
}
