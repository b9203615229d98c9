import { expect, it } from "@effect/vitest"
import { Effect, Fiber, type Layer, Redacted, Schema, TestClock } from "effect"
import { inspect } from "node:util"
import { Agent, Errors, type Message, type ModelReply, Provider, Run, Surefoot, Tool } from "surefoot"
import type { Options } from "surefoot/providers/EffectAi"
import * as InMemory from "surefoot/stores/InMemory"
import { type Reply, scopedModelServer } from "../support/ModelServer.js"
import { ask, requestOf } from "./asking.js"

export const key = "sk-planted-0123456789"

export const read = {
  name: "read",
  description: "Reads a file",
  input: { type: "object", properties: { path: { type: "string" } }, required: ["path"], additionalProperties: false }
}

const failure = (status: number, error: object, headers = {}): Reply => ({ status, headers, body: { error } })

/** The conversation after a reply, as a run would go on with it. */
export const continued = (reply: ModelReply, result: Extract<Message, { role: "tool" }>["content"]): Array<Message> => {
  const content = reply.content.map((part, index) =>
    part.type === "call"
      ? {
          type: part.type,
          id: `ours${index}`,
          providerId: part.id,
          name: part.name,
          input: JSON.parse(part.arguments),
          providerData: part.providerData
        }
      : part
  )
  const results = content.flatMap((part) =>
    part.type === "call"
      ? {
          role: "tool" as const,
          call: part.id,
          providerId: part.providerId,
          name: part.name,
          isError: false,
          content: result
        }
      : []
  )
  return [...requestOf("Hi").messages, { role: "assistant", content }, ...results]
}

