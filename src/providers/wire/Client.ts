import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Random from "effect/Random"
import type { InvalidConfig, ProviderError } from "../../domain/Errors.js"
import type { ModelReply } from "../../domain/Model.js"
import { countSetting, durationSetting, invalidSetting, maxTimerMillis } from "../../domain/Settings.js"
import { type Emit, Provider, type ProviderService } from "../../services/Provider.js"
import type { Outcome } from "./Decoder.js"
import { baseUrlOf, credentialsOf, urlOf } from "./Endpoint.js"
import { exchange } from "./Exchange.js"
import * as NodeTransport from "./NodeTransport.js"
import type { WireOptions } from "./Options.js"
import { presets } from "./Presets.js"
import { Transport } from "./Transport.js"
import type { Encoded, Target, Wire } from "./Wire.js"

const firstRetryMillis = 500

const retrying = <E>(
  attempt: Effect.Effect<Outcome, E>,
  emit: Emit<E>,
  retries: number,
  maxDelayMs: number,
  made = 0
): Effect.Effect<ModelReply, ProviderError | E> =>
  Effect.flatMap(attempt, (outcome) => {
    if (Either.isRight(outcome)) return Effect.succeed(outcome.right)
    const error = outcome.left
    const asked = ("retryAfterMs" in error ? error.retryAfterMs : undefined) ?? 0
    if (!error.retryable || made >= retries || asked > maxDelayMs) return Effect.fail(error)
    return Effect.gen(function* () {
      const backoff = Math.min(firstRetryMillis * 2 ** made, maxDelayMs)
      const delayMs = Math.max(asked, Math.ceil(backoff * (yield* Random.nextRange(0.5, 1))))
      yield* emit([{ _tag: "Restart", error, delayMs }])
      yield* Effect.sleep(delayMs)
      return yield* retrying(attempt, emit, retries, maxDelayMs, made + 1)
    })
  })

const restored = (reply: ModelReply, { restore }: Encoded): ModelReply =>
  restore
    ? {
        ...reply,
        content: reply.content.map((part) => (part.type === "text" ? { ...part, text: restore(part.text) } : part))
      }
    : reply

const make = (
  vendor: keyof typeof presets,
  wireFor: (target: Target) => Wire,
  id: string,
  options: WireOptions
): Effect.Effect<ProviderService, InvalidConfig> =>
  Effect.gen(function* () {
    const { provider = vendor } = options
    const preset: Target["preset"] = options.preset ?? presets[vendor]
    if (preset.wire !== presets[vendor].wire) {
      return yield* invalidSetting("preset", `is for the ${preset.wire} wire, not ${presets[vendor].wire}`)
    }
    if (!/^\S(.*\S)?$/.test(id) || !id.isWellFormed()) return yield* invalidSetting("model", "must have an id")
    const retries = yield* countSetting("retries", options.retries ?? 3, 0)
    const maxDelayMs = yield* durationSetting("maxRetryDelay", options.maxRetryDelay ?? 60_000)
    const stallMillis = yield* durationSetting("stallTimeout", options.stallTimeout ?? 120_000)
    const progressMillis = yield* durationSetting(
      "progressTimeout",
      options.progressTimeout ?? Math.min(5 * stallMillis, maxTimerMillis)
    )
    if (options.contextWindow !== undefined) yield* countSetting("contextWindow", options.contextWindow)
    const base = yield* baseUrlOf(provider, options.baseUrl ?? preset.baseUrl)
    // A preset with no address of its own stands for any vendor, so its host tells one from another.
    const signer = preset.baseUrl === undefined ? `${provider}@${base.hostname}` : provider
    const target = { provider, id, preset, signer }
    const wire = wireFor(target)
    const url = urlOf(base, wire.path)
    const credentials = yield* credentialsOf(target, wire, url, options)
    const given = yield* Effect.serviceOption(Transport)
    const transport = Option.isSome(given) ? given.value : yield* NodeTransport.make(url)

    const ask = <E>(encoded: Encoded, emit: Emit<E>): Effect.Effect<Outcome, E> =>
      Effect.matchEffect(credentials, {
        onFailure: (error) => Effect.succeed(Either.left(error)),
        onSuccess: ({ headers, secrets }) =>
          exchange(
            {
              transport,
              request: { url, headers, body: encoded.body },
              party: { provider, id, origin: base.origin, secrets },
              reader: (draft) => wire.reader(draft, encoded),
              signer,
              stallMillis,
              progressMillis
            },
            emit
          )
      })

    return {
      model: {
        provider,
        id,
        nativeOutput: preset.nativeOutput,
        contextWindow: options.contextWindow,
        price: options.price
      },
      respond: (request, emit) =>
        Effect.suspend(() => wire.encode(request)).pipe(
          Effect.flatMap((encoded) =>
            Effect.map(retrying(ask(encoded, emit), emit, retries, maxDelayMs), (reply) => restored(reply, encoded))
          )
        )
    }
  })

/** A `Provider` that speaks a wire, to `vendor` unless the options give another preset. */
export const wireLayer = (
  vendor: keyof typeof presets,
  wireFor: (target: Target) => Wire,
  id: string,
  options: WireOptions
): Layer.Layer<Provider, InvalidConfig> => Layer.effect(Provider, make(vendor, wireFor, id, options))
