import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as HttpClient from "@effect/platform/HttpClient"
import * as HttpClientRequest from "@effect/platform/HttpClientRequest"
import { Cause, Effect, Layer, Logger, LogLevel, Redacted, Stream, Tracer } from "effect"
import { readdirSync, readFileSync } from "node:fs"

import { join } from "node:path"
import { inspect } from "node:util"
import { Agent, Errors, Hooks, Run, Sandbox, Session } from "surefoot"
import * as Anthropic from "surefoot/providers/Anthropic"
import * as ChatCompletions from "surefoot/providers/ChatCompletions"
import * as Gemini from "surefoot/providers/Gemini"
import * as Model from "surefoot/providers/Model"
import * as OpenAi from "surefoot/providers/OpenAi"
import { type HttpRequest, layerHttpClient } from "surefoot/providers/Transport"
import * as Location from "surefoot/stores/Location"
import { describe, expect, it } from "vitest"
import { testDirectory } from "../support/directory.js"
import { modelServer, sse, startModelServer } from "../support/ModelServer.js"
import { proxyTo } from "../support/proxy.js"
import { eachWire, failure, intercepted, modelAt, respond, run, wires, withVariables } from "./ask.js"
import { contract } from "./contract.js"

const key = 'planted/k3y"+0123456789'
const tenant = "planted-tenant-token"
const apiKey = Redacted.make(key)
const viaFetch = Layer.provide(layerHttpClient, FetchHttpClient.layer)

describe("a model's layer", () => {
  const baseUrl = "http://127.0.0.1/v1"
  it.each<[string, Model.Options, string, string]>([
    ["", {}, "missing", "model"],
    ["gpt-5", {}, "invalid", "model"],
    ["constructor/x", {}, "invalid", "model"],
    ["openai/", {}, "invalid", "model"],
    ["openai/gpt-5.1", {}, "missing", "OPENAI_API_KEY"],
    ["gemini/x", { apiKey: Redacted.make(" ") }, "missing", "apiKey"],
    ["compatible/x", {}, "missing", "baseUrl"],
    ["compatible/x", { baseUrl: "localhost:8080/v1" }, "invalid", "baseUrl"],
    ["compatible/x", { baseUrl: "http://me:planted@127.0.0.1/v1" }, "invalid", "baseUrl"],
    ["compatible/x", { baseUrl, apiKey: Redacted.make("planted\r\nx: y") }, "invalid", "apiKey"],
    ["compatible/x", { baseUrl, apiKey: Redacted.make("planted’") }, "invalid", "apiKey"],
    ["compatible/x", { baseUrl, headers: { "anthropic-beta": "planted\na" } }, "invalid", "headers.anthropic-beta"],
    ["compatible/x", { baseUrl, headers: { "Bearer planted": "a" } }, "invalid", "headers"],
    ["compatible/x", { baseUrl, headers: { "Content-Length": "1" } }, "invalid", "headers"],
    ["compatible/x", { baseUrl, retries: -1 }, "invalid", "retries"],
    ["compatible/x", { baseUrl, stallTimeout: 0 }, "invalid", "stallTimeout"],
    ["compatible/x", { baseUrl, progressTimeout: Infinity }, "invalid", "progressTimeout"],
    ["compatible/x", { baseUrl, maxRetryDelay: NaN }, "invalid", "maxRetryDelay"],
    ["compatible/x", { baseUrl, contextWindow: 0 }, "invalid", "contextWindow"],
    ["compatible/x", { baseUrl, price: { input: -1, output: 1 } }, "invalid", "price"],
    ["compatible/x", { baseUrl, nativeOutput: true as never }, "invalid", "nativeOutput"],
    ["mine/x", { presets: { mine: { wire: "grpc" as never } } }, "invalid", "presets.mine.wire"],
    ["openai/x", { pins: { "openai/x": { model: "anthropic/y" } } }, "invalid", "pins.openai/x.model"],
    ["openai/x", { pins: { "openai/x": { sunset: "2027-02-30" } } }, "invalid", "pins.openai/x.sunset"],
    ["local/x.gguf", { contextWindow: 0 }, "invalid", "contextWindow"]
  ])("for %j with %j fails when it is built, and quotes no secret", async (model, options, reason, field) => {
    const error = await Effect.runPromise(
      Effect.flip(Effect.scoped(Layer.build(withVariables(Model.layer(model, options)))))
    )
    expect(error).toMatchObject({ _tag: "InvalidConfig", reason, field })
    expect(inspect(error)).not.toContain("planted")
  })

  it("refuses a preset that names another wire", async () => {
    expect(await failure(OpenAi.layer("x", { preset: Model.presets.anthropic }))).toMatchObject({
      _tag: "InvalidConfig",
      field: "preset"
    })
  })

  const groq = { ...Model.presets.compatible, baseUrl: "https://groq.test/openai/v1", keyVariables: ["GROQ_API_KEY"] }
  it.each([
    ["https://api.openai.com/v1/responses", OpenAi.layer("x"), "OPENAI_API_KEY", "authorization"],
    ["https://api.anthropic.com/v1/messages", Anthropic.layer("x"), "ANTHROPIC_API_KEY", "x-api-key"],
    [
      "https://generativelanguage.googleapis.com/v1beta/models/x:streamGenerateContent?alt=sse",
      Gemini.layer("models/x"),
      "GOOGLE_API_KEY",
      "x-goog-api-key"
    ],
    ["https://api.deepseek.com/v1/chat/completions", Model.layer(" DeepSeek/x\n"), "DEEPSEEK_API_KEY", "authorization"],
    [
      "https://api.deepseek.com/anthropic/v1/messages",
      Model.layer("deepseek-anthropic/x"),
      "DEEPSEEK_API_KEY",
      "x-api-key"
    ],
    [
      "https://openrouter.ai/api/v1/chat/completions",
      Model.layer("openrouter/a/b"),
      "OPENROUTER_API_KEY",
      "authorization"
    ],
    [
      "https://groq.test/openai/v1/chat/completions",
      Model.layer("groq/x", { presets: { groq } }),
      "GROQ_API_KEY",
      "authorization"
    ],
    [
      "https://a.test/v1/chat/completions?api-version=1",
      ChatCompletions.layer("x", { baseUrl: "https://a.test/v1/?api-version=1" }),
      "SUREFOOT_API_KEY",
      "authorization"
    ]
  ])("addresses %s, with a key that was pasted with its newline", async (url, layer, variable, header) => {
    const sent: Array<HttpRequest> = []
    await failure(withVariables(intercepted(layer, sent), { GEMINI_API_KEY: "", [variable]: "k-123\r\n" }))
    expect([sent[0]!.url.href, sent[0]!.headers[header]]).toEqual([
      url,
      header === "authorization" ? "Bearer k-123" : "k-123"
    ])
  })

  it("sends no other vendor's key to a compatible server", async () => {
    const server = await modelServer(["Hi"])
    await run(respond(), withVariables(modelAt(server), { OPENAI_API_KEY: key }))
    expect(server.requests[0]!.headers.authorization).toBeUndefined()
  })
})

