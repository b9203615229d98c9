import { expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Redacted } from "effect"
import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { inspect } from "node:util"
import * as Embedder from "surefoot/memory/Embedder"
import { onTestFinished } from "vitest"
import { llamaServer, startLlama } from "../support/llama.js"
import { describeWith } from "../support/needs.js"
import { ann, byTopic, freshPath, open } from "./fixtures.js"

const apiKey = Redacted.make("sk-secret-1234")

/** A server whose `answer` gives a body, or writes the response itself. */
const serve = (answer) =>
  Effect.promise(async () => {
    const requests = []
    const server = createServer(async (request, response) => {
      const body = await json(request)
      requests.push({ path: request.url, headers: request.headers, body })
      const reply = answer(body, response, requests.length)
      if (reply !== undefined) response.end(typeof reply === "string" ? reply : JSON.stringify(reply))
    }).listen(0, "127.0.0.1")
    await once(server, "listening")
    onTestFinished(() => void server.close().closeAllConnections())
    return { requests, baseUrl: `http://127.0.0.1:${server.address().port}/v1` }
  })

const withStatus = (response, status, body) => ((response.statusCode = status), body)

const embedderAt = (model, options) =>
  Effect.provide(Embedder.Embedder, Embedder.layer(model, options)).pipe(
    Effect.withConfigProvider(ConfigProvider.fromMap(new Map()))
  )

const memoryOn = (model, options) =>
  Effect.flatMap(Effect.zip(freshPath("store.db"), embedderAt(model, options)), ([file, embedder]) =>
    open(file, { embedder, requireVectors: true })
  )

const facts = [{ text: "A kitten" }, { text: "Green tea" }]

it.scopedLive("an OpenAI-compatible embedder sends its key, reads vectors by their index, and retries a 503", () =>
  Effect.gen(function* () {
    const { baseUrl, requests } = yield* serve(({ input }, response, count) =>
      count === 1
        ? withStatus(response, 503, "busy")
        : { data: input.map((text, index) => ({ index, embedding: byTopic(text) })).reverse() }
    )
    const memory = yield* memoryOn("openai/small", { baseUrl, apiKey, dimensions: 4, maxRetryDelay: 1 })
    yield* memory.rememberAll(ann, facts)
    expect(yield* memory.texts(ann, "cat")).toEqual(["A kitten"])
    expect(requests).toHaveLength(3)
    expect(requests[1]).toMatchObject({
      path: "/v1/embeddings",
      headers: { authorization: "Bearer sk-secret-1234" },
      body: { model: "small", input: ["A kitten", "Green tea"], dimensions: 4, encoding_format: "float" }
    })
  })
)

it.scopedLive("an embedder's batch size, length and prefixes are settings", () =>
  Effect.gen(function* () {
    const { baseUrl, requests } = yield* serve(({ input }) => ({
      data: input.map((text) => ({ embedding: byTopic(text) }))
    }))
    const prefixes = { fact: "passage: ", query: "query: " }
    const memory = yield* memoryOn("compatible/e5", { baseUrl, batchSize: 1, maxLength: 8, prefixes })
    yield* memory.rememberAll(ann, facts)
    yield* memory.recall(ann, "cat")
    expect(requests.map(({ body }) => body.input)).toEqual([
      ["passage: A kitten"],
      ["passage: Green te"],
      ["query: cat"]
    ])
  })
)

it.scopedLive("Gemini's embedder tells facts from queries", () =>
  Effect.gen(function* () {
    const { baseUrl, requests } = yield* serve((body) => ({
      embeddings: body.requests.map(({ content }) => ({ values: byTopic(content.parts[0].text) }))
    }))
    const memory = yield* memoryOn("gemini/embedding", { baseUrl, apiKey, dimensions: 4 })
    yield* memory.rememberAll(ann, facts)
    expect(yield* memory.texts(ann, "drink")).toEqual(["Green tea"])
    expect(requests[0]).toMatchObject({
      path: "/v1/models/embedding:batchEmbedContents",
      headers: { "x-goog-api-key": "sk-secret-1234" }
    })
    expect(requests.map(({ body }) => body.requests[0])).toEqual(
      [
        ["A kitten", "RETRIEVAL_DOCUMENT"],
        ["drink", "RETRIEVAL_QUERY"]
      ].map(([text, taskType]) => ({
        model: "models/embedding",
        content: { parts: [{ text }] },
        taskType,
        outputDimensionality: 4
      }))
    )
  })
)

