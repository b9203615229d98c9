import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Logger, Schema, Stream } from "effect"
import { Agent, Answer, Errors, Hooks, Run, Session, Store, Tool } from "surefoot"
import * as Model from "surefoot/providers/Model"
import * as Team from "surefoot/team/Team"
import { Scripted } from "surefoot/testing"
import { eachWire, modelAt, respond } from "../providers/ask.js"
import { inTurn } from "../providers/contract.js"
import { resultsIn, tool } from "../support/agents.js"
import { modelServer } from "../support/ModelServer.js"

const [look, pay] = ["look", "pay"].map((name) => tool(name, () => Effect.succeed(name)))
const Total = Schema.Struct({ total: Schema.Number, due: Schema.Date })
const total = Tool.make({
  name: "total",
  description: "Adds up",
  input: Schema.Struct({ items: Schema.Array(Schema.Number) }),
  output: Total,
  final: true,
  run: ({ items }) =>
    items.length === 0
      ? new Errors.ToolFailure({ message: "Nothing to add." })
      : Effect.succeed({ total: items.reduce((a, b) => a + b), due: new Date(0) })
})

const noticesOf = (events: Iterable<{ _tag: string; message?: string }>) =>
  [...events].flatMap(({ _tag, message }) => (_tag === "Notice" ? message : []))

describe.each(eachWire)("on the %s wire", (_, model) => {
  it("a forced final tool takes one request, and its result is the typed output", async () => {
    const server = await modelServer([{ calls: [{ name: "total", input: { items: [1, 2] } }] }])
    const agent = Agent.make({ name: "a", tools: [look, total], output: Total, toolChoice: { name: "total" } })
    const report = await inTurn(Run.prompt(agent, "Add"), modelAt(server, model))
    expect(report).toMatchObject({ output: { total: 3, due: new Date(0) }, steps: 1 })
    expect(server.requests.map(({ toolChoice, output }) => [toolChoice, output])).toEqual([["total", undefined]])
  })

  it.each(["required", "none"] as const)(
    "toolChoice %s holds for the first step only, and keeps the tools",
    async (toolChoice) => {
      let runs = 0
      const server = await modelServer([{ calls: [{ name: "count" }] }, "Done."])
      const agent = Agent.make({ name: "a", tools: [tool("count", () => Effect.sync(() => ++runs))], toolChoice })
      await inTurn(Run.prompt(agent, "Go"), modelAt(server, model))
      expect(server.requests.map((one) => [one.toolChoice, one.tools.length])).toEqual([
        [toolChoice, 1],
        [undefined, 1]
      ])
      expect(runs).toBe(toolChoice === "none" ? 0 : 1)
    }
  )
})

describe("toolChoice", () => {
  it.effect("beforeStep decides it for any step, and a call of another tool does not run", () => {
    const model = Scripted.make([Scripted.call("look"), Scripted.call("look"), "Done."])
    const hook = Hooks.make({
      name: "plan",
      beforeStep: ({ step }) => Effect.succeed({ toolChoice: (["auto", { name: "pay" }, "none"] as const)[step - 1] })
    })
    return Effect.gen(function* () {
      yield* Run.prompt(Agent.make({ name: "a", tools: [look, pay], toolChoice: "required" }), "Go")
      expect(model.requests.map(({ toolChoice, tools }) => [toolChoice, tools.length])).toEqual([
        [undefined, 2],
        [{ name: "pay" }, 2],
        [undefined, 0]
      ])
      expect(resultsIn(model.requests[2]).at(-1)).toMatchObject({
        isError: true,
        text: expect.stringContaining("Only pay may be called now")
      })
    }).pipe(Effect.provide(Hooks.layer([hook])), Effect.provide(model.layer))
  })

  it.effect("a model that does not make the call is told to, and after that it is said", () => {
    const model = Scripted.make(["No.", Scripted.call("pay"), "Paid.", "No.", "No."])
    const agent = Agent.make({ name: "a", tools: [pay], toolChoice: { name: "pay" }, outputRetries: 1 })
    return Effect.gen(function* () {
      expect((yield* Run.prompt(agent, "Go")).text).toBe("Paid.")
      expect(model.requests.map(({ toolChoice }) => toolChoice)).toEqual([{ name: "pay" }, { name: "pay" }, undefined])
      expect(noticesOf(yield* Stream.runCollect(Run.stream(agent, "Go")))).toEqual([
        "The model was to call pay, and has not."
      ])
    }).pipe(Effect.provide(model.layer))
  })

  it.effect("it cannot switch a tool on, or name one that the agent lacks", () => {
    const model = Scripted.make(["No."])
    const hidden = Agent.make({ name: "a", tools: [{ ...pay, enabled: false }], toolChoice: { name: "pay" } })
    const typo = Hooks.layer([{ name: "typo", beforeStep: () => Effect.succeed({ toolChoice: { name: "py" } }) }])
    return Effect.gen(function* () {
      expect(noticesOf(yield* Stream.runCollect(Run.stream(hidden, "Go")))).toEqual([
        expect.stringContaining("switched off")
      ])
      expect(model.requests[0]!.tools).toEqual([])
      expect(yield* Effect.flip(Effect.provide(Run.prompt(hidden, "Go"), typo))).toMatchObject({
        reason: "invalid-decision"
      })
      for (const toolChoice of ["required", { name: "py" }, "any"] as const) {
        expect((yield* Effect.flip(Agent.check(Agent.make({ name: "a", toolChoice } as never)))).message).toContain(
          "toolChoice"
        )
      }
    }).pipe(Effect.provide(model.layer))
  })

  it.effect("none still lets a typed answer come through its tool", () => {
    const model = Scripted.make([Scripted.call("final_answer", { value: 7 })])
    const agent = Agent.make({ name: "a", tools: [pay], toolChoice: "none", output: Schema.Number })
    return Effect.gen(function* () {
      expect((yield* Run.prompt(agent, "Go")).output).toBe(7)
      expect(model.requests[0]!.tools.map(({ name }) => name)).toEqual(["final_answer"])
    }).pipe(Effect.provide(model.layer))
  })
})