describe("a token for each request", () => {
  it("is asked for again on each attempt, and its own retryable failure is retried", async () => {
    const server = await modelServer([{ status: 500, body: {} }, "Hi"])
    let asked = 0
    const token = Effect.suspend(() =>
      ++asked === 1 ? new Errors.ProviderUnavailable({ reason: "connect" }) : Effect.succeed(Redacted.make(`t${asked}`))
    )
    await run(respond(), modelAt(server, wires.chat, { apiKey: token, retries: 2, maxRetryDelay: 1 }))
    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer t2", "Bearer t3"])
  })

  it("is refused, unquoted, if no header can hold it", async () => {
    const error = await failure(
      modelAt(await modelServer([]), wires.chat, { apiKey: Effect.succeed(Redacted.make("planted\nx")) })
    )
    expect(error).toMatchObject({ _tag: "ProviderUnauthorized", reason: "credentials" })
    expect(inspect(error)).not.toContain("planted")
  })
})

describe.each([
  ["the built-in transport", Layer.empty],
  ["a platform HttpClient", viaFetch]
])("through %s", (_, transport) => {
  it.each(eachWire)(
    "a planted key reaches no journal, log, span, error, event or export on the %s wire",
    async (_, model) => {
      const echo = `${key} ${encodeURIComponent(key)} ${tenant}`
      const server = await modelServer([
        { status: 500, body: { error: { message: `${"x".repeat(290)}${echo}` } } },
        { body: sse({ error: { message: echo } }) },
        { text: "Hel", fault: "reset" },
        { status: 401, body: `${"x".repeat(490)}${echo}` },
        { body: sse(`{${echo}`) }
      ])
      const directory = testDirectory()
      const seen: Array<unknown> = []
      const options = {
        apiKey,
        headers: { "X-Tenant": Redacted.make(`Token ${tenant}`) },
        retries: 3,
        maxRetryDelay: 1
      }
      const agent = Agent.make({ name: "a" })
      await Effect.gen(function* () {
        const tracer = yield* Effect.tracer
        const keep = Tracer.make({
          context: tracer.context,
          span: (...given) => ((span) => (seen.push(span), span))(tracer.span(...given))
        })
        for (const turn of [Run.stream(agent, "Hi", { session: "s" }), Run.streamResume(agent, "s")]) {
          const events = Stream.runForEach(turn, (event) => Effect.sync(() => seen.push(event)))
          const error = yield* Effect.flip(events).pipe(Effect.withSpan("test"), Effect.withTracer(keep))
          seen.push(
            error,
            error.cause,
            Errors.encode(error),
            Cause.pretty(Cause.fail(error), { renderErrorCause: true })
          )
        }
        yield* Session.export("s", join(directory, "export"))
      }).pipe(
        Effect.provide([
          Layer.provide(modelAt(server, model, options), transport),
          Location.layer(join(directory, "db")),
          Sandbox.none,
          Hooks.layer([])
        ]),
        Effect.provide(
          Logger.replace(
            Logger.defaultLogger,
            Logger.map(Logger.jsonLogger, (line) => seen.push(line))
          )
        ),
        Logger.withMinimumLogLevel(LogLevel.All),
        Effect.runPromise
      )
      expect(server.requests.map(({ headers }) => headers["x-tenant"])).toEqual(Array(5).fill(`Token ${tenant}`))
      const files = readdirSync(directory, { withFileTypes: true }).filter((file) => file.isFile())
      const all =
        inspect(seen, { depth: 6, maxArrayLength: null }) +
        files.map(({ name }) => readFileSync(join(directory, name), "latin1"))
      expect(all).toContain("<redacted>")
      expect(all).toContain("gen_ai.operation.name")
      expect(all.match(/.{0,80}planted/gs)).toBeNull()
    }
  )

  it("credentials never follow a redirect", async () => {
    const other = await modelServer(["Hi"])
    const server = await modelServer([{ status: 307, headers: { location: `${other.url}/messages` }, body: "" }])
    const error = await failure(Layer.provide(modelAt(server, wires.messages, { apiKey }), transport))
    expect(error).toMatchObject({ _tag: "RequestRejected", message: expect.stringContaining(other.url) })
    expect(other.requests).toEqual([])
  })
})

