import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import { describe, expect, it } from "@effect/vitest"
import { createOpenAICompatible as createForVersion2 } from "ai-sdk-5-openai-compatible"
import { Effect } from "effect"
import { Provider } from "surefoot"
import * as AiSdk from "surefoot/providers/AiSdk"
import { sse } from "../support/ModelServer.js"
import { ask } from "./asking.js"
import { bridgeSuite, key } from "./bridged.js"

describe.each([
  ["v2", createForVersion2],
  ["v3", createOpenAICompatible]
])("AiSdk with a real %s model", (version, create) => {
  const modelAt = (baseURL: string, name = "acme", id = "test") =>
    create({ name, baseURL, apiKey: key, supportsStructuredOutputs: true })(id)
  const serving = bridgeSuite((url, options) => AiSdk.layer(modelAt(url), options))

  it.scoped("settings, the output schema and provider options reach the server", () =>
    Effect.gen(function* () {
      const { provide, server } = yield* serving(["{}"])
      const output = { type: "object", properties: {}, required: [], additionalProperties: false }
      const settings = { output, temperature: 0.5, maxOutputTokens: 9, providerOptions: { acme: { user: "ann" } } }
      const { deltas } = yield* provide(ask("Hi", { ...settings, reasoning: "low" }))
      expect(modelAt(server.url).specificationVersion).toBe(version)
      expect(server.requests[0]).toMatchObject({ output, body: { temperature: 0.5, max_tokens: 9, user: "ann" } })
      expect(deltas[0]).toMatchObject({ _tag: "Notice", message: expect.stringContaining("reasoning") })
    })
  )

  it.scoped.each<[string, object]>([
    ["{nope", { _tag: "MalformedResponse", reason: "json" }],
    ['{"choices":7}', { _tag: "MalformedResponse", reason: "shape" }],
    ['{"error":{"message":"overloaded"}}', { _tag: "ProviderUnavailable", reason: "overloaded" }]
  ])("the frame %s fails typed, even after the finish", ([frame, expected]) =>
    Effect.gen(function* () {
      const finish = { choices: [{ delta: { content: "Hi" }, finish_reason: "stop" }] }
      const { provide } = yield* serving([{ body: sse(finish, frame) }])
      expect(yield* Effect.flip(provide(ask()))).toMatchObject(expected)
    })
  )

  it.effect("a known model has its price from the catalogue", () =>
    Effect.gen(function* () {
      const { model } = yield* Effect.provide(Provider, AiSdk.layer(modelAt("http://127.0.0.1", "openai", "gpt-4o")))
      expect(model).toMatchObject({ provider: "openai", id: "gpt-4o", price: { input: expect.any(Number) } })
    })
  )
})

describe("AiSdk with a model written to version 4 of the specification", () => {
  const calls: Array<unknown> = []
  const modelOf = (parts: Array<object>): AiSdk.LanguageModel => ({
    specificationVersion: "v4",
    provider: "acme.chat",
    modelId: "test",
    doStream: async (call) => (calls.push(call), { stream: ReadableStream.from(parts) })
  })
  const finish = (unified: string, raw?: string) => ({ type: "finish", finishReason: { unified, raw }, usage: {} })

  it.effect("a file and the reasoning effort take that version's form, and a warning is a notice", () =>
    Effect.gen(function* () {
      const parts = [
        { type: "stream-start", warnings: [{ type: "unsupported", feature: "seed" }] },
        finish("other", "eos")
      ]
      const messages = [{ role: "user", content: [{ type: "image", mediaType: "image/png", data: "AAAA" }] }] as const
      const reply = yield* Effect.provide(ask("", { messages, reasoning: "low" }), AiSdk.layer(modelOf(parts)))
      expect(calls.at(-1)).toMatchObject({
        reasoning: "low",
        prompt: [{ content: [{ data: { type: "data", data: "AAAA" } }] }]
      })
      expect(reply).toMatchObject({
        finish: "eos",
        cost: null,
        deltas: [{ _tag: "Notice", message: "unsupported: seed" }]
      })
    })
  )

  it.effect.each([
    ["no finish", []],
    ["an interrupted finish", [finish("interrupted")]],
    ["a finish that the server never gave", [finish("other")]],
    [
      "a call that never ended",
      [{ type: "tool-input-start", id: "a", toolName: "read" }, finish("tool-calls", "tool_calls")]
    ]
  ] as Array<[string, Array<object>]>)("a stream with %s is truncated", ([, parts]) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Effect.provide(ask(), AiSdk.layer(modelOf(parts), { retries: 0 })))
      expect(error).toMatchObject({ _tag: "ProviderUnavailable", reason: "truncated" })
    })
  )

  it.effect.each(["openai/gpt-5", undefined, { ...modelOf([]), specificationVersion: "v1" }])(
    "what is not such a model is InvalidConfig",
    (model) =>
      Effect.gen(function* () {
        const error = yield* Effect.flip(Effect.provide(ask(), AiSdk.layer(model as never)))
        expect(error).toMatchObject({ _tag: "InvalidConfig", field: "model" })
      })
  )
})
