import { describe, expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Redacted, Stream, TestClock } from "effect"
import { Agent, Compactor, Errors, Provider, Run, Session } from "surefoot"
import * as Fallback from "surefoot/providers/Fallback"
import * as Model from "surefoot/providers/Model"
import * as RateLimit from "surefoot/providers/RateLimit"
import * as Pool from "surefoot/team/Pool"
import { given, hooksOf } from "../support/agents.js"
import { scopedModelServer } from "../support/ModelServer.js"

const agent = Agent.make({ name: "a", maxOutputTokens: 1000 })
const words = "word ".repeat(300)

/** A pool, a server with this script, and a way to run under both. */
const setUp = (script, tokens = 5000, model = "compatible/test", options = {}) =>
  Effect.gen(function* () {
    const server = yield* scopedModelServer(script)
    const pool = yield* Pool.make({ name: "p", tokens })
    const settings = { baseUrl: server.url, apiKey: Redacted.make("key"), maxRetryDelay: 1, ...options }
    const provider = Model.layer(model, settings)
    const run = (effect, layer = provider) => Effect.provide(effect, [layer, Pool.layer(pool)])
    const spent = Effect.map(pool.balance, ({ spent, reserved }) => (expect(reserved.tokens).toBe(0), spent.tokens))
    return { server, pool, provider, run, spent }
  })

/** A layer of a user's own around a provider. */
const around = (respond) =>
  Layer.map((context) => {
    const inner = Context.get(context, Provider)
    return Context.make(Provider, { model: inner.model, respond: (request, emit) => respond(inner, request, emit) })
  })

const raising = (maxOutputTokens) =>
  around((inner, request, emit) => inner.respond({ ...request, maxOutputTokens }, emit))

const test = (title, body) => it.scopedLive(title, () => given([], body))

