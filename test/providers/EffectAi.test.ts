import * as AnthropicClient from "@effect/ai-anthropic/AnthropicClient"
import * as AnthropicLanguageModel from "@effect/ai-anthropic/AnthropicLanguageModel"
import * as OpenAiClient from "@effect/ai-openai/OpenAiClient"
import * as OpenAiLanguageModel from "@effect/ai-openai/OpenAiLanguageModel"
import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Redacted } from "effect"
import * as EffectAi from "surefoot/providers/EffectAi"
import { sse } from "../support/ModelServer.js"
import { ask } from "./asking.js"
import { bridgeSuite, key, read } from "./bridged.js"

const apiKey = Redacted.make(key)

const responseFields = {
  ...{ id: "resp_1", object: "response", created_at: 1, error: null, incomplete_details: null, instructions: null },
  ...{ parallel_tool_calls: true, tools: [], tool_choice: "auto", metadata: null, temperature: null, top_p: null }
}

/** These clients insist on each field that a vendor documents, while the strict server sends only those that matter. */
const completing = () => {
  let item_id = ""
  return (_: string, json: string) => {
    const { item, message, response, ...frame } = JSON.parse(json)
    item_id = item?.id ?? item_id
    const content = item?.content?.map((part: object) => ({ ...part, annotations: [], logprobs: [] }))
    const usage = response?.usage && {
      ...response.usage,
      total_tokens: 0,
      output_tokens_details: { reasoning_tokens: 0 }
    }
    return `data: ${JSON.stringify({
      ...{ sequence_number: 0, content_index: 0, logprobs: [], item_id, ...frame },
      item: item && { status: "completed", ...item, content },
      message: message && { id: "msg_1", type: "message", role: "assistant", stop_reason: null, ...message },
      response: response && { ...responseFields, ...response, output: [], usage }
    })}`
  }
}

const http = Layer.provide(
  FetchHttpClient.layer,
  Layer.succeed(FetchHttpClient.Fetch, async (url, init) => {
    // OpenAI's adapter spells out two defaults that the strict server does not know.
    const { text, tool_choice, ...fields } = await new Response(init!.body).json()
    const body = JSON.stringify({ ...fields, ...(tool_choice !== "auto" && { tool_choice }) })
    const headers = Object.entries(init!.headers!).filter(([name]) => name !== "content-length")
    const response = await fetch(url, { ...init, headers, body })
    const complete = completing()
    const frames = new TransformStream({
      transform: (text, out) => out.enqueue(text.replace(/^data: (.*)$/gm, complete))
    })
    const stream = response.body!.pipeThrough(new TextDecoderStream()).pipeThrough(frames)
    return new Response(stream.pipeThrough(new TextEncoderStream()), response)
  })
)

const anthropic = (url: string) =>
  AnthropicLanguageModel.layer({ model: "test" }).pipe(
    Layer.provide(AnthropicClient.layer({ apiKey, apiUrl: new URL(url).origin })),
    Layer.provide(http)
  )

const openai = (apiUrl: string) =>
  OpenAiLanguageModel.layer({ model: "test" }).pipe(
    Layer.provide(OpenAiClient.layer({ apiKey, apiUrl })),
    Layer.provide(http)
  )

describe("EffectAi with @effect/ai-anthropic", () => {
  const serving = bridgeSuite((url, options) =>
    Layer.provide(EffectAi.layer("anthropic/test", options), anthropic(url))
  )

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

  it.effect("a name with no provider is InvalidConfig", () =>
    Effect.gen(function* () {
      const layer = Layer.provide(EffectAi.layer("test"), anthropic("http://127.0.0.1"))
      expect(yield* Effect.flip(Effect.provide(Effect.void, layer))).toMatchObject({
        _tag: "InvalidConfig",
        field: "model"
      })
    })
  )
})

describe("EffectAi with @effect/ai-openai", () => {
  const serving = bridgeSuite((url, options) => Layer.provide(EffectAi.layer("openai/test", options), openai(url)))

  it.scoped("a failed response, which the adapter reports as a stop, is not a reply", () =>
    Effect.gen(function* () {
      const response = { model: "test", status: "failed", error: { code: "server_error", message: "No" } }
      const { provide } = yield* serving([{ body: sse({ type: "response.failed", response }) }])
      expect(yield* Effect.flip(provide(ask()))).toMatchObject({ _tag: "ProviderUnavailable", reason: "server" })
    })
  )
})
