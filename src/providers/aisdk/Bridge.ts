import * as Cause from "effect/Cause"
import * as Chunk from "effect/Chunk"
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Stream from "effect/Stream"
import { hasHugeNumber } from "../../domain/Digits.js"
import { decode, encode, type InvalidConfig, isProviderError, type ProviderError } from "../../domain/Errors.js"
import { redactedMessage } from "../../domain/errors/codec.js"
import { type Json, type JsonObject, toJson } from "../../domain/Json.js"
import type { Finish, ModelInfo, ModelReply, ModelRequest } from "../../domain/Model.js"
import { addUsage, costOf, noUsage, type Usage } from "../../domain/Usage.js"
import { metered, type Watch } from "../../services/Meter.js"
import type { Emit, ProviderService } from "../../services/Provider.js"
import { listingOf } from "../wire/Catalogue.js"
import { maxReplySize, type Outcome } from "../wire/Decoder.js"
import { ReplyBuilder, type OpenPart } from "../wire/ReplyBuilder.js"
import { malformed, type Party, refused, unavailable } from "../wire/Failure.js"
import { jsonIn, objectAt } from "../wire/Fields.js"
import type { Options as HttpOptions } from "../wire/Options.js"
import { retryPolicyOf, retrying } from "../wire/Retry.js"

/** What a bridge adds to another library's model. */
export interface BridgeOptions extends Pick<HttpOptions, "retries" | "maxRetryDelay" | "contextWindow" | "price"> {
  /** How long the model may give nothing. A library hides keep-alives, so the default is ten minutes. */
  readonly stallTimeout?: Duration.DurationInput | undefined
  /** The model's keys, which a bridge cannot see. No error quotes these, nor anything in the usual shape of a key. */
  readonly secrets?: ReadonlyArray<Redacted.Redacted> | undefined
}

/** One part of a library's stream. `metadata` is keyed by vendor. */
export type Piece =
  | {
      readonly type: "text" | "reasoning"
      readonly id: string
      readonly delta: string
      readonly ends: boolean
      readonly metadata: unknown
    }
  | { readonly type: "call-start" }
  | { readonly type: "call-delta"; readonly size: number }
  | {
      readonly type: "call"
      readonly id: string
      readonly name: string
      readonly input: string
      readonly metadata: unknown
    }
  | { readonly type: "model"; readonly id: string }
  | { readonly type: "notice"; readonly message: string }
  /** Without a `reason`, the library ended its stream though the server never said that it was done. */
  | { readonly type: "finish"; readonly reason: string | undefined; readonly usage: Usage }
  | { readonly type: "error"; readonly error: unknown }

export interface Bridged {
  readonly model: ModelInfo
  readonly signer: string
  readonly stream: (request: ModelRequest) => Stream.Stream<Piece, unknown>
  /** The one translation of the library's failures. */
  readonly toError: (party: Party, failure: unknown, now: number) => ProviderError
}

export const jsonOf = (value: unknown): Json => Either.getOrNull(toJson(value))

/** What a server sent inside a stream in place of the reply. */
export const streamError = (party: Party, error: unknown): ProviderError =>
  refused(party, { status: undefined, headers: {}, body: JSON.stringify({ error: jsonOf(error) }), now: 0 })

/** A signature may come with a part's start, with any delta or with its end. */
const merged = (data: JsonObject | undefined, metadata: unknown): JsonObject | undefined =>
  Object.entries(objectAt(jsonOf(metadata))).reduce(
    (all, [vendor, fields]) => ({ ...all, [vendor]: { ...objectAt(all?.[vendor]), ...objectAt(fields) } }),
    data
  )

const finishes: Readonly<Record<string, Finish>> = { "tool-calls": "calls" }

