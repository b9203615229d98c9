import { expect, it } from "@effect/vitest"
import { Context, Effect, Metric, Option, Tracer } from "effect"
import { Agent, Answer, Compactor, Errors, Run, Session } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { testFile } from "../stores/support/harness.js"
import { given, tool } from "../support/agents.js"

const script = [
  { calls: [{ name: "look", input: { q: "secret input" } }], usage: { inputTokens: 7, outputTokens: 3 } },
  "secret answer"
]
const tools = [tool("look", () => Effect.succeed("secret result"))]

const spansOf = (effect) =>
  Effect.gen(function* () {
    const spans = []
    const native = yield* Effect.tracer
    const span = (...args) => spans[spans.push(native.span(...args)) - 1]
    yield* Effect.withTracer(Effect.ignore(effect), Tracer.make({ span, context: native.context }))
    return spans.map(({ name, parent, attributes, traceId, spanId, links, status }) => ({
      name,
      id: `${traceId}/${spanId}`,
      links: links.map(({ span }) => `${span.traceId}/${span.spanId}`),
      exit: status.exit._tag,
      parent: Option.getOrUndefined(parent)?.name,
      ...Object.fromEntries(attributes)
    }))
  })

it.effect("a turn, its steps and its calls are spans by OpenTelemetry's names, with no content", () =>
  given(script, function* () {
    const spans = yield* spansOf(Run.prompt(Agent.make({ name: "a", tools }), "secret prompt", { session: "s" }))
    const parent = "invoke_agent a"
    expect(spans).toMatchObject([
      { name: parent, "gen_ai.agent.name": "a", "gen_ai.conversation.id": "s", "gen_ai.usage.input_tokens": 7 },
      {
        name: "chat scripted",
        parent,
        "gen_ai.provider.name": "scripted",
        "gen_ai.response.finish_reasons": ["calls"]
      },
      { name: "execute_tool look", parent, "gen_ai.tool.call.id": "call00001" },
      { name: "chat scripted", parent }
    ])
    expect(JSON.stringify(spans)).not.toContain("secret")
  })
)

it.effect("spans hold content when the agent asks for it", () =>
  given(script, function* () {
    const text = JSON.stringify(
      yield* spansOf(Run.prompt(Agent.make({ name: "a", tools, traceContent: true }), "secret prompt"))
    )
    for (const part of ["prompt", "input", "result", "answer"]) expect(text).toContain(`secret ${part}`)
  })
)

it.effect("a failure is named on its spans", () =>
  given([new Errors.QuotaExceeded()], function* () {
    const spans = yield* spansOf(Run.prompt(Agent.make({ name: "a" }), "go"))
    expect(spans.map((span) => span["error.type"])).toEqual(["QuotaExceeded", "QuotaExceeded"])
  })
)

it.effect("with no tracer no span is made, and metrics are still counted", () =>
  given(
    script,
    function* () {
      let parent
      const look = tool("look", () =>
        Effect.map(Effect.context(), (context) => void (parent = Context.getOption(context, Tracer.ParentSpan)))
      )
      yield* Run.prompt(Agent.make({ name: "metered", tools: [look] }), "go")
      expect(parent).toEqual(Option.none())
      const state = (name, ...labels) =>
        Metric.unsafeSnapshot().find(
          ({ metricKey }) =>
            metricKey.name === name && labels.every((label) => metricKey.tags.some(({ value }) => value === label))
        ).metricState
      expect(state("gen_ai.client.token.usage", "metered-model", "input")).toMatchObject({ count: 2, sum: 7 })
      expect(state("gen_ai.client.operation.duration", "metered", "invoke_agent").count).toBe(1)
    },
    { id: "metered-model" }
  )
)

/** The series of a metric that have this label's value, each as its labels and its state. */
const seriesOf = (name, value) =>
  Metric.unsafeSnapshot()
    .filter(({ metricKey }) => metricKey.name === name && metricKey.tags.some((tag) => tag.value === value))
    .map(({ metricKey, metricState }) => ({
      ...Object.fromEntries(metricKey.tags.map(({ key, value }) => [key, value])),
      ...metricState
    }))

const sum = (spans, operation, attribute) =>
  spans.filter(({ name }) => name.startsWith(operation)).reduce((total, span) => total + span[attribute], 0)

const using = (inputTokens, reply) => ({ ...reply, usage: { inputTokens } })
const dollarAToken = { price: { input: 1e6, output: 1e6 } }

const pay = tool("pay", (_, call) => Effect.as(call.approve("Pay?"), "paid"))
const child = Agent.make({ name: "child", tools: [pay] })
const hire = tool("hire", (_, call) => Effect.map(call.delegate(child, "go"), ({ text }) => text))
const boss = Agent.make({ name: "boss", tools: [hire] })
const pausing = [
  using(1, { calls: [{ name: "hire" }] }),
  using(10, { calls: [{ name: "pay" }] }),
  using(100, { text: "paid" }),
  using(1000, { text: "done" })
]
const allow = Effect.flatMap(Session.get("s"), ({ requests }) =>
  Run.resume(boss, "s", { answers: { [requests[0].request]: Answer.allow() } })
)

