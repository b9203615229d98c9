import { describe, expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Logger, Schema, TestClock } from "effect"
import { Agent, Errors, Hooks, Provider, Run, Session, Store } from "surefoot"
import { Scripted } from "surefoot/testing"
import { agentWith, collect, given, hooksOf, resultsIn, streamedText, textIn, tool } from "../support/agents.js"

const decide = (decision) => () => Effect.succeed(decision)
const input = Schema.Struct({ n: Schema.Number })
const echo = tool("echo", ({ n }) => Effect.succeed(n), { input })
const agent = agentWith(echo)
const callThenText = [Scripted.call("echo", { n: 1 }), "done"]
const prompt = (hooks, who = agent) => Effect.provide(Run.prompt(who, "go", { session: "s" }), hooksOf(...hooks))
const stream = (hooks) => Effect.provide(collect(Run.stream(agent, "go", { session: "s" })), hooksOf(...hooks))
const journal = Effect.flatMap(Store, (store) => Effect.map(store.read("s"), JSON.stringify))

describe("before a turn or a step, hooks", () => {
  it.effect("add instructions and context, switch tools and set state, and their changes accumulate", () =>
    given(callThenText, function* (model) {
      const tools = [echo, tool("hidden", () => Effect.void, { enabled: false }), tool("shown", () => Effect.void)]
      const { events } = yield* Effect.provide(
        collect(Run.stream(Agent.make({ name: "a", instructions: "Own.", tools }), "go", { session: "s" })),
        hooksOf(
          {
            beforeTurn: decide({
              instructions: ["One."],
              state: { plan: "pro" },
              tools: { shown: false },
              notices: ["hello"]
            })
          },
          {
            beforeTurn: ({ state }) => Effect.succeed({ instructions: [`Plan ${state.plan}.`], context: ["today"] }),
            beforeStep: ({ step }) => Effect.succeed(step === 1 ? { context: ["brief"], tools: { hidden: true } } : {})
          }
        )
      )
      expect(model.requests.map(({ tools }) => tools.map(({ name }) => name))).toEqual([["echo", "hidden"], ["echo"]])
      expect(model.requests[1].instructions).toBe("Own.\n\nOne.\n\nPlan pro.")
      expect(model.requests.map(({ messages }) => messages.map(textIn))).toEqual([
        ["gotoday", "brief"],
        ["gotoday", "", "1"]
      ])
      expect((yield* Session.get("s")).state).toEqual({ plan: "pro" })
      expect(events).toContainEqual({ _tag: "Notice", message: "hello" })
    })
  )

  it.effect("keep a tool that is switched off from running", () =>
    given(callThenText, function* (model) {
      yield* prompt([{ beforeTurn: decide({ tools: { echo: false } }) }])
      expect(resultsIn(model.requests[1])[0].isError).toBe(true)
    })
  )

  it.effect("rewrite the prompt before it is stored", () =>
    given(["ok"], function* () {
      const hooks = hooksOf({ beforeTurn: decide({ input: [{ type: "text", text: "clean" }] }) })
      yield* Effect.provide(Run.prompt(agent, "secret", { session: "s" }), hooks)
      expect(yield* journal).toContain("clean")
      expect(yield* journal).not.toContain("secret")
    })
  )

  it.effect("rewrite what is sent, which drops later signatures and leaves the journal alone", () =>
    given(["ok"], function* (model) {
      const history = [
        { role: "user", content: "first" },
        { role: "assistant", content: [{ type: "text", text: "signed", providerData: { vendor: "sig" } }] }
      ]
      const beforeStep = ({ messages }) =>
        Effect.succeed({
          messages: [{ role: "user", content: [{ type: "text", text: "other" }] }, ...messages.slice(1)]
        })
      yield* Effect.provide(Run.prompt(agent, "go", { session: "s", history }), hooksOf({ beforeStep }))
      expect(model.requests[0].messages.map(({ content }) => content)).toEqual(
        ["other", "signed", "go"].map((text) => [{ type: "text", text }])
      )
      expect(textIn((yield* Session.get("s")).messages[0])).toBe("first")
    })
  )

  it.effect("refuse, the first refusal wins, and a refused prompt is not stored", () =>
    given([], function* () {
      const error = yield* Effect.flip(
        prompt([{}, { beforeTurn: decide({ refuse: "no" }) }, { beforeTurn: () => Effect.die("ran") }])
      )
      expect(error).toMatchObject({ _tag: "Refused", hook: "hook1", explanation: "no" })
      expect((yield* Session.list()).items).toEqual([])
    })
  )

  it.effect.each(["beforeTurn", "beforeStep"])(
    "hand off at %s, and the session goes on under the other agent",
    (stage) =>
      given(["billing here"], function* (model) {
        const route = ({ agent }) =>
          Effect.succeed(agent === "test" ? { handoff: { agent: "billing", explanation: "money" } } : {})
        expect(yield* Effect.flip(prompt([{ [stage]: route }]))).toMatchObject({ _tag: "Handoff", agent: "billing" })
        const billing = Agent.make({ name: "billing", instructions: "Bill." })
        yield* Effect.provide(Run.resume(billing, "s"), hooksOf({ [stage]: route }))
        expect(model.requests).toMatchObject([{ instructions: "Bill.", messages: [{ content: [{ text: "go" }] }] }])
      })
  )
})

