import { Schema as Legacy } from "@effect/schema"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Schema, TestClock } from "effect"
import { Agent, Run, Session } from "surefoot"
import * as JsonSchema from "surefoot/JsonSchema"
import { Scripted } from "surefoot/testing"
import { z } from "zod"
import { agentWith, given, resultsIn, tool } from "../support/agents.js"

const run = () => Effect.void

const schemas = {
  "effect/Schema": Schema.Struct({
    code: Schema.String.pipe(Schema.minLength(3)).annotations({ description: "A code" })
  }),
  "@effect/schema": Legacy.Struct({
    code: Legacy.String.pipe(Legacy.minLength(3)).annotations({ description: "A code" })
  }),
  Zod: z.object({ code: z.string().min(3).describe("A code") }),
  "JSON Schema": JsonSchema.make({
    type: "object",
    properties: { code: { type: "string", minLength: 3, description: "A code" } },
    required: ["code"]
  })
}

describe.each(Object.entries(schemas))("a schema from %s", (_, input) => {
  it.effect("gives its refinements and descriptions to the JSON Schema", () =>
    Effect.gen(function* () {
      const { tools } = yield* Agent.check(agentWith(tool("t", run, { input })))
      expect(tools[0].input).toMatchObject({
        type: "object",
        required: ["code"],
        properties: { code: { type: "string", minLength: 3, description: "A code" } }
      })
    })
  )

  it.effect("enforces them on input, and checks a result and an answer", () =>
    given(
      [{ calls: ["ab", "abc"].map((code) => ({ name: "t", input: { code } })) }, '{"code":"x"}', '{"code":"xyz"}'],
      function* (model) {
        const agent = Agent.make({
          name: "a",
          tools: [tool("t", Effect.succeed, { input, output: input })],
          output: input
        })
        expect((yield* Run.prompt(agent, "go")).output).toEqual({ code: "xyz" })
        expect(resultsIn(model.requests[1])).toEqual([
          { text: expect.stringContaining("- code: "), isError: true },
          { text: '{"code":"abc"}', isError: false }
        ])
      }
    )
  )
})

describe("Agent.check", () => {
  it.effect("gives a versioned manifest that is JSON", () =>
    Effect.gen(function* () {
      const tools = [tool("a", run, { approval: () => true, sideEffect: "none" })]
      const manifest = yield* Agent.check(Agent.make({ name: "n", tools, output: Schema.Number }))
      expect(JSON.parse(JSON.stringify(manifest))).toEqual({
        version: 1,
        name: "n",
        instructions: "",
        output: { type: "number" },
        tools: [
          {
            name: "a",
            description: "a",
            input: { type: "object", properties: {} },
            sideEffect: "none",
            approval: "sometimes"
          }
        ]
      })
    })
  )

  it.effect("spells out the root of a class, and keeps what a recursive schema refers to", () =>
    Effect.gen(function* () {
      class Order extends Schema.Class("Order")({ id: Schema.String }) {}
      const Tree = Schema.Struct({ kids: Schema.Array(Schema.suspend(() => Tree)) }).annotations({ identifier: "Tree" })
      const { tools } = yield* Agent.check(agentWith(tool("a", run, { input: Order }), tool("b", run, { input: Tree })))
      expect(tools[0].input).toEqual({
        type: "object",
        required: ["id"],
        properties: { id: { type: "string" } },
        additionalProperties: false
      })
      expect(tools[1].input).toMatchObject({
        properties: { kids: { items: { $ref: "#/$defs/Tree" } } },
        $defs: { Tree: {} }
      })
    })
  )

  it.effect("reports every problem at once, and a run makes the same check before it sends anything", () =>
    given([], function* (model) {
      const agent = Agent.make({
        name: "",
        maxSteps: 0,
        deadline: "never",
        output: z.bigint(),
        tools: [
          ...["", "x".repeat(65), "has space", "mcp__a__b", "twin", "twin"].map((name) => tool(name, run)),
          tool("text", run, { input: Schema.String }),
          tool("raw", run, { input: { type: "object" } }),
          tool("broken", undefined, { timeout: 0, sideEffect: "twice" }),
          null
        ]
      })
      const error = yield* Effect.flip(Agent.check(agent))
      const counts = Object.fromEntries(
        error.diagnostics.map(({ code }, _, all) => [code, all.filter((one) => one.code === code).length])
      )
      expect(counts).toEqual({
        "agent.invalid": 3,
        "output.schema": 1,
        "tool.name": 4,
        "tool.duplicate": 1,
        "tool.schema": 2,
        "tool.invalid": 4
      })
      expect((yield* Effect.flip(Run.prompt(agent, "hi"))).diagnostics).toEqual(error.diagnostics)
      expect([model.requests, (yield* Session.list()).items]).toEqual([[], []])
    })
  )

  it("an agent cannot be changed once it is made", () => {
    const tools = [tool("a", run)]
    const agent = Agent.make({ name: "n", tools })
    tools.push(tool("b", run))
    expect(agent.tools).toHaveLength(1)
    expect(() => (agent.name = "other")).toThrow(TypeError)
  })
})

