import { expect, it } from "@effect/vitest"
import { Context, Effect, Metric, Option, Tracer } from "effect"
import { Agent, Errors, Run } from "surefoot"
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
    yield* Effect.withTracer(Effect.ignore(effect), Tracer.make({ span, context: (run) => run() }))
    return spans.map(({ name, parent, attributes }) => ({
      name,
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
