import { describe, expect, it } from "@effect/vitest"
import { Cause, Config, ConfigProvider, Effect, Logger, Redacted, Schema, TestClock } from "effect"
import { Agent, Errors, type Message, type ProviderService, Run, Surefoot } from "surefoot"
import * as Cache from "surefoot/providers/Cache"
import * as Model from "surefoot/providers/Model"
import * as InMemory from "surefoot/stores/InMemory"
import { scopedModelServer } from "../support/ModelServer.js"
import { ask, providerOf, says } from "./asking.js"

const options = { capacity: 2, ttl: "1 hour" } as const
const apiKey = Redacted.make("alice-planted-key")

/** A source whose model counts the times that it was really asked. */
const counting = (model = {}) => {
  let asked = 0
  const respond = () => Effect.sync(() => says(`reply ${++asked}`, { usage: { inputTokens: 9 }, cost: 1 }))
  return { apiKey, provider: () => providerOf(respond, model) }
}
const texts = (...prompts: Array<string>) =>
  Effect.forEach(prompts, (prompt) => Effect.map(ask(prompt), ({ text }) => text))
const over = (respond: ProviderService["respond"]) =>
  Cache.layer({ ...options, apiKey, provider: () => providerOf(respond) })

describe("Cache", () => {
  it.effect("the same request in another session is streamed from the cache, and costs nothing", () =>
    Effect.gen(function* () {
      expect(yield* ask()).toMatchObject({ text: "reply 1", cost: 1 })
      expect(yield* ask("Hi", { session: "other", step: 4 })).toMatchObject({
        text: "reply 1",
        cost: 0,
        usage: { inputTokens: 0 },
        deltas: [{ _tag: "TextDelta", text: "reply 1" }]
      })
    }).pipe(Effect.provide(Cache.layer({ ...options, ...counting() })))
  )

  it.effect.each([0, 1])("an answer that fails its schema is not kept, with %i corrections", (outputRetries) =>
    Effect.gen(function* () {
      const answers = [...Array(outputRetries + 1).fill("many"), '{"n":1}']
      const provider = () => providerOf(() => Effect.sync(() => says(answers.shift())), { nativeOutput: "always" })
      const prompt = Run.prompt(
        Agent.make({ name: "a", output: Schema.Struct({ n: Schema.Number }), outputRetries }),
        "Count"
      )
      const [error, ...reports] = yield* Effect.all([Effect.flip(prompt), prompt, prompt]).pipe(
        Effect.provide(Cache.layer({ ...options, apiKey, provider })),
        Effect.provide(Surefoot.layer({ model: "ollama/unused", store: InMemory.layer }))
      )
      expect([error._tag, ...reports.map(({ output }) => output.n)]).toEqual(["OutputMismatch", 1, 1])
    })
  )

  it.effect("all that a model sees is part of the key, except the ids of calls", () =>
    Effect.gen(function* () {
      const messages = (id: string, text: string): Array<Message> => [
        { role: "assistant", content: [{ type: "call", id, name: "read", input: {} }] },
        { role: "tool", call: id, name: "read", isError: false, content: [{ type: "text", text }] }
      ]
      const requests = [
        {},
        { instructions: "Be brief." },
        { temperature: 0 },
        { maxOutputTokens: 5 },
        { tools: [{ name: "read", description: "", input: {} }] },
        { output: { type: "object" } },
        { providerOptions: { test: { seed: 1 } } },
        { messages: messages("a", "one") },
        { messages: messages("a", "two") },
        { messages: messages("b", "two") }
      ]
      const replies = yield* Effect.forEach(requests, (request) => ask("Hi", request))
      expect(replies.map(({ text }) => text.at(-1)).join("")).toBe("1234567899")
    }).pipe(Effect.provide(Cache.layer({ ...options, ...counting(), capacity: 100 })))
  )

  it.effect("the least recently used goes first, and use does not lengthen a reply's life", () =>
    Effect.gen(function* () {
      expect((yield* texts("a", "b", "a", "c", "a", "b")).map((text) => text.at(-1)).join("")).toBe("121314")
      yield* TestClock.adjust("59 minutes")
      expect(yield* texts("b")).toEqual(["reply 4"])
      yield* TestClock.adjust("1 minute")
      expect(yield* texts("b")).toEqual(["reply 5"])
    }).pipe(Effect.provide(Cache.layer({ ...options, ...counting() })))
  )

  it.effect("only a finished reply is kept, and the cache serves on after a defect", () => {
    const outcomes = [
      Effect.die("bug"),
      Effect.fail(new Errors.ProviderUnavailable({ reason: "truncated" })),
      Effect.succeed(says("Hel", { finish: "length" })),
      Effect.succeed(says("")),
      Effect.succeed(says("Hello"))
    ]
    return Effect.gen(function* () {
      expect(Cause.squash(yield* Effect.cause(ask()))).toBe("bug")
      expect((yield* Effect.flip(ask()))._tag).toBe("ProviderUnavailable")
      expect(yield* texts("Hi", "Hi", "Hi", "Hi")).toEqual(["Hel", "", "Hello", "Hello"])
    }).pipe(Effect.provide(over(() => outcomes.shift()!)))
  })

  it.effect("a reply that cannot be kept, or a request that cannot be digested, is logged and still answered", () =>
    Effect.gen(function* () {
      const logs: Array<unknown> = []
      const long = "x".repeat(2 ** 20)
      const replies = yield* Effect.all([ask(), ask("Hi", { providerOptions: { test: { seed: NaN } } })]).pipe(
        Effect.provide(over(() => Effect.succeed(says(long)))),
        Effect.provide(
          Logger.replace(
            Logger.defaultLogger,
            Logger.make(({ message }) => logs.push(String(message)))
          )
        )
      )
      expect(replies.map(({ text }) => text === long)).toEqual([true, true])
      expect(logs).toEqual([expect.stringContaining("not cached"), expect.stringContaining("seed is NaN")])
    })
  )

  it.effect("a run refuses input that cannot be digested before the cache sees it", () =>
    Effect.gen(function* () {
      const history = [
        { role: "assistant", content: [{ type: "call", id: "a", name: "read", input: { n: NaN } }] }
      ] as const
      const error = yield* Effect.flip(Run.prompt(Agent.make({ name: "a" }), "Hi", { history }))
      expect(error._tag).toBe("InvalidInput")
    }).pipe(
      Effect.provide(Cache.layer({ ...options, ...counting() })),
      Effect.provide(Surefoot.layer({ model: "ollama/unused", store: InMemory.layer }))
    )
  )

  it.scoped("tenants share one cache and never a reply, before and after a snapshot", () =>
    Effect.gen(function* () {
      const server = yield* scopedModelServer(({ headers }) => `for ${headers.authorization!.slice(7, 10)}`)
      const provider: Cache.Source<never, unknown, never>["provider"] = (apiKey) =>
        Model.layer("compatible/test", { baseUrl: server.url, apiKey })
      const as = (cache: Cache.Cache, name: string) =>
        Effect.provide(
          texts("A secret question"),
          cache.layer({ apiKey: Redacted.make(`${name}-planted-key`), provider })
        )
      const cache = yield* Cache.make(options)
      for (const name of ["ann", "bob", "ann", "bob"]) expect(yield* as(cache, name)).toEqual([`for ${name}`])
      expect(server.requests).toHaveLength(2)

      const snapshot = yield* cache.snapshot
      expect(snapshot).not.toMatch(/planted|secret/)
      const next = yield* Cache.make(options)
      yield* next.restore(`\uFEFF${snapshot}\r\n`)
      for (const name of ["bob", "ann", "eve"]) expect(yield* as(next, name)).toEqual([`for ${name}`])
      expect(server.requests).toHaveLength(3)
    })
  )

  it.scoped("with a token that changes, a reply is kept under the one that was sent", () =>
    Effect.gen(function* () {
      const server = yield* scopedModelServer(({ headers }) => headers.authorization!.slice(7))
      let turn = 0
      const layer = Cache.layer({
        ...options,
        apiKey: Effect.sync(() => Redacted.make(["ann", "bob"][turn++ % 2]!)),
        provider: (apiKey) => Model.layer("compatible/test", { baseUrl: server.url, apiKey })
      })
      expect(yield* Effect.provide(texts("Hi", "Hi", "Hi", "Hi"), layer)).toEqual(["ann", "bob", "ann", "bob"])
      expect(server.requests).toHaveLength(2)
    })
  )

  it.effect("two models do not share a reply, and clearing forgets all", () =>
    Effect.gen(function* () {
      const cache = yield* Cache.make(options)
      const small = cache.layer(counting({ id: "small" }))
      expect(yield* Effect.provide(texts("a", "b"), small)).toEqual(["reply 1", "reply 2"])
      expect(yield* Effect.provide(texts("b"), cache.layer(counting({ id: "large" })))).toEqual(["reply 1"])
      yield* cache.clear
      expect(yield* Effect.provide(texts("b"), small)).toEqual(["reply 3"])
    })
  )

  it.effect("a snapshot does not lengthen a reply's life, and a malformed one changes nothing", () =>
    Effect.gen(function* () {
      const [cache, next] = [yield* Cache.make(options), yield* Cache.make(options)]
      yield* Effect.provide(ask(), cache.layer(counting()))
      const snapshot = yield* cache.snapshot
      const empty = yield* next.snapshot
      for (const [reason, text] of [
        ["format", snapshot.slice(0, -5)],
        ["format", snapshot.replace(/]}$/, ',{"key":1}]}')],
        ["format", "[]"],
        ["version", snapshot.replace('"version":1', '"version":2')]
      ]) {
        expect(yield* Effect.flip(next.restore(text!))).toMatchObject({ _tag: "StoreCorrupt", reason })
      }
      expect(yield* next.snapshot).toBe(empty)
      yield* TestClock.adjust("30 minutes")
      yield* next.restore(snapshot)
      expect(yield* next.snapshot).toBe(snapshot)
      yield* TestClock.adjust("30 minutes")
      expect(yield* next.snapshot).toBe(empty)
    })
  )

  it.effect.each([
    ["capacity", { capacity: 0 }],
    ["ttl", { ttl: 0 }],
    ["ttl", { ttl: Infinity }],
    ["apiKey", { apiKey: undefined as never }],
    ["apiKey", { apiKey: Config.redacted("KEY") }]
  ] as const)("a wrong %s is InvalidConfig when the layer is built", ([field, wrong]) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(
        Effect.provide(Effect.void, Cache.layer({ ...options, ...counting(), ...wrong }))
      )
      expect(error).toMatchObject({ _tag: "InvalidConfig", field })
    }).pipe(Effect.withConfigProvider(ConfigProvider.fromJson({})))
  )
})