describe("typed output", () => {
  const output = Schema.Struct({ at: Schema.DateFromString })
  const agent = Agent.make({ name: "a", output })
  const withTools = Agent.make({ name: "a", output, tools: [tool("t", run)] })
  const answer = { at: "2026-01-01T00:00:00.000Z" }

  it.effect("is native where the model has it", () =>
    given(
      ["```json\n" + JSON.stringify(answer) + "\n```"],
      function* (model) {
        expect((yield* Run.prompt(withTools, "when?")).output).toEqual({ at: new Date(answer.at) })
        expect(model.requests[0]).toMatchObject({ output: { required: ["at"] }, tools: [{ name: "t" }] })
        expect(model.requests[0].toolChoice).toBeUndefined()
      },
      { nativeOutput: "always" }
    )
  )

  it.effect("is a forced tool where it has not, which must be called alone", () =>
    given(
      [
        { calls: [{ name: "t" }, { name: "final_answer", input: answer }] },
        Scripted.call("final_answer", answer),
        "{}"
      ],
      function* (model) {
        expect((yield* Run.prompt(withTools, "when?")).output.at).toEqual(new Date(answer.at))
        expect(model.requests[0]).toMatchObject({
          toolChoice: "required",
          tools: [{ name: "t" }, { name: "final_answer" }]
        })
        expect(resultsIn(model.requests[1])[1]).toEqual({ text: expect.stringContaining("alone"), isError: true })
      },
      { nativeOutput: "without-tools" }
    )
  )

  it.effect("that is not an object travels inside one", () =>
    given([Scripted.call("final_answer", { value: [1, 2] })], function* (model) {
      const list = Agent.make({ name: "a", output: Schema.Array(Schema.Number) })
      expect((yield* Run.prompt(list, "go")).output).toEqual([1, 2])
      expect(model.requests[0]).toMatchObject({
        toolChoice: { name: "final_answer" },
        tools: [{ input: { required: ["value"] } }]
      })
    })
  )

  it.effect("that does not fit goes back with its issues, a bounded number of times, and the exchange is kept", () =>
    given(["no idea", '{"at":1}', "{}", JSON.stringify(answer)], function* (model) {
      const error = yield* Effect.flip(Run.prompt(agent, "when?", { session: "s" }))
      expect(error).toMatchObject({
        _tag: "OutputMismatch",
        text: "{}",
        issues: ["at: is missing"],
        report: { steps: 3 }
      })
      expect(model.requests[2].messages.at(-1).content[0].text).toContain("at: Expected string")
      expect((yield* Session.get("s")).messages).toHaveLength(6)
      expect((yield* Run.resume(agent, "s")).output.at).toEqual(new Date(answer.at))
    })
  )
})

it.effect("a wrong value for an optional field is told what the field takes", () =>
  given([Scripted.call("t", { n: null }), "Done."], function* (model) {
    const input = Schema.Struct({ n: Schema.optional(Schema.Number) })
    yield* Run.prompt(agentWith(tool("t", run, { input })), "Go")
    expect(resultsIn(model.requests[1])[0].text).toContain("n: Expected number, actual null")
  })
)

it.effect("a tool's sleep ends when a test moves its clock, right after it has forked the run", () =>
  given([Scripted.call("t"), "Done."], function* () {
    const running = yield* Effect.fork(Run.prompt(agentWith(tool("t", () => Effect.sleep("1 minute"))), "Go"))
    yield* TestClock.adjust("2 minutes")
    expect((yield* Fiber.join(running)).text).toBe("Done.")
  })
)