describe("a platform HttpClient", () => {
  it("carries a turn through the user's middleware, and keeps the errors typed", async () => {
    const server = await modelServer([
      { status: 429, body: { error: { code: "insufficient_quota" } } },
      "Hello from here"
    ])
    const client = Effect.map(HttpClient.HttpClient, (client) =>
      client.pipe(HttpClient.mapRequest(HttpClientRequest.setHeader("x-mine", "yes")), HttpClient.filterStatusOk)
    )
    const transport = layerHttpClient.pipe(
      Layer.provide(Layer.effect(HttpClient.HttpClient, client)),
      Layer.provide(FetchHttpClient.layer)
    )
    const model = Layer.provide(modelAt(server), transport)
    expect(await failure(model)).toMatchObject({ _tag: "QuotaExceeded" })
    await contract["streams text"](model)
    expect(server.requests[1]!.headers["x-mine"]).toBe("yes")
  })

  it("reports a server that is not running, and closes the socket of one that stalls", async () => {
    const gone = await startModelServer([])
    await gone.close()
    expect(await failure(Layer.provide(modelAt(gone), viaFetch))).toMatchObject({
      reason: "connect",
      cause: { code: "ECONNREFUSED" }
    })
    const server = await modelServer([{ text: "Hi", fault: "stall" }])
    await run(
      Effect.raceFirst(
        respond(),
        Effect.promise(() => server.request(0))
      ),
      Layer.provide(modelAt(server), viaFetch)
    )
    await server.requests[0]!.closed
  })
})

describe("a proxy", () => {
  it("carries requests when HTTP_PROXY or HTTPS_PROXY names it", async () => {
    const server = await modelServer(["Hello from here", { text: "Hi", fault: "reset" }])
    const proxy = await proxyTo(server)
    const model = withVariables(modelAt({ url: "http://model.test/v1" }), { http_proxy: proxy.url })
    await contract["streams text"](model)
    expect(await failure(model)).toMatchObject({ reason: "reset" })
    // The tunnel leads to a server with no TLS.
    expect(
      await failure(withVariables(modelAt({ url: "https://model.test/v1" }), { HTTPS_PROXY: proxy.url }))
    ).toMatchObject({ reason: "connect" })
    expect(new Set(proxy.asked)).toEqual(new Set([80, 443].map((port) => `model.test:${port} Basic ${btoa("me:pw")}`)))
  })

  it("is passed by for NO_PROXY and for loopback", async () => {
    const server = await modelServer(() => "Hi")
    const proxy = await proxyTo(server)
    // This spelling reaches the same server, but is not one that counts as loopback.
    const mapped = { url: server.url.replace("127.0.0.1", "[::ffff:7f00:1]") }
    await Effect.runPromise(
      Effect.either(Effect.provide(respond(), withVariables(modelAt(mapped), { HTTP_PROXY: proxy.url, NO_PROXY: "*" })))
    )
    await run(respond(), withVariables(modelAt(server), { HTTP_PROXY: proxy.url }))
    expect(proxy.asked).toEqual([])
    await run(respond(), withVariables(modelAt(mapped), { HTTP_PROXY: proxy.url, NO_PROXY: "a.test" }))
    expect(proxy.asked).toHaveLength(1)
  })

  it("that is not a URL is named, without its password", async () => {
    const error = await failure(
      withVariables(modelAt({ url: "https://model.test/v1" }), { HTTPS_PROXY: "http://me:planted@[" })
    )
    expect(error).toMatchObject({ _tag: "InvalidConfig", field: "HTTPS_PROXY" })
    expect(inspect(error)).not.toContain("planted")
  })
})
