import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { keepDigits } from "../../domain/Digits.js"
import { InvalidConfig, type ToolFailure } from "../../domain/Errors.js"
import { isJsonObject, type JsonObject, parseJson } from "../../domain/Json.js"
import { invalidSetting } from "../../domain/Settings.js"
import { baseUrlOf, urlOf } from "../../providers/wire/Endpoint.js"
import { makeDispatcher, orHttpProxy, proxyFor } from "../../providers/wire/Proxy.js"
import { bodyOf, refuse, send } from "./exchange.js"
import type { Vendor } from "./vendors.js"

interface Address {
  readonly apiKey?: Redacted.Redacted | undefined
  readonly baseUrl?: string | undefined
}

/** A vendor's API, with its key. */
export interface Service {
  /** Gives the reply, or an empty object for one that is no JSON object. */
  readonly ask: (
    path: string,
    request: ReturnType<Vendor["request"]>,
    maxBytes: number
  ) => Effect.Effect<JsonObject, ToolFailure, Scope.Scope>
  readonly withoutKey: (text: string) => string
}

const statuses: Readonly<Record<number, string>> = {
  401: "The key was not accepted.",
  403: "The key was not accepted.",
  429: "There were too many requests: try again later."
}

const keyOf = ({ title, hosted }: Vendor, { apiKey, baseUrl }: Address): Effect.Effect<string, InvalidConfig> =>
  Effect.gen(function* () {
    const field = (apiKey ? undefined : hosted?.keyVariable) ?? "apiKey"
    const given = apiKey ?? (hosted && (yield* Effect.orElseSucceed(Config.redacted(field), () => undefined)))
    if (given !== undefined && !Redacted.isRedacted(given)) return yield* invalidSetting(field, "must be Redacted")
    const key = given ? Redacted.value(given).trim() : ""
    if (/[^\x21-\x7e]/.test(key)) return yield* invalidSetting(field, "must be printable ASCII with no spaces")
    if (key !== "" || baseUrl !== undefined) return key
    const message = `${title} needs an API key, and ${field} is not set.`
    return yield* new InvalidConfig({ reason: "missing", field, message, remedy: `Set ${field}.` })
  })

/** A tool runs under its turn's `Config`, which may hold a tenant's keys alone, so the proxy is the process's. */
const dispatcherFor = (url: URL) =>
  proxyFor(url, orHttpProxy).pipe(
    Effect.withConfigProvider(ConfigProvider.fromEnv()),
    Effect.flatMap(makeDispatcher),
    Effect.mapError(({ message }) => refuse(message))
  )

export const serviceOf = (vendor: Vendor, options: Address): Effect.Effect<Service, InvalidConfig> =>
  Effect.gen(function* () {
    const { title } = vendor
    const baseUrl = options.baseUrl ?? vendor.hosted?.baseUrl
    if (baseUrl === undefined) {
      const remedy = "Give the address of your instance as baseUrl."
      return yield* new InvalidConfig({
        reason: "missing",
        field: "baseUrl",
        message: `${title} needs a base URL.`,
        remedy
      })
    }
    const base = yield* baseUrlOf(title, baseUrl)
    const key = yield* keyOf(vendor, options)

    const ask: Service["ask"] = (path, { query = {}, body }, maxBytes) =>
      Effect.gen(function* () {
        const url = urlOf(base, path)
        for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value)
        const headers = {
          accept: "application/json",
          ...(body && { "content-type": "application/json" }),
          ...(key && (vendor.keyHeader ? { [vendor.keyHeader]: key } : { authorization: `Bearer ${key}` }))
        }
        const response = yield* send(title, url, { headers, body: body && JSON.stringify(body) }, () =>
          dispatcherFor(url)
        )
        // The body of an error is never quoted, since it may repeat a part of the key.
        if (!response.ok) {
          const meaning = vendor.statuses?.[response.status] ?? statuses[response.status] ?? ""
          return yield* refuse(`${title} answered with status ${response.status}. ${meaning}`.trimEnd())
        }
        const text = new TextDecoder().decode(yield* bodyOf(title, response, maxBytes))
        const reply = Either.getOrUndefined(parseJson(keepDigits(text)))
        return isJsonObject(reply) ? reply : {}
      })
    return { ask, withoutKey: (text) => (key ? text.replaceAll(key, "<redacted>") : text) }
  })