const attempt = <E>(
  bridged: Bridged,
  party: Party,
  request: ModelRequest,
  stall: number,
  emit: Emit<E>,
  watch: Watch
) =>
  Effect.gen(function* () {
    const builder = new ReplyBuilder()
    watch(builder)
    const open = new Map<string, OpenPart>()
    const notices: Array<string> = []
    let unfinishedCalls = 0

    const take = (piece: Piece, now: number): ProviderError | undefined => {
      switch (piece.type) {
        case "text":
        case "reasoning": {
          const key = `${piece.type} ${piece.id}`
          const part = open.get(key) ?? builder.open(piece.type)
          if (piece.ends) open.delete(key)
          else open.set(key, part)
          builder.append(part, piece.delta)
          // Reasoning is always marked as this vendor's, so that it goes back to this one alone.
          part.data = merged(part.data ?? (piece.type === "reasoning" ? {} : undefined), piece.metadata)
          return
        }
        case "call": {
          const data = merged(undefined, piece.metadata)
          const { id, name, input } = piece
          // A library may have parsed the arguments and written them again, and does not say whether it has.
          const rounded = hasHugeNumber(jsonIn(input))
          builder.append(Object.assign(builder.open("call"), { id, name, data, rounded }), input)
          unfinishedCalls--
          return
        }
        case "call-start":
          unfinishedCalls++
          return
        case "call-delta":
          builder.size += piece.size
          return
        case "model":
          builder.model = piece.id
          return
        case "notice":
          notices.push(piece.message)
          return
        case "error":
          return bridged.toError(party, piece.error, now)
        case "finish":
          if (piece.reason === "content-filter") {
            return streamError(party, { code: "content_filter", message: "A content filter stopped the reply." })
          }
          if (piece.reason === "error") return unavailable(party, "server", "ended its reply with an error")
          builder.finish = piece.reason && (finishes[piece.reason] ?? piece.reason)
          if (piece.usage.inputTokens + piece.usage.outputTokens > 0) builder.usage = piece.usage
      }
    }

    // A library may throw where it promised to fail, and that is not a bug of ours.
    const pull = yield* Stream.suspend(() => bridged.stream(request)).pipe(
      Stream.catchAllCause((cause) => Stream.succeed<Piece>({ type: "error", error: Cause.squash(cause) })),
      Stream.toPull
    )
    while (true) {
      const next = yield* Effect.timeoutOption(Effect.option(pull), stall)
      if (Option.isNone(next)) return Either.left(unavailable(party, "stalled", `sent nothing for ${stall} ms`))
      if (Option.isNone(next.value)) break
      const now = yield* Clock.currentTimeMillis
      let failure: ProviderError | undefined
      for (const piece of Chunk.toReadonlyArray(next.value.value)) failure ??= take(piece, now)
      const deltas = [...notices.splice(0).map((message) => ({ _tag: "Notice", message }) as const), ...builder.take()]
      if (deltas.length > 0) yield* emit(deltas)
      if (builder.size > maxReplySize) failure ??= malformed(party, "too-large", `sent over ${maxReplySize} characters`)
      if (failure) return Either.left(failure)
    }
    if (builder.finish === undefined || (unfinishedCalls > 0 && builder.finish !== "length")) {
      return Either.left(unavailable(party, "truncated", "ended its stream before the reply was whole"))
    }
    return Either.right(builder.reply(builder.finish, bridged.signer))
  }).pipe(Effect.scoped)

/** A copy through the JSON form, because a library's own error may hold the request and its headers. */
const withoutKeys = (error: ProviderError): ProviderError => {
  const body = "body" in error && error.body !== undefined ? redactedMessage(error.body) : undefined
  const copy = decode({ ...encode(error), message: redactedMessage(error.message), ...(body && { body }) })
  return isProviderError(copy) ? copy : error
}

/** A `Provider` over another library's stream, with our retries, stall timeout and strictness about the ending. */
export const bridge = (
  library: string,
  bridged: Bridged,
  options: BridgeOptions
): Effect.Effect<ProviderService, InvalidConfig> =>
  Effect.gen(function* () {
    const { id, provider } = bridged.model
    const retryPolicy = yield* retryPolicyOf({ ...options, stallTimeout: options.stallTimeout ?? "10 minutes" })
    const listing = yield* listingOf(id, { providerId: provider }, options)
    const secrets = (options.secrets ?? []).map((secret) => Redacted.value(secret).trim()).filter(Boolean)
    const party = { provider, id, origin: library, secrets }
    const model = { ...bridged.model, contextWindow: listing.contextWindow(), price: listing.price() }
    const priced = (reply: ModelReply, now: number): ModelReply => {
      const usage = reply.usage && addUsage(noUsage, reply.usage)
      return { ...reply, cost: usage ? costOf(listing.price({ now, inputTokens: usage.inputTokens }), usage) : null }
    }
    return {
      model,
      respond: <E>(request: ModelRequest, emit: Emit<E>) => {
        // Which name an adapter takes its options under is its own affair.
        const sending = () => ({ request, options: Object.values(request.providerOptions ?? {}), model })
        const once = metered(sending, (watch): Effect.Effect<Outcome, E> =>
          Effect.zipWith(
            attempt(bridged, party, request, retryPolicy.stallMillis, emit, watch),
            Clock.currentTimeMillis,
            (outcome: Outcome, now) =>
              Either.mapBoth(outcome, { onLeft: withoutKeys, onRight: (reply) => priced(reply, now) })
          )
        )
        return retrying(once, emit, retryPolicy)
      }
    }
  })
