import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { InvalidConfig } from "../../domain/Errors.js"
import { isJsonArray, type Json } from "../../domain/Json.js"
import { countSetting, invalidSetting } from "../../domain/Settings.js"
import { renewingOnce } from "../../providers/oauth/renewal.js"
import { baseUrlOf, type Credentials, credentialsOf, urlOf } from "../../providers/wire/Endpoint.js"
import { malformed, refused } from "../../providers/wire/Failure.js"
import { jsonIn, objectAt } from "../../providers/wire/Fields.js"
import * as NodeTransport from "../../providers/wire/NodeTransport.js"
import { type Preset, presets } from "../../providers/wire/Presets.js"
import { retryPolicyOf, retrying } from "../../providers/wire/Retry.js"
import { Transport } from "../../providers/wire/Transport.js"
import type { EmbedderService, Options } from "../Embedder.js"
import { post } from "./post.js"
import { gemini, openAi } from "./wires.js"

const providers = ["openai", "gemini", "openrouter", "ollama", "llamacpp", "vllm", "lmstudio", "compatible"] as const

const isVector = (value: Json | undefined): value is ReadonlyArray<number> =>
  isJsonArray(value) && value.every((item) => typeof item === "number")

export const make = (model: string, options: Options): Effect.Effect<EmbedderService, InvalidConfig> =>
  Effect.gen(function* () {
    const [, prefix, id = ""] = /^([^/]*)\/(\S.*)$/.exec(String(model).trim().toWellFormed()) ?? []
    const provider = providers.find((name) => name === prefix?.toLowerCase())
    if (provider === undefined) {
      return yield* invalidSetting("model", `must be PROVIDER/ID, where PROVIDER is one of ${providers.join(", ")}`)
    }
    const { dimensions, batchSize, maxLength, prefixes = {} } = options
    if (dimensions !== undefined) yield* countSetting("dimensions", dimensions)
    const preset: Preset = presets[provider]
    const wire = (provider === "gemini" ? gemini : openAi)(id, dimensions)
    const base = yield* baseUrlOf(provider, options.baseUrl ?? preset.baseUrl)
    const url = urlOf(base, wire.path)
    const retryPolicy = yield* retryPolicyOf(options)
    const credentials = yield* credentialsOf({ provider, preset }, wire, url, options)
    const given = yield* Effect.serviceOption(Transport)
    const transport = Option.isSome(given) ? given.value : yield* NodeTransport.make(url)

    const attempt = (texts: ReadonlyArray<string>, purpose: "fact" | "query", { headers, secrets }: Credentials) =>
      Effect.gen(function* () {
        const party = { provider, id, origin: base.origin, secrets }
        const wellFormed = texts.map((text) => `${prefixes[purpose] ?? ""}${text}`.toWellFormed())
        const request = { url, headers, body: Buffer.from(JSON.stringify(wire.request(wellFormed, purpose))) }
        const body = yield* post(transport, party, request, retryPolicy.stallMillis)
        const json = jsonIn(body)
        if (json === undefined) return yield* malformed(party, "json", "sent a body that is not JSON", body)
        if (objectAt(json).error) return yield* refused(party, { status: undefined, headers: {}, body, now: 0 })
        const vectors = wire.vectors(objectAt(json))
        if (vectors.length !== texts.length || !vectors.every(isVector)) {
          return yield* malformed(party, "shape", "did not send one list of numbers for each text", body)
        }
        return dimensions === undefined || vectors.every(({ length }) => length === dimensions)
          ? vectors
          : yield* malformed(party, "shape", `did not send vectors of the ${dimensions} dimensions asked for`)
      })

    return {
      id: `${provider}/${id}${dimensions === undefined ? "" : `@${dimensions}`}${prefixes.fact ? ` ${JSON.stringify(prefixes.fact)}` : ""}`,
      batchSize,
      maxLength,
      embed: (texts, purpose) =>
        retrying(
          renewingOnce(credentials, (given) => Effect.either(attempt(texts, purpose, given))),
          () => Effect.void,
          retryPolicy
        )
    }
  })