it.live("a turn whose child pauses counts each token once, has no error, and is linked from its resume", () =>
  given(
    pausing,
    function* () {
      // Each run has a connection and a tracer of its own, so only the file joins them.
      const path = testFile()
      const apart = (run) =>
        spansOf(run.pipe(Effect.provide(Sqlite.layer({ path })), Effect.tagMetrics("test", "paused child")))
      const first = yield* apart(Run.prompt(boss, "go", { session: "s", tenant: "acme" }))
      const second = yield* apart(allow)
      const spans = [...first, ...second]
      for (const operation of ["chat", "invoke_agent"]) {
        expect(sum(spans, operation, "gen_ai.usage.input_tokens")).toBe(1111)
        expect(sum(spans, operation, "surefoot.cost")).toBe(1111)
      }
      expect(spans.filter((span) => span.exit !== "Success" || "error.type" in span)).toEqual([])
      expect(spans.filter((span) => span["surefoot.paused"]).map(({ name }) => name)).toEqual([
        "invoke_agent boss",
        "execute_tool hire",
        "invoke_agent child",
        "execute_tool pay"
      ])
      expect(new Set(spans.map((span) => span["surefoot.tenant"]))).toEqual(new Set(["acme"]))
      const runs = (all) => all.filter(({ name }) => name.startsWith("invoke_agent"))
      expect(runs(first).map(({ links }) => links)).toEqual([[], []])
      expect(runs(second).map(({ links }) => links)).toEqual(runs(first).map(({ id }) => [id]))

      expect(seriesOf("surefoot.cost", "paused child")).toMatchObject([
        { "gen_ai.agent.name": "boss", "surefoot.tenant": "acme", count: 1001 },
        { "gen_ai.agent.name": "child", "surefoot.tenant": "acme", count: 110 }
      ])
      for (const name of ["gen_ai.invoke_agent.duration", "gen_ai.execute_tool.duration"]) {
        expect(seriesOf(name, "paused child").map((one) => [one.count, one["error.type"]])).toEqual([
          [2, undefined],
          [2, undefined]
        ])
      }
      const listed = yield* Effect.provide(Session.list(), Sqlite.layer({ path }))
      expect(listed.items).toMatchObject([
        { agent: "child", tenant: "acme", cost: 110 },
        { agent: "boss", tenant: "acme", cost: 1111 }
      ])
    },
    dollarAToken
  )
)

it.effect("the next turn has no link, and neither has the resume of a turn that was not traced", () =>
  given([...pausing, "again"], function* () {
    yield* spansOf(Effect.withTracerEnabled(Run.prompt(boss, "go", { session: "s" }), false))
    const spans = yield* spansOf(Effect.zipRight(allow, Run.prompt(boss, "more", { session: "s" })))
    expect(spans.flatMap((span) => span["surefoot.turn"] ?? [])).toEqual([1, 1, 2])
    expect(spans.flatMap(({ links }) => links)).toEqual([])
    expect(spans.filter((span) => "surefoot.cost" in span || "surefoot.tenant" in span)).toEqual([])
  })
)

it.effect("every metric has the labels of Effect.tagMetrics, and the conventions' names", () => {
  const usage = { inputTokens: 50, outputTokens: 9, cachedTokens: 20, cacheWriteTokens: 5, reasoningTokens: 4 }
  const replies = [{ calls: [{ name: "look" }], usage, model: "flash-001" }, new Errors.QuotaExceeded(), "untagged"]
  return given(
    replies,
    function* () {
      const agent = Agent.make({ name: "a", tools, temperature: 0 })
      const spans = yield* spansOf(Effect.tagMetrics(Run.prompt(agent, "go"), "region", "north"))
      yield* Run.prompt(agent, "go")
      expect(spans[1]).toMatchObject({
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.temperature": 0,
        "gen_ai.usage.cache_read.input_tokens": 20,
        "gen_ai.usage.cache_write.input_tokens": 5,
        "gen_ai.usage.reasoning.output_tokens": 4
      })
      const inference = (name) => seriesOf(`gen_ai.client.inference.${name}`, "north")
      const counters = ["input", "output", "cache_read.input", "cache_write.input", "reasoning.output"]
      expect(counters.map((name) => inference(`usage.${name}_tokens`).map(({ count }) => count))).toEqual(
        Object.values(usage).map((count) => [count])
      )
      expect(inference("operation.input_tokens")).toMatchObject([
        { "gen_ai.response.model": "flash-001", count: 1, sum: 50 },
        { "error.type": "QuotaExceeded", count: 1, sum: 0 }
      ])
      expect(inference("duration")).toHaveLength(2)
      expect(seriesOf("gen_ai.client.operation.duration", "north")).toHaveLength(4)
      expect(seriesOf("gen_ai.client.token.usage", "north").map(({ sum }) => sum)).toEqual([50, 9])
    },
    { provider: "gemini", id: "flash" }
  )
})

it.effect("what a Compactor reports is counted", () =>
  given(
    () => using(1, { text: "word ".repeat(600) }),
    function* () {
      const summary = { text: "notes", model: "small", usage: { inputTokens: 500 }, cost: 2 }
      const history = ["user", "assistant", "user", "assistant"].map((role) => ({ role, content: "word ".repeat(600) }))
      const run = Run.prompt(Agent.make({ name: "a" }), "go", { history }).pipe(
        Effect.provideService(Compactor, { compact: () => Effect.succeed(summary) })
      )
      expect(yield* spansOf(run)).toMatchObject([
        { "gen_ai.usage.input_tokens": 501, "surefoot.cost": 3 },
        { name: "chat compactor", "gen_ai.response.model": "small", "surefoot.cost": 2 },
        { name: "chat scripted" }
      ])
    },
    { ...dollarAToken, contextWindow: 2000 }
  )
)

it.effect("tenants after the first 1,000 share one label", () =>
  given(
    () => "hi",
    function* () {
      const agent = Agent.make({ name: "crowded" })
      for (let at = 0; at < 1100; at++) yield* Run.prompt(agent, "go", { tenant: `tenant ${at}` })
      const all = seriesOf("gen_ai.invoke_agent.duration", "crowded")
      expect(all.length).toBeLessThanOrEqual(1001)
      expect(all.reduce((total, { count }) => total + count, 0)).toBe(1100)
      expect(all.at(-1)["surefoot.tenant"]).toBe("_OTHER")
    }
  )
)
