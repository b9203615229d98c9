import { Effect, type Layer, Schema, Stream } from "effect"
import { Agent, Hooks, type Provider, Run, Sandbox, Tool } from "surefoot"
import * as InMemory from "surefoot/stores/InMemory"
import { expect } from "vitest"

/** Runs a turn with a model and a store in memory. */
export const inTurn = <A, E, R, E2>(effect: Effect.Effect<A, E, R>, model: Layer.Layer<Provider, E2>) =>
  Effect.runPromise(
    Effect.provide(effect, [model, InMemory.layer, Sandbox.none, Hooks.layer([])]) as Effect.Effect<A, E | E2>
  )

export const weatherTool = (asked: Array<string> = []) =>
  Tool.make({
    name: "weather",
    description: "The temperature in a city, in degrees Celsius",
    input: Schema.Struct({ city: Schema.String }),
    sideEffect: "none",
    run: ({ city }) => Effect.sync(() => (asked.push(city), { celsius: 21 }))
  })

type Model = Layer.Layer<Provider, unknown>

/** What every model must do, whether it is scripted, mocked, tiny or live. Each prompt says what to answer. */
export const contract = {
  "streams text": async (model: Model) => {
    const events = [
      ...(await inTurn(Stream.runCollect(Run.stream(Agent.make({ name: "a" }), "Say: Hello from here")), model))
    ]
    const text = events.map((event) => (event._tag === "TextDelta" ? event.text : "")).join("")
    expect(text).toContain("Hello from here")
    expect(events.at(-1)).toMatchObject({ _tag: "TurnEnded", status: "completed", report: { text, finish: "stop" } })
  },
  "runs a tool loop": async (model: Model) => {
    const asked: Array<string> = []
    const agent = Agent.make({ name: "a", instructions: "Use your tools.", tools: [weatherTool(asked)] })
    const report = await inTurn(Run.prompt(agent, "How warm is it in Oslo?"), model)
    expect(asked).toEqual(["Oslo"])
    expect(report).toMatchObject({ steps: 2, text: expect.stringContaining("21") })
    expect(report.usage.outputTokens).toBeGreaterThan(0)
  },
  "gives typed output": async (model: Model) => {
    const output = Schema.Struct({ capital: Schema.String, note: Schema.optional(Schema.String) })
    const report = await inTurn(Run.prompt(Agent.make({ name: "a", output }), "Name the capital of Norway."), model)
    expect(report.output.capital).toBe("Oslo")
  }
}