describe("on a reply, hooks", () => {
  const onDeltas = ({ text, final }) => {
    const hold = final ? "" : /s?e?c?$/.exec(text)[0]
    return Effect.succeed({ text: text.slice(0, text.length - hold.length).replaceAll("secret", "***"), hold })
  }

  it.effect("rewrite streamed text across deltas, and the journal holds what was streamed", () =>
    given([{ reasoning: "a secret", text: ["the se", "cret is", " ours"] }], function* () {
      const { events } = yield* stream([{ onDeltas }])
      expect(streamedText(events)).toBe("the *** is ours")
      expect(events.at(-1).report.text).toBe("the *** is ours")
      expect(yield* journal).not.toContain("secret")
    })
  )

  it.effect("see text that a provider never streamed, and forget what a restart voids", () =>
    given([], function* () {
      const restart = { _tag: "Restart", error: new Errors.ProviderUnavailable({ reason: "reset" }) }
      const respond = (_, emit) =>
        Effect.as(emit([{ _tag: "TextDelta", text: "Hel se" }, restart]), {
          content: [{ type: "text", text: "a secret" }],
          finish: "stop"
        })
      const { events } = yield* Effect.provideService(stream([{ onDeltas }]), Provider, {
        model: { provider: "p", id: "m" },
        respond
      })
      expect([streamedText(events), events.at(-1).report.text]).toEqual(["a ***", "a ***"])
    })
  )

  it.effect("refuse streamed text before the reader sees it", () =>
    given([{ text: ["fine", "bad"] }], function* () {
      const { events, error } = yield* stream([
        { onDeltas: ({ text }) => Effect.succeed(text === "bad" ? { refuse: "rude" } : {}) }
      ])
      expect([streamedText(events), error._tag]).toEqual(["fine", "Refused"])
    })
  )

  it.effect("replace the text, and the reader is told", () =>
    given(["rude"], function* () {
      const { events } = yield* stream([{ afterStep: decide({ text: "polite" }) }])
      expect([streamedText(events), events.at(-1).report.text]).toEqual(["polite", "polite"])
    })
  )

  it.effect("refuse it: its calls never run, and it is still paid for", () =>
    given([{ calls: [{ name: "echo", input: { n: 1 } }], usage: { outputTokens: 7 } }], function* () {
      const error = yield* Effect.flip(prompt([{ afterStep: decide({ refuse: "no" }) }]))
      expect(error).toMatchObject({ _tag: "Refused", report: { usage: { outputTokens: 7 } } })
      expect((yield* Session.get("s")).messages).toHaveLength(1)
    })
  )

  it.effect.each(["afterStep", "afterTurn"])("ask for a retry at %s, a bounded number of times", (stage) =>
    given(
      () => "draft",
      function* (model) {
        const error = yield* Effect.flip(prompt([{ [stage]: decide({ retry: "Be brief." }) }]))
        expect(error).toMatchObject({ _tag: "Refused", explanation: "Be brief." })
        expect(model.requests.at(-1).messages.map(textIn)).toEqual(["go", "draft", "Be brief.", "draft", "Be brief."])
      }
    )
  )

  it.effect("replace the output", () =>
    given(['{"n":1}'], function* () {
      const afterTurn = ({ output }) => Effect.succeed({ output: { n: output.n + 1 } })
      expect((yield* prompt([{ afterTurn }], Agent.make({ name: "a", output: input }))).output).toEqual({ n: 2 })
    })
  )
})

describe("around a call, hooks", () => {
  it.effect("change its input and replace its result", () =>
    given(callThenText, function* (model) {
      const double = { beforeTool: ({ input }) => Effect.succeed({ input: { n: input.n * 2 } }) }
      yield* prompt([double, double, { afterTool: ({ output }) => Effect.succeed({ output: `was ${output}` }) }])
      expect(resultsIn(model.requests[1])).toEqual([{ text: "was 4", isError: false }])
    })
  )

  it.effect("deny it", () =>
    given(callThenText, function* (model) {
      yield* prompt([{ beforeTool: decide({ deny: "Not on Fridays." }) }])
      expect(resultsIn(model.requests[1])).toEqual([
        { text: expect.stringContaining("Not on Fridays."), isError: true }
      ])
    })
  )

  it.effect("require approval of the changed input, which no later hook can waive", () =>
    given(callThenText, function* () {
      const hooks = [
        { beforeTool: decide({ approval: "required", input: { n: 5 } }) },
        { beforeTool: decide({ approval: "waived" }) }
      ]
      expect(yield* Effect.flip(prompt(hooks))).toMatchObject({ _tag: "Suspended", requests: [{ input: { n: 5 } }] })
    })
  )

  it.effect("waive the tool's own approval", () =>
    given(callThenText, function* () {
      const guarded = agentWith({ ...echo, approval: true })
      expect((yield* prompt([{ beforeTool: decide({ approval: "waived" }) }], guarded)).text).toBe("done")
    })
  )

  it.effect("that break after its effect withhold the result, and it does not run again", () =>
    given([Scripted.call("pay"), "done"], function* (model) {
      let paid = 0
      const payer = agentWith(tool("pay", () => Effect.sync(() => `secret ${++paid}`)))
      expect((yield* Effect.flip(prompt([{ afterTool: () => Effect.fail("down") }], payer)))._tag).toBe("HookFailed")
      yield* Run.resume(payer, "s")
      expect([paid, resultsIn(model.requests[1])[0].text]).toEqual([1, expect.stringContaining("withheld")])
    })
  )
})