describe("a reservation covers what is sent", () => {
  it.scopedLive.each([
    ["compatible/test", { max_tokens: 64_000 }],
    ["compatible/test", { max_completion_tokens: "64000" }],
    ["compatible/test", { max_tokens: null }],
    ["compatible/test", { n_predict: -1 }],
    ["compatible/test", { n: 8 }],
    ["compatible/test", { reasoning: { max_tokens: 4500 } }],
    ["openai/gpt-5", { max_output_tokens: 64_000 }],
    ["openai/gpt-5", { instructions: words.repeat(4) }],
    ["anthropic/claude-sonnet-4-5", { max_tokens: 64_000 }],
    ["anthropic/claude-sonnet-4-5", { thinking: { type: "enabled", budget_tokens: 32_000 } }],
    ["gemini/gemini-2.5-flash", { generationConfig: { maxOutputTokens: 64_000 } }],
    ["gemini/gemini-2.5-flash", { generation_config: { candidate_count: 8 } }],
    ["gemini/gemini-2.5-flash", { generationConfig: { thinkingConfig: { thinkingBudget: 24_000 } } }],
    ["gemini/gemini-2.5-flash", { generationConfig: null }]
  ])("of %s with the options %j", ([model, options]) =>
    given([], function* () {
      const { server, run } = yield* setUp(["ok"], 5000, model)
      const prompt = (name) => run(Run.prompt(agent, "go", { providerOptions: { [name]: options } }))
      expect(yield* Effect.flip(prompt(model.split("/")[0]))).toMatchObject({ _tag: "BudgetExhausted" })
      expect([server.requests, (yield* Session.list()).items]).toEqual([[], []])
      expect((yield* prompt("another")).text).toBe("ok")
    })
  )

  test("when a layer raises the bound, or takes it away", function* () {
    const { server, provider, run, spent } = yield* setUp(["ok"])
    for (const bound of [64_000, undefined]) {
      const error = yield* Effect.flip(run(Run.prompt(agent, "go"), raising(bound)(provider)))
      expect([error._tag, server.requests, yield* spent]).toEqual(["BudgetExhausted", [], 0])
    }
    yield* run(Run.prompt(agent, "go"), raising(4500)(provider))
    expect(yield* spent).toBe(15)
  })

  test("when a fallback has options of its own", function* () {
    const { server, provider, run, spent } = yield* setUp([{ status: 503, body: {} }], 5000, undefined, { retries: 0 })
    const backup = Model.layer("anthropic/test", { baseUrl: server.url, apiKey: Redacted.make("key") })
    const prompt = Run.prompt(agent, "go", { providerOptions: { anthropic: { max_tokens: 64_000 } } })
    const error = yield* Effect.flip(run(prompt, Fallback.to(backup)(provider)))
    expect([error._tag, server.requests.length, yield* spent]).toEqual(["BudgetExhausted", 1, 0])
  })

  test("when a layer asks several times, in turn or at once, and the pool has room for one at a time", function* () {
    const { provider, run, spent } = yield* setUp(() => "ok", 1500)
    for (const concurrency of [1, 3]) {
      const bestOf = around((inner, request) =>
        Effect.map(
          Effect.replicateEffect(
            inner.respond(request, () => Effect.void),
            3,
            { concurrency }
          ),
          ([first]) => first
        )
      )
      yield* run(Run.prompt(agent, "go"), bestOf(provider))
    }
    expect(yield* spent).toBe(6 * 15)
  })

  test("and a layer's own price for the reply stands", function* () {
    const { provider, run, pool } = yield* setUp(["ok"])
    const priced = around((inner, request, emit) =>
      Effect.map(inner.respond(request, emit), (one) => ({ ...one, cost: 2 }))
    )
    yield* run(Run.prompt(agent, "go"), priced(provider))
    expect((yield* pool.balance).spent).toMatchObject({ tokens: 15, cost: 2 })
  })

  test("when a Compactor asks a model, or only says what it used", function* () {
    const { server, provider, run, spent } = yield* setUp(() => "ok", 50_000, undefined, { contextWindow: 2000 })
    const history = Array.from({ length: 8 }, (_, index) => ({
      role: index % 2 ? "assistant" : "user",
      content: [{ type: "text", text: words }]
    }))
    const prompt = (compact) => run(Effect.provideService(Run.prompt(agent, "go", { history }), Compactor, { compact }))
    const usage = { inputTokens: 700, outputTokens: 0, cachedTokens: 0, cacheWriteTokens: 0, reasoningTokens: 0 }
    yield* prompt(() => Effect.succeed({ text: "Notes", usage }))
    expect(yield* spent).toBe(715)
    const asking = (maxOutputTokens) => (messages) =>
      Effect.flatMap(Provider, ({ respond }) =>
        respond({ session: "s", step: 1, instructions: "", messages, tools: [], maxOutputTokens }, () => Effect.void)
      ).pipe(
        Effect.map(({ usage }) => ({ text: "Notes", usage })),
        Effect.provide(provider)
      )
    yield* prompt(asking(100))
    expect(yield* spent).toBe(745)
    expect([(yield* Effect.flip(prompt(asking(64_000))))._tag, server.requests.length]).toEqual(["BudgetExhausted", 3])
  })
})