/** What holds for every bridge, run with a real package against the strict server. */
export const bridgeSuite = (layerFor: (url: string, options: Options) => Layer.Layer<Provider, unknown>) => {
  const serving = (script: ReadonlyArray<Reply>, options: Options = {}) =>
    Effect.map(scopedModelServer(script), (server) => ({
      server,
      provide: Effect.provide(layerFor(server.url, { retries: 0, ...options }))
    }))

  it.scoped("parallel calls, their results and an image make a request that the strict server accepts", () =>
    Effect.gen(function* () {
      const calls = [
        { name: "read", input: { path: "a" } },
        { name: "read", input: { path: 7 } }
      ]
      const script = [
        { reasoning: "Both.", calls },
        { text: ["Do", "ne."], usage: { input: 1000, output: 10, cached: 400 } }
      ]
      const { provide, server } = yield* serving(script, { price: { input: 1000, cached: 0, output: 1e5 } })
      const first = yield* provide(ask("Hi", { tools: [read], toolChoice: "required", instructions: "Be brief." }))
      expect(first.finish).toBe("calls")
      expect(first.deltas.map((delta) => (delta._tag === "ReasoningDelta" ? delta.text : "")).join("")).toBe("Both.")
      expect(server.requests[0]!.toolChoice).toBe("required")
      expect(JSON.stringify(server.requests[0]!.body)).toContain("Be brief.")
      expect(server.requests[0]!.tools).toEqual([{ name: "read", input: read.input }])

      const messages = continued(first, [
        { type: "text", text: "one" },
        { type: "image", mediaType: "image/png", data: "AAAA" }
      ])
      const second = yield* provide(ask("", { tools: [read], messages }))
      expect(server.refusals).toEqual([])
      const seen = server.requests[1]!.messages
      expect(seen.flatMap((message) => message.calls ?? [])).toMatchObject(calls)
      expect(seen.filter(({ role, text }) => role === "tool" && text.includes("one"))).toHaveLength(2)
      expect(seen.flatMap((message) => message.media ?? [])).toEqual(["image/png", "image/png"])
      expect(seen.flatMap((message) => message.signed ?? [])).not.toEqual([])
      expect(second).toMatchObject({
        text: "Done.",
        finish: "stop",
        cost: 1.6,
        usage: { inputTokens: 1000, cachedTokens: 400 }
      })
    })
  )

  it.scopedLive("a run goes through a tool to a typed answer", () =>
    Effect.gen(function* () {
      const { provide } = yield* serving([
        { calls: [{ name: "double", input: { n: 2 } }] },
        { calls: [{ name: "final_answer", input: { n: 4 } }] }
      ])
      const input = Schema.Struct({ n: Schema.Number })
      const seen: Array<number> = []
      const double = Tool.make({
        name: "double",
        description: "Doubles",
        input,
        run: ({ n }) => Effect.sync(() => (seen.push(n), 2 * n))
      })
      const report = yield* provide(Run.prompt(Agent.make({ name: "a", tools: [double], output: input }), "Go"))
      expect([seen, report.output]).toEqual([[2], { n: 4 }])
    }).pipe(Effect.provide(Surefoot.layer({ model: "ollama/unused", store: InMemory.layer })))
  )

  it.scoped.each<[string, Reply, object]>([
    [
      "a stream closed in mid-text",
      { text: "Hel", fault: "close" },
      { _tag: "ProviderUnavailable", reason: "truncated" }
    ],
    ["a stream closed after a call", { calls: [{ name: "read" }], fault: "close" }, { reason: "truncated" }],
    ["a reset", { text: "Hel", fault: "reset" }, { _tag: "ProviderUnavailable", reason: "reset" }],
    ["a content filter", { text: "No", finish: "filter" }, { _tag: "RequestRejected", reason: "content-filter" }],
    [
      "a 429",
      failure(429, { message: "Slow" }, { "retry-after": "7" }),
      { _tag: "ProviderRateLimited", retryAfterMs: 7000 }
    ],
    ["a spent quota", failure(429, { code: "insufficient_quota", message: "No" }), { _tag: "QuotaExceeded" }],
    ["a bad key", failure(401, { message: `Incorrect key ${key}, or plantedword` }), { _tag: "ProviderUnauthorized" }],
    [
      "an overflow",
      failure(400, { message: "prompt is too long: 9 tokens > 8" }),
      { _tag: "ContextOverflow", limit: 8 }
    ],
    ["a missing model", failure(404, { code: "model_not_found", message: "No" }), { _tag: "ModelUnavailable" }],
    ["a 503", failure(503, { message: "Busy" }), { _tag: "ProviderUnavailable", reason: "overloaded" }]
  ])("%s fails typed, and quotes no key", ([, reply, expected]) =>
    Effect.gen(function* () {
      const { provide } = yield* serving([reply], { secrets: [Redacted.make("plantedword")] })
      const error = yield* Effect.flip(provide(ask("Hi", { tools: [read] })))
      expect(error).toMatchObject(expected)
      expect(inspect([error, { ...(error as object) }, Errors.encode(error)], { depth: 20 })).not.toContain("planted")
    })
  )

  it.scoped("content that the adapter cannot send is RequestRejected", () =>
    Effect.gen(function* () {
      const { provide } = yield* serving([])
      const content = [{ type: "file", mediaType: "application/zip", data: "AAAA" }] as const
      const error = yield* Effect.flip(provide(ask("", { messages: [{ role: "user", content }] })))
      expect(error).toMatchObject({ _tag: "RequestRejected", reason: "unsupported-content" })
    })
  )

  it.scoped("a server that is not there is ProviderUnavailable", () =>
    Effect.gen(function* () {
      const { provide, server } = yield* serving([])
      yield* Effect.promise(server.close)
      expect(yield* Effect.flip(provide(ask()))).toMatchObject({ _tag: "ProviderUnavailable", reason: "connect" })
    })
  )

  it.scopedLive("a retry voids what came before it", () =>
    Effect.gen(function* () {
      const { provide } = yield* serving([{ text: "Hel", fault: "close" }, "Hello"], { retries: 1, maxRetryDelay: 1 })
      const { deltas, text } = yield* provide(ask())
      expect([deltas.map(({ _tag }) => _tag), text]).toEqual([["TextDelta", "Restart", "TextDelta"], "Hello"])
    })
  )

  it.scoped("a stall fails at the timeout, a consumer's failure is its own, and both close the socket", () =>
    Effect.gen(function* () {
      const stalled = { text: "Hel", fault: "pings" } as const
      const { provide, server } = yield* serving([stalled, stalled])
      const heard = yield* Effect.makeLatch()
      const listening = <E>(emit: Effect.Effect<void, E>) =>
        provide(Effect.flatMap(Provider, (provider) => provider.respond(requestOf("Hi"), () => emit)))
      const fiber = yield* Effect.fork(Effect.flip(listening(heard.open)))
      yield* heard.await
      yield* Effect.repeat(TestClock.adjust("10 minutes"), { until: () => Boolean(fiber.unsafePoll()) })
      expect(yield* Fiber.join(fiber)).toMatchObject({ _tag: "ProviderUnavailable", reason: "stalled" })
      expect(yield* Effect.flip(listening(Effect.fail("mine")))).toBe("mine")
      yield* Effect.promise(() => Promise.all(server.requests.map(({ closed }) => closed)))
    })
  )

  return serving
}
