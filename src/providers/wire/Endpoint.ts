import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import { InvalidConfig, type ProviderError, ProviderUnauthorized } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"
import { renewals } from "../oauth/renewal.js"
import { isAccessToken } from "./Bearer.js"
import type { Options } from "./Options.js"
import type { Target, Wire } from "./Wire.js"

/** The headers of one request, and the parts of them that no error may quote. */
export interface Credentials {
  readonly headers: Readonly<Record<string, string>>
  readonly secrets: ReadonlyArray<string>
  /** What to try if the server no longer takes these. */
  readonly renewed?: Effect.Effect<Credentials, ProviderError> | undefined
}

export const baseUrlOf = (provider: string, given: string | undefined): Effect.Effect<URL, InvalidConfig> => {
  if (given === undefined) {
    const remedy = "Give baseUrl (--base-url) with its version, as in http://127.0.0.1:8080/v1."
    return new InvalidConfig({ reason: "missing", field: "baseUrl", message: `${provider} needs a base URL.`, remedy })
  }
  const url = URL.canParse(given) ? new URL(given) : undefined
  if (url === undefined || !/^https?:$/.test(url.protocol)) {
    return invalidSetting("baseUrl", "must be an http or https URL, as in http://127.0.0.1:8080/v1")
  }
  if (url.username || url.password) return invalidSetting("baseUrl", "cannot hold a password: use apiKey or headers")
  return Effect.succeed(url)
}

/** Keeps the base URL's query, where Azure wants its `api-version`. */
export const urlOf = (base: URL, path: string): URL => {
  const url = new URL(base.origin + base.pathname.replace(/\/+$/, "") + path)
  for (const [name, value] of base.searchParams) url.searchParams.append(name, value)
  return url
}

const isHeaderName = (name: string): boolean => /^[\w!#$%&'*+.^`|~-]+$/.test(name)
const isFraming = (name: string): boolean =>
  /^(content-length|transfer-encoding|connection|upgrade|expect)$/i.test(name)

/** The value, trimmed of a pasted line break, or `undefined` if a header cannot hold it. */
const headerValue = (value: string | Redacted.Redacted): string | undefined => {
  const text: unknown = Redacted.isRedacted(value) ? Redacted.value(value) : value
  return typeof text === "string" && /^[\t\x20-\x7e]*$/.test(text.trim()) ? text.trim() : undefined
}

const unprintable = "must be printable ASCII on one line"

/** Blotting out a value as short as `1` or `true` would garble a message and hide nothing. */
const secretsIn = (value: string): ReadonlyArray<string> =>
  [value, value.replace(/^\S+ +/, "")].filter((secret) => secret.length > 5)

/** The first of these variables that is set, and its value. */
export const firstSet = (names: ReadonlyArray<string>): Effect.Effect<readonly [string, string] | undefined> =>
  Effect.forEach(names, (name) => Effect.option(Config.string(name))).pipe(
    Effect.map((values) =>
      names
        .map((name, index) => [name, Option.getOrElse(values[index] ?? Option.none(), () => "")] as const)
        .find(([, value]) => value.trim() !== "")
    )
  )

/** Checks the key and the headers, and gives what yields them for each request. */
export const credentialsOf = (
  { provider, preset }: Pick<Target, "provider" | "preset">,
  wire: Pick<Wire, "headers" | "keyHeader" | "bearerHeaders">,
  url: URL,
  options: Options
): Effect.Effect<Effect.Effect<Credentials, ProviderError>, InvalidConfig> =>
  Effect.gen(function* () {
    const extra: Record<string, string> = {}
    for (const [name, given] of Object.entries(options.headers ?? {})) {
      if (!isHeaderName(name) || isFraming(name))
        return yield* invalidSetting("headers", "has a name that cannot be sent")
      extra[name.toLowerCase()] = headerValue(given) ?? (yield* invalidSetting(`headers.${name}`, unprintable))
    }
    const secrets = [...Object.values(extra), ...url.searchParams.values()].flatMap(secretsIn)
    const keyHeader = wire.keyHeader ?? "authorization"
    const headersFor = (key: string, isBearer: boolean) =>
      isBearer || !wire.keyHeader ? { ...wire.bearerHeaders, authorization: `Bearer ${key}` } : { [keyHeader]: key }
    const withKey = (key: string, given: string | Redacted.Redacted): Credentials => ({
      headers: {
        "content-type": "application/json",
        accept: "text/event-stream, application/json",
        "user-agent": "surefoot",
        ...wire.headers,
        ...(key !== "" && headersFor(key, options.bearer ?? isAccessToken(key, given))),
        ...extra
      },
      secrets: key.length > 3 ? [key, ...secrets] : secrets
    })

    const { apiKey } = options
    const withToken = (token: Redacted.Redacted): Effect.Effect<Credentials, ProviderError> => {
      const key = headerValue(token)
      const message = `The token for ${provider} ${unprintable}.`
      if (!key) return new ProviderUnauthorized({ reason: "credentials", message })
      const renewal = renewals.get(token)
      return Effect.succeed({ ...withKey(key, token), renewed: renewal && Effect.flatMap(renewal, withToken) })
    }
    if (Effect.isEffect(apiKey)) return Effect.flatMap(apiKey, withToken)
    const { keyVariables = [] } = preset
    const [field, given] = apiKey ? ["apiKey", apiKey] : ((yield* firstSet(keyVariables)) ?? ["apiKey", ""])
    const key = headerValue(given) ?? (yield* invalidSetting(field, unprintable))
    // A gateway at another address may need no key.
    if (
      key === "" &&
      preset.keyRequired &&
      options.baseUrl === undefined &&
      !(keyHeader in extra || extra.authorization)
    ) {
      const name = (apiKey ? undefined : keyVariables[0]) ?? "apiKey"
      const message = `${provider} needs an API key, and ${name} is not set.`
      return yield* new InvalidConfig({ reason: "missing", field: name, message, remedy: `Set ${name}.` })
    }
    return Effect.succeed(withKey(key, given))
  })