describe("a reply that was cut is charged by estimate", () => {
  const aboutOneReply = expect.toSatisfy((tokens) => tokens >= 300 && tokens < 600)
  const cut = { text: words, fault: "stall" }

  test("at a deadline, until the pool refuses", function* () {
    const { server, run, spent } = yield* setUp(() => cut, 2200)
    const tags = []
    for (let count = 0; count < 5; count++) {
      tags.push((yield* Effect.flip(run(Run.prompt(agent, "go", { deadline: 400 }))))._tag)
    }
    expect(tags.at(-1)).toBe("BudgetExhausted")
    expect(server.requests.length).toBeLessThan(5)
    expect(yield* spent).toBeGreaterThan(1100)
  })

  test("at a cancel, and when its reader leaves", function* () {
    const { run, spent } = yield* setUp(() => cut)
    const isText = ({ _tag }) => _tag === "TextDelta"
    const events = Run.stream(agent, "go", { session: "s" })
    yield* Effect.flip(run(Stream.runForEach(events, (event) => (isText(event) ? Session.cancel("s") : Effect.void))))
    const first = yield* spent
    yield* run(Stream.runDrain(Stream.takeUntil(Run.stream(agent, "go"), isText)))
    expect([first, (yield* spent) - first]).toEqual([aboutOneReply, aboutOneReply])
  })

  test("when a hook refuses it", function* () {
    const { run, spent } = yield* setUp(() => cut)
    const hooks = hooksOf({ onDeltas: () => Effect.succeed({ refuse: "No." }) })
    expect((yield* Effect.flip(run(Effect.provide(Run.prompt(agent, "go"), hooks))))._tag).toBe("Refused")
    expect(yield* spent).toEqual(aboutOneReply)
  })

  test("in a call's arguments, which no delta shows", function* () {
    const script = [{ calls: [{ name: "write", input: { words } }], fault: "close" }]
    const { run, spent } = yield* setUp(script, 5000, undefined, { retries: 0 })
    yield* Effect.flip(run(Run.prompt(agent, "go")))
    expect(yield* spent).toEqual(aboutOneReply)
  })

  test("at each retry, which stops when the pool is spent, while a request that was turned away is free", function* () {
    const script = ({ index }) => (index < 2 ? { status: 503, body: {} } : { text: words, fault: "close" })
    const { server, run, spent } = yield* setUp(script, 1800, undefined, { retries: 20 })
    expect((yield* Effect.flip(run(Run.prompt(agent, "go"))))._tag).toBe("BudgetExhausted")
    expect([server.requests.length, (yield* spent) / 2]).toEqual([4, aboutOneReply])
  })

  const truncated = new Errors.ProviderUnavailable({ reason: "truncated", message: "Cut." })
  const own = (respond) => Layer.succeed(Provider, { model: { provider: "own", id: "m" }, respond })
  const whole = { content: [{ type: "text", text: "ok" }], finish: "stop", usage: { outputTokens: 15 } }

  test("from a user's own provider", function* () {
    const { run, spent } = yield* setUp([])
    const retrying = own((_, emit) =>
      emit([{ _tag: "TextDelta", text: words }]).pipe(
        Effect.zipRight(emit([{ _tag: "Restart", error: truncated }])),
        Effect.as(whole)
      )
    )
    yield* run(Run.prompt(agent, "go"), retrying)
    const first = yield* spent
    yield* Effect.flip(
      run(
        Run.prompt(agent, words, { deadline: 200 }),
        own(() => Effect.never)
      )
    )
    expect([first, (yield* spent) - first]).toEqual([aboutOneReply, aboutOneReply])
  })

  test("but not one that never left a rate limit's queue", function* () {
    const { provider, run, spent } = yield* setUp(["ok"])
    const limited = (yield* RateLimit.make({ requests: { limit: 1, per: "1 hour" } })).wrap(provider)
    yield* run(Run.prompt(agent, "go"), limited)
    yield* Effect.flip(run(Run.prompt(agent, words, { deadline: 200 }), limited))
    expect(yield* spent).toBe(15)
  })

  it.scoped("and a retry that waits for the pool lets go of a slot that the pool's holder waits for", () =>
    given([], function* () {
      const { run, pool } = yield* setUp([], 2300)
      const [began, queued] = [yield* Deferred.make(), yield* Deferred.make()]
      let attempts = 0
      const flaky = own((_, emit) =>
        Effect.gen(function* () {
          if (attempts++ > 0) return whole
          yield* Effect.zipRight(Deferred.succeed(began, 0), Deferred.await(queued))
          yield* emit([{ _tag: "TextDelta", text: words }])
          yield* emit([{ _tag: "Restart", error: truncated }])
          return whole
        })
      )
      const observer = ({ _tag }) => (_tag === "Queued" ? Deferred.succeed(queued, 0) : Effect.void)
      const limited = (yield* RateLimit.make({ concurrency: 1, observer })).wrap(flaky)
      const start = Effect.fork(run(Run.prompt(agent, "go"), limited))
      const both = yield* Effect.fork(
        Effect.forEach([yield* Effect.zipLeft(start, Deferred.await(began)), yield* start], Fiber.join)
      )
      while ((yield* Fiber.poll(both))._tag === "None") yield* TestClock.adjust("1 second")
      expect((yield* Fiber.join(both)).map(({ text }) => text)).toEqual(["ok", "ok"])
      expect([attempts, (yield* pool.balance).spent.tokens]).toEqual([3, aboutOneReply])
    })
  )
})