it.scopedLive("an embedder's failure is MemoryFailed with the provider's error as its cause, and quotes no key", () =>
  Effect.gen(function* () {
    const answers = {
      "embedder ProviderUnauthorized credentials": (response) =>
        withStatus(response, 401, { error: { message: "Bad key sk-secret-1234" } }),
      "too-large ContextOverflow undefined": (response) =>
        withStatus(response, 400, { error: { message: "This model's maximum context length is 8192 tokens" } }),
      "embedder ProviderRateLimited provider": () => ({ error: { code: 429, message: "Slow down" } }),
      "embedder MalformedResponse json": () => "<html>sk-secret-1234",
      "embedder MalformedResponse shape": () => ({ data: [{ embedding: [1, null] }] }),
      "embedder MalformedResponse too-large": () => " ".repeat(33 * 1024 * 1024),
      "embedder ProviderUnavailable reset": (response) => void response.write("{", () => response.destroy())
    }
    const { baseUrl } = yield* serve(({ input: [text] }, response) =>
      text === "narrow" ? { data: [{ embedding: [1] }] } : answers[text]?.(response)
    )
    const memory = yield* memoryOn("compatible/m", { baseUrl, apiKey, retries: 0, dimensions: 2 })
    for (const text of Object.keys(answers)) {
      const error = yield* Effect.flip(memory.remember(ann, { text }))
      expect(`${error._tag} ${error.reason} ${error.cause._tag} ${error.cause.reason}`).toBe(`MemoryFailed ${text}`)
      expect(error.retryable).toBe(error.cause.retryable)
      expect(inspect(error, { depth: 9 }) + JSON.stringify(error)).not.toContain("sk-secret")
    }
    expect((yield* Effect.flip(memory.remember(ann, { text: "narrow" }))).message).toContain(
      "the 2 dimensions asked for"
    )
    const hasty = yield* memoryOn("compatible/m", { baseUrl, retries: 0, stallTimeout: 20 })
    expect((yield* Effect.flip(hasty.remember(ann, { text: "silence" }))).cause.reason).toBe("stalled")
  })
)

it.effect("an embedder that is set up wrongly is InvalidConfig", () =>
  Effect.gen(function* () {
    const wrong = {
      model: ["anthropic/claude"],
      OPENAI_API_KEY: ["openai/small"],
      baseUrl: ["compatible/m"],
      dimensions: ["ollama/m", { dimensions: 1.5 }]
    }
    for (const [field, [model, options]] of Object.entries(wrong)) {
      expect(yield* Effect.flip(embedderAt(model, options))).toMatchObject({ _tag: "InvalidConfig", field })
    }
  })
)

describeWith("llama-server", llamaServer, "a real llama-server", () => {
  it.scopedLive("ranks facts that share no word with the query, and cuts a fact to fit its context", () =>
    Effect.gen(function* () {
      const llama = yield* Effect.acquireRelease(
        Effect.promise(() => startLlama({ contextSize: 512, more: ["--embeddings", "--pooling", "mean"] })),
        ({ close }) => Effect.promise(close)
      )
      const memory = yield* memoryOn("llamacpp/tiny", { baseUrl: llama.url })
      // The tiny model tells only line breaks from other characters.
      const texts = ["flat", "t\n\n\nal\n\n\nl"]
      yield* memory.rememberAll(
        ann,
        texts.map((text) => ({ text }))
      )
      expect(yield* memory.texts(ann, "level")).toEqual(texts)
      expect(yield* memory.texts(ann, "up\n\n\n\n\n")).toEqual(texts.toReversed())
      yield* memory.remember(ann, { text: "x".repeat(2000) })
      expect(yield* memory.texts(ann, "level")).toContain("x".repeat(2000))
    })
  )
})