describe("a final tool", () => {
  const adding = (...items: Array<number>) => ({ name: "total", input: { items } })

  it.effect("does not end the turn when it fails, and ends it at the last step allowed", () => {
    const model = Scripted.make([{ calls: [adding()] }, { calls: [adding(1), adding(2)] }])
    const agent = Agent.make({ name: "a", tools: [total], output: Total, maxSteps: 2 })
    return Effect.map(Effect.provide(Run.prompt(agent, "Go"), model.layer), ({ output }) =>
      expect(output.total).toBe(1)
    )
  })

  it.effect("waits for the step's other calls, across a pause, in an entry that an older node will not misread", () => {
    const model = Scripted.make([{ calls: [adding(5), { name: "pay" }] }])
    const agent = Agent.make({ name: "a", tools: [total, { ...pay, approval: true }], output: Total })
    return Effect.gen(function* () {
      const { requests } = yield* Effect.flip(Run.prompt(agent, "Go", { session: "s" }))
      const report = yield* Run.resume(agent, "s", { answers: { [requests[0].request]: Answer.allow() } })
      expect([report.output.total, model.requests.length]).toEqual([5, 1])
      const entries = yield* (yield* Store).read("s")
      expect(entries.filter(({ v }) => v === 2).map(({ fact }) => fact._tag)).toEqual(["Replied"])
    }).pipe(Effect.provide(model.layer))
  })

  it.effect("gives an agent with no schema its result as text, and fails one whose schema it does not fit", () => {
    const model = Scripted.make(() => ({ calls: [adding(1)] }))
    return Effect.gen(function* () {
      const { output } = yield* Run.prompt(Agent.make({ name: "a", tools: [total] }), "Go")
      expect(JSON.parse(output)).toMatchObject({ total: 1 })
      const error = yield* Effect.flip(
        Run.prompt(Agent.make({ name: "a", tools: [total], output: Schema.Boolean }), "Go")
      )
      expect([error._tag, model.requests.length]).toEqual(["OutputMismatch", 2])
    }).pipe(Effect.provide(model.layer))
  })

  it.effect("ends a subagent's turn and a team member's, but not one that was steered meanwhile", () => {
    const child = Agent.make({ name: "child", tools: [total], output: Total })
    const steer = tool(
      "steer",
      (_, call) => Effect.zipRight(Session.steer(call.session, "Also this"), Effect.yieldNow()),
      { final: true }
    )
    const second = Agent.make({ name: "second", tools: [Agent.asTool(child, { description: "Adds" }), steer] })
    const team = Team.make([Agent.make({ name: "first", tools: [Team.handoff("second", "Goes on")] }), second])
    const script = [
      Scripted.call(team.tools[0].name, { reason: "Yours" }),
      Scripted.call("child", { task: "Add" }),
      { calls: [adding(4)] }
    ]
    const model = Scripted.make([...script, Scripted.call("steer"), "Both done."])
    return Effect.gen(function* () {
      expect((yield* Run.prompt(team, "Go")).output).toBe("Both done.")
      expect(resultsIn(model.requests[3]).at(-1).text).toContain('"total":4')
    }).pipe(Effect.provide(model.layer))
  })
})

