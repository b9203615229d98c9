import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type { InvalidConfig, ProviderError } from "../../domain/Errors.js"
import type { ModelReply, ModelRequest } from "../../domain/Model.js"
import { durationSetting, invalidSetting, maxTimerMillis } from "../../domain/Settings.js"
import { estimateTokens } from "../../domain/Tokens.js"
import { addUsage, costOf, noUsage } from "../../domain/Usage.js"
import { metered, type Watch } from "../../services/Meter.js"
import { type Emit, Provider, type ProviderService } from "../../services/Provider.js"
import { listingOf } from "./Catalogue.js"
import type { Outcome } from "./Decoder.js"
import { baseUrlOf, credentialsOf, urlOf } from "./Endpoint.js"
import { exchange } from "./Exchange.js"
import * as NodeTransport from "./NodeTransport.js"
import { isLoopback } from "./Proxy.js"
import type { WireOptions } from "./Options.js"
import { presets } from "./Presets.js"
import { retryPolicyOf, retrying } from "./Retry.js"
import { checkSunset, pinned } from "./Sunsets.js"
import { Transport } from "./Transport.js"
import type { Encoded, Target, Wire } from "./Wire.js"

const restored = (content: ModelReply["content"], { restore }: Encoded): ModelReply["content"] =>
  restore ? content.map((part) => (part.type === "text" ? { ...part, text: restore(part.text) } : part)) : content

const make = (
  vendor: keyof typeof presets,
  wireFor: (target: Target) => Wire,
  asked: string,
  options: WireOptions
): Effect.Effect<ProviderService, InvalidConfig> =>
  Effect.gen(function* () {
    const { provider = vendor } = options
    const preset: Target["preset"] = options.preset ?? presets[vendor]
    if (preset.wire !== presets[vendor].wire) {
      return yield* invalidSetting("preset", `is for the ${preset.wire} wire, not ${presets[vendor].wire}`)
    }
    const base = yield* baseUrlOf(provider, options.baseUrl ?? preset.baseUrl)
    const { id, sunset } = yield* pinned(
      provider,
      asked,
      options.pins,
      preset.baseUrl?.startsWith(`${base.origin}/`) === true
    )
    if (!/^\S(.*\S)?$/.test(id) || !id.isWellFormed()) return yield* invalidSetting("model", "must have an id")
    const retryPolicy = yield* retryPolicyOf(options)
    const { stallMillis } = retryPolicy
    const progressTimeout = options.progressTimeout ?? Math.min(5 * stallMillis, maxTimerMillis)
    const progressMillis = yield* durationSetting("progressTimeout", progressTimeout)
    const byUrl = isLoopback(base) ? undefined : { providerApiUrl: base.origin + base.pathname }
    const listing = yield* listingOf(id, preset.catalogue ? { providerId: preset.catalogue } : byUrl, options)
    // A preset with no address of its own stands for any vendor, so its host tells one from another.
    const signer = preset.baseUrl === undefined ? `${provider}@${base.hostname}` : provider
    const target = { provider, id, preset, signer }
    const wire = wireFor(target)
    const url = urlOf(base, wire.path)
    const credentials = yield* credentialsOf(target, wire, url, options)
    const given = yield* Effect.serviceOption(Transport)
    const transport = Option.isSome(given) ? given.value : yield* NodeTransport.make(url)

    const ask = <E>(encoded: Encoded, emit: Emit<E>, watch: Watch): Effect.Effect<Outcome, E> =>
      Effect.matchEffect(credentials, {
        onFailure: (error) => Effect.succeed(Either.left(error)),
        onSuccess: ({ headers, secrets }) =>
          exchange(
            {
              transport,
              request: { url, headers, body: encoded.body },
              party: { provider, id, origin: base.origin, secrets },
              reader: (builder) => wire.reader(builder, encoded),
              signer,
              watch,
              stallMillis,
              progressMillis
            },
            emit
          )
      })

    const complete = (reply: ModelReply, encoded: Encoded, now: number): ModelReply => {
      const { content, finish, model, usage: counted, cost: charged } = reply
      const usage = addUsage(noUsage, counted ?? {})
      const priceContext = { now, inputTokens: usage.inputTokens, longCache: encoded.longCache }
      const billed = options.price ? undefined : charged
      // A reply whose usage never came has an unknown cost, not none.
      const cost = billed ?? (counted ? costOf(listing.price(priceContext), usage) : null)
      return {
        content: restored(content, encoded),
        finish,
        cost,
        ...(model !== undefined && { model }),
        ...(counted && { usage: counted })
      }
    }

    const attempt = <E>(request: ModelRequest, encoded: Encoded, emit: Emit<E>): Effect.Effect<Outcome, E> =>
      Effect.clockWith((clock) => {
        const sending = () => {
          const now = clock.unsafeCurrentTimeMillis()
          const price = listing.price({ now, inputTokens: estimateTokens(request), longCache: encoded.longCache })
          const model = { price, contextWindow: listing.contextWindow() }
          return { request, options: [request.providerOptions?.[provider]], model }
        }
        const priced = Either.map((reply: ModelReply) => complete(reply, encoded, clock.unsafeCurrentTimeMillis()))
        return metered(sending, (watch) => Effect.map(ask(encoded, emit, watch), priced))
      })

    const answer = <E>(request: ModelRequest, emit: Emit<E>): Effect.Effect<ModelReply, ProviderError | E> =>
      Effect.flatMap(
        Effect.suspend(() => wire.encode(request)),
        (encoded) => retrying(attempt(request, encoded, emit), emit, retryPolicy)
      )

    const nativeOutput = options.nativeOutput ?? preset.nativeOutput ?? wire.nativeOutput
    if (![undefined, "always", "without-tools", "never"].includes(nativeOutput)) {
      return yield* invalidSetting("nativeOutput", 'must be "always", "without-tools" or "never"')
    }
    return {
      model: {
        provider,
        id,
        sunset,
        nativeOutput: nativeOutput === "never" ? undefined : nativeOutput,
        get contextWindow() {
          return listing.contextWindow()
        },
        get price() {
          return listing.price()
        }
      },
      respond: (request, emit) =>
        sunset === undefined
          ? answer(request, emit)
          : Effect.zipRight(checkSunset(`${provider}/${id}`, sunset, request.step, emit), answer(request, emit))
    }
  })

/** A `Provider` that speaks a wire, to `vendor` unless the options give another preset. */
export const wireLayer = (
  vendor: keyof typeof presets,
  wireFor: (target: Target) => Wire,
  id: string,
  options: WireOptions
): Layer.Layer<Provider, InvalidConfig> => Layer.effect(Provider, make(vendor, wireFor, id, options))
