import * as OpenAiClient from "@effect/ai-openai-compat/OpenAiClient"
import * as OpenAiLanguageModel from "@effect/ai-openai-compat/OpenAiLanguageModel"
import { Effect, Layer, Redacted } from "effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import { describe, expect, it } from "surefoot/effect3/vitest"
import * as EffectAi from "surefoot/providers/EffectAi"
import { ask } from "./asking.js"
import { bridgeSuite, key, read } from "./bridged.js"

/** This client skips a frame that lacks a field which OpenAI documents, while the strict server sends only those that matter. */
const completed = (_: string, json: string) => {
  const { choices = [], usage, ...frame } = JSON.parse(json)
  const indexed = choices.map((choice) => ({ index: 0, ...choice }))
  const counted = usage && { total_tokens: 0, ...usage }
  return `data: ${JSON.stringify({ id: "1", model: "test", created: 1, ...frame, choices: indexed, usage: counted })}`
}

const completing = Layer.succeed(FetchHttpClient.Fetch, async (url, init) => {
  // It also spells out a default that the strict server does not know.
  const { tool_choice, ...fields } = await new Response(init.body).json()
  const body = JSON.stringify({ ...fields, ...(tool_choice !== "auto" && { tool_choice }) })
  const headers = Object.entries(init.headers).filter(([name]) => name !== "content-length")
  const response = await fetch(url, { ...init, headers, body })
  const frames = new TransformStream({
    transform: (text, out) => out.enqueue(text.replace(/^data: (\{.*)$/gm, completed))
  })
  const stream = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(frames)
  return new Response(stream.pipeThrough(new TextEncoderStream()), response)
})

const model = (apiUrl: string) =>
  OpenAiLanguageModel.layer({ model: "test" }).pipe(
    Layer.provide(OpenAiClient.layer({ apiKey: Redacted.make(key), apiUrl })),
    Layer.provide(Layer.provide(FetchHttpClient.layer, completing))
  )

describe("EffectAi with @effect/ai-openai-compat", () => {
  const serving = bridgeSuite((url, options) => Layer.provide(EffectAi.layer("compatible/test", options), model(url)))

  it.scoped("a setting that cannot be passed on is named in a notice", () =>
    Effect.gen(function* () {
      const { provide } = yield* serving(["Hello"])
      const { deltas } = yield* provide(ask("Hi", { temperature: 0 }))
      expect(deltas[0]).toMatchObject({ _tag: "Notice", message: expect.stringContaining("temperature") })
    })
  )

  it.scoped.each([{ name: "unknown" }, { name: "read", arguments: '{"path":"a' }])(
    "a call that the library refuses is a MalformedResponse worth a retry",
    (call) =>
      Effect.gen(function* () {
        const { provide } = yield* serving([{ calls: [call] }])
        const error = yield* Effect.flip(provide(ask("Hi", { tools: [read] })))
        expect(error).toMatchObject({ _tag: "MalformedResponse", reason: "shape", retryable: true })
      })
  )
})