describe("a slip in a call's arguments", () => {
  const seen: Array<unknown> = []
  const input = Schema.Struct({
    ids: Schema.Array(Schema.Struct({ n: Schema.Number })),
    note: Schema.optional(Schema.String)
  })
  const send = Tool.make({
    name: "send",
    description: "",
    input,
    approval: true,
    run: (given) => Effect.sync(() => seen.push(given))
  })
  const meant = { ids: [{ n: 1 }], note: "[1]" }
  const text = JSON.stringify(meant)
  const outcome = (given: string) =>
    Effect.provide(
      Effect.merge(Run.prompt(Agent.make({ name: "a", tools: [send] }), "Go")),
      Scripted.make([Scripted.call("send", given), "Refused."]).layer
    )

  it.effect.each([
    ["streamed twice", text + text],
    ["after an empty object", `{}${text}`],
    ["a list as a string", JSON.stringify({ ...meant, ids: '[{"n":1}]' })],
    ["an item as a string", JSON.stringify({ ...meant, ids: ['{"n":1}'] })],
    ["all as a string", JSON.stringify(text)]
  ])("is mended before approval: %s", ([, given]) =>
    Effect.map(outcome(given), (result) =>
      expect(result).toMatchObject({ _tag: "Suspended", requests: [{ input: meant }] })
    )
  )

  it.effect.each([
    ["two different objects", text + text.replace('"n":1', '"n":2')],
    ["a list whose number would be rounded", JSON.stringify({ ids: '[{"n":1234567890123456789}]' })]
  ])("is not guessed at: %s", ([, given]) =>
    Effect.map(outcome(given), (result) => expect(result).toMatchObject({ text: "Refused." }))
  )

  it.effect.each(['<think>Hm {"n":1}</think>\n{"value":[2]}', '{"value":[2]}{"value":[2]}', '{"value":"[2]"}'])(
    "is mended in the answer %s",
    (answer) =>
      Effect.map(
        Effect.provide(
          Run.prompt(Agent.make({ name: "a", output: Schema.Array(Schema.Number) }), "Go"),
          Scripted.make([answer]).layer
        ),
        ({ output }) => expect(output).toEqual([2])
      )
  )
})

it("an option that is not known gets one warning", async () => {
  const lines: Array<string> = []
  const logger = Logger.replace(
    Logger.defaultLogger,
    Logger.make(({ message }) => void lines.push(String(message)))
  )
  const server = await modelServer(() => "Hi")
  const agent = Agent.make({ name: "a", topP: 1, tools: [{ ...pay, needsApproval: true }] } as never)
  const model = Model.layer("gemini/gemini-3-pro", { baseUrl: server.url, baseURL: "x" } as never)
  const twice = Effect.all([Agent.check(agent), respond({ providerOptions: { google: {}, openai: {} } })]).pipe(
    Effect.repeatN(1)
  )
  await Effect.runPromise(twice.pipe(Effect.provide(Layer.fresh(model)), Effect.provide(logger)))
  expect(lines).toEqual(["baseURL", "topP", "needsApproval", '"google"'].map((name) => expect.stringContaining(name)))
})

it.effect("a named tool is still demanded after the model has called another", () => {
  const model = Scripted.make([Scripted.call("look"), Scripted.call("pay"), "Done."])
  return Effect.gen(function* () {
    yield* Run.prompt(Agent.make({ name: "a", tools: [look, pay], toolChoice: { name: "pay" } }), "Go")
    expect(model.requests.map(({ toolChoice }) => toolChoice)).toEqual([{ name: "pay" }, { name: "pay" }, undefined])
    expect(resultsIn(model.requests[1])).toEqual([{ text: expect.stringContaining("Only pay"), isError: true }])
  }).pipe(Effect.provide(model.layer))
})

it.effect("a handoff beside a final call is refused, and a result that does not fit is mended by a resume", () => {
  const calls = [{ name: "transfer_to_b" }, { name: "total", input: { items: [1] } }]
  const model = Scripted.make([{ calls }])
  const teamWith = (output) =>
    Team.make([Agent.make({ name: "a", tools: [total, Team.handoff("b", "b")], output }), Agent.make({ name: "b" })])
  return Effect.gen(function* () {
    const error = yield* Effect.flip(Run.prompt(teamWith(Schema.Number), "Go", { session: "s" }))
    expect(error).toMatchObject({ _tag: "OutputMismatch", retryable: false })
    expect((yield* Run.resume(teamWith(Total), "s")).output.total).toBe(1)
    expect(resultsIn(yield* Session.get("s")).map(({ isError }) => isError)).toEqual([true, false])
  }).pipe(Effect.provide(model.layer))
})
