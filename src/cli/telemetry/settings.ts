import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import { randomUUID } from "node:crypto"
import { validateHeaderName, validateHeaderValue } from "node:http"
import type { InvalidConfig } from "../../domain/Errors.js"
import { invalidSetting, maxTimerMillis } from "../../domain/Settings.js"
import { version } from "../../domain/Version.js"

// OpenTelemetry's standard variables. No message quotes a value, which may be a credential.

/** Where and how one signal is sent. Times are in milliseconds. */
export interface Destination {
  readonly url: string
  readonly headers: Redacted.Redacted<Record<string, string>>
  readonly json: boolean
  readonly timeout: number
  readonly interval: number
}

export interface Settings {
  readonly traces: Destination | undefined
  readonly metrics: Destination | undefined
  readonly resource: {
    readonly serviceName: string
    readonly serviceVersion: string
    readonly attributes: Record<string, string>
  }
}

interface Variable {
  readonly name: string
  readonly text: string
}

/** The first of these variables that is set and not blank. */
const first = (...names: ReadonlyArray<string>): Effect.Effect<Variable | undefined> =>
  Effect.forEach(names, (name) =>
    Effect.match(Config.string(name), { onFailure: () => [], onSuccess: (text) => [{ name, text: text.trim() }] })
  ).pipe(Effect.map((found) => found.flat().find(({ text }) => text !== "")))

const choice = (variable: Variable | undefined, choices: ReadonlyArray<string>) => {
  const chosen = variable?.text.toLowerCase()
  return variable === undefined || choices.some((each) => each === chosen)
    ? Effect.succeed(chosen)
    : Effect.fail(invalidSetting(variable.name, `must be ${choices.join(" or ")}`))
}

const millis = (variable: Variable | undefined, usual: number) => {
  const value = Number(variable?.text ?? usual)
  return variable === undefined || (Number.isInteger(value) && value > 0 && value <= maxTimerMillis)
    ? Effect.succeed(value)
    : Effect.fail(invalidSetting(variable.name, "must be a whole number of milliseconds, above zero"))
}

const pairs = (variable: Variable | undefined, check: (key: string, value: string) => void = () => {}) =>
  Effect.forEach(variable?.text.split(",").filter((pair) => pair.trim() !== "") ?? [], (pair) => {
    const [, key, encoded = ""] = /^\s*([^=\s]+)\s*=(.*)$/s.exec(pair) ?? []
    const value = Either.getOrUndefined(Either.try(() => decodeURIComponent(encoded.trim())))
    return key !== undefined && value !== undefined && Either.isRight(Either.try(() => check(key, value)))
      ? Effect.succeed([key, value] as const)
      : Effect.fail(
          invalidSetting(variable?.name ?? "", "must be like key=value,key=value, with values percent-encoded")
        )
  }).pipe(Effect.map((entries): Record<string, string> => Object.fromEntries(entries)))

const checkHeader = (name: string, value: string) => {
  validateHeaderName(name)
  validateHeaderValue(name, value)
}

const destination = (signal: "TRACES" | "METRICS", interval: string, usualInterval: number) =>
  Effect.gen(function* () {
    const option = (name: string) => first(`OTEL_EXPORTER_OTLP_${signal}_${name}`, `OTEL_EXPORTER_OTLP_${name}`)
    const endpoint = yield* option("ENDPOINT")
    if (endpoint === undefined) return undefined
    if ((yield* choice(yield* first(`OTEL_${signal}_EXPORTER`), ["otlp", "none"])) === "none") return undefined
    const url = URL.parse(endpoint.text)
    if (url === null || !/^https?:$/.test(url.protocol) || url.username + url.password !== "") {
      return yield* invalidSetting(endpoint.name, "must be an http:// or https:// URL with no password in it")
    }
    if (!endpoint.name.includes(signal)) url.pathname = `${url.pathname.replace(/\/$/, "")}/v1/${signal.toLowerCase()}`
    return {
      url: url.href,
      headers: Redacted.make(yield* pairs(yield* option("HEADERS"), checkHeader)),
      json: (yield* choice(yield* option("PROTOCOL"), ["http/protobuf", "http/json"])) === "http/json",
      timeout: yield* millis(yield* option("TIMEOUT"), 10_000),
      interval: yield* millis(yield* first(interval), usualInterval)
    } satisfies Destination
  })

/** What the environment asks for, or nothing when it names no endpoint. */
export const read: Effect.Effect<Settings | undefined, InvalidConfig> = Effect.gen(function* () {
  if ((yield* first("OTEL_SDK_DISABLED"))?.text.toLowerCase() === "true") return undefined
  const traces = yield* destination("TRACES", "OTEL_BSP_SCHEDULE_DELAY", 5000)
  const metrics = yield* destination("METRICS", "OTEL_METRIC_EXPORT_INTERVAL", 60_000)
  if (traces === undefined && metrics === undefined) return undefined
  const given = yield* pairs(yield* first("OTEL_RESOURCE_ATTRIBUTES"))
  const serviceName = (yield* first("OTEL_SERVICE_NAME"))?.text ?? given["service.name"] ?? "surefoot"
  // Each process counts from zero, so a collector must be able to tell them apart.
  const attributes: Record<string, string> = { "service.instance.id": randomUUID(), ...given }
  // The exporter lists a name that is among the attributes twice, so the two must agree.
  if ("service.name" in given) attributes["service.name"] = serviceName
  return { traces, metrics, resource: { serviceName, serviceVersion: given["service.version"] ?? version, attributes } }
})
