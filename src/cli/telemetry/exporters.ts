import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as Headers from "@effect/platform/Headers"
import * as HttpClient from "@effect/platform/HttpClient"
import * as HttpClientError from "@effect/platform/HttpClientError"
import * as HttpMiddleware from "@effect/platform/HttpMiddleware"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Otlp from "./otlp.js"
import type { Destination, Settings } from "./settings.js"

/** The exporter itself would wait for ever, and drop what it cannot send in silence. */
const clientFor = (signal: string, { timeout, url }: Destination) =>
  Effect.map(HttpClient.HttpClient, (client) => {
    let failing = false
    const report = (trouble: string | undefined) => {
      const isNews = trouble !== undefined && !failing
      failing = trouble !== undefined
      return isNews
        ? Effect.logWarning(`${signal} are not being exported: ${new URL(url).host} ${trouble}.`)
        : Effect.void
    }
    return HttpClient.transform(client, (response, request) =>
      response.pipe(
        Effect.tap(({ arrayBuffer }) => arrayBuffer),
        Effect.timeoutFail({
          duration: timeout,
          onTimeout: () => new HttpClientError.RequestError({ request, reason: "Transport" })
        }),
        Effect.tapBoth({
          onSuccess: ({ status }) => report(status < 300 ? undefined : `answered ${status}`),
          onFailure: () => report("did not answer")
        })
      )
    )
  }).pipe(
    Layer.effect(HttpClient.HttpClient),
    Layer.provide(FetchHttpClient.layer),
    // A redirect would take the headers to another host.
    Layer.provide(Layer.succeed(FetchHttpClient.RequestInit, { redirect: "manual" }))
  )

const exporter = (
  signal: string,
  make: typeof Otlp.metrics,
  destination: Destination | undefined,
  resource: Settings["resource"]
): Layer.Layer<never> => {
  if (destination === undefined) return Layer.empty
  const { headers, interval, json, url } = destination
  return make({ url, resource, headers: Redacted.value(headers), exportInterval: interval }).pipe(
    Layer.provide([clientFor(signal, destination), json ? Otlp.json : Otlp.protobuf])
  )
}

/** A request's span lists its headers, and a proxy may put a credential in any of them. */
const unlistedHeaders = /^(?!(content-type|content-length|host|user-agent|last-event-id)$)/

export const layer = ({ metrics, resource, traces }: Settings): Layer.Layer<never> =>
  Layer.mergeAll(
    exporter("Traces", Otlp.traces, traces, resource),
    exporter("Metrics", Otlp.metrics, metrics, resource),
    Layer.locallyScoped(Headers.currentRedactedNames, [unlistedHeaders]),
    Layer.locallyScoped(HttpMiddleware.currentTracerDisabledWhen, ({ url }) => /^\/v1\/(health|ready)\b/.test(url))
  )