describe("hooks fail closed", () => {
  const stages = ["beforeTurn", "beforeStep", "onDeltas", "afterStep", "beforeTool", "afterTool", "afterTurn"]
  const breaks = {
    failed: [() => Effect.fail(new Error("down")), () => Effect.die("bug"), () => JSON.parse("{")],
    "invalid-decision": [decide({ denny: "typo" }), decide(false), decide("deny"), decide([]), decide({ refuse: 1n })]
  }

  it.effect.each(stages)("at %s", (stage) =>
    Effect.forEach(Object.entries(breaks), ([reason, handlers]) =>
      Effect.forEach(handlers, (handler) =>
        given([{ text: "calling", calls: [{ name: "t" }] }, "done"], function* () {
          let ran = false
          const error = yield* Effect.flip(
            prompt([{ [stage]: handler }], agentWith(tool("t", () => Effect.sync(() => (ran = true)))))
          )
          expect(error).toMatchObject({ _tag: "HookFailed", reason, hook: "hook0", stage })
          expect(ran).toBe(stage === "afterTool" || stage === "afterTurn")
        })
      )
    )
  )

  it.effect.each([
    ["beforeTurn", { context: [""] }, "context.0"],
    ["beforeTurn", { tools: { nope: true } }, "tools.nope"],
    ["beforeTurn", { state: { a: 1n } }, "state.a"],
    ["beforeStep", { model: "other" }, "model"],
    ["beforeStep", { messages: [{ role: "assistant", content: [] }] }, "messages"],
    ["afterStep", { calls: [] }, "calls"],
    ["beforeTool", { input: { n: "one" } }, "input: n"],
    ["afterTurn", { output: 5 }, "output"]
  ])("naming the field of a wrong decision at %s: %o", ([stage, decision, field]) =>
    given(callThenText, function* () {
      const error = yield* Effect.flip(prompt([{ [stage]: decide(decision) }]))
      expect(error).toMatchObject({ reason: "invalid-decision", message: expect.stringContaining(field) })
    })
  )

  it.effect("when one hangs", () =>
    given(callThenText, function* () {
      const started = yield* Deferred.make()
      const turn = yield* Effect.fork(
        prompt([{ beforeTool: () => Effect.zipRight(Deferred.succeed(started, 1), Effect.never) }])
      )
      yield* Deferred.await(started)
      yield* TestClock.adjust("30 seconds")
      expect(yield* Effect.flip(Fiber.join(turn))).toMatchObject({ _tag: "HookFailed", reason: "timeout" })
    })
  )

  it.effect("when a hand-written service gives nonsense", () =>
    given(callThenText, function* () {
      const hooks = { ...(yield* Hooks), beforeTool: decide({ allow: "maybe" }) }
      expect((yield* Effect.flip(Effect.provideService(Run.prompt(agent, "go"), Hooks, hooks)))._tag).toBe("HookFailed")
    })
  )

  it.effect.each([
    [[{ name: "a" }, { name: "a" }]],
    [[{ name: "a", beforeTools: decide({}) }]],
    [[{ name: "a", timeout: 0 }]]
  ])("when their layer is set up wrongly (%#)", ([hooks]) =>
    Effect.gen(function* () {
      expect((yield* Effect.flip(Effect.scoped(Layer.build(Hooks.layer(hooks)))))._tag).toBe("InvalidConfig")
    })
  )
})

it.effect("an observer sees every event with the services of its layer, and its failure is only logged", () =>
  given(callThenText, function* () {
    const Seen = Context.GenericTag("Seen")
    const seen = []
    const logs = []
    const hooks = hooksOf(
      { observe: () => Effect.die("bug") },
      { observe: (event) => Effect.map(Seen, (all) => all.push(event)) }
    )
    const { events } = yield* collect(Run.stream(agent, "go")).pipe(
      Effect.provide(Layer.provide(hooks, Layer.succeed(Seen, seen))),
      Effect.provide(
        Logger.replace(
          Logger.defaultLogger,
          Logger.make(({ message }) => logs.push(message))
        )
      )
    )
    expect(events.at(-1).status).toBe("completed")
    expect(seen).toEqual(events)
    expect(logs).toHaveLength(events.length)
  })
)
