import { describe, expect, it } from "@effect/vitest"
import { Cause, Context, Data, Deferred, Effect, Exit, Fiber, Layer, Schema, Stream, TestClock } from "effect"
import { Agent, Errors, Provider, Run, Session, Store, Tool } from "surefoot"
import { Faults, Scripted } from "surefoot/testing"
import { agentWith, collect, given, resultsIn, streamedText, textIn, tool } from "../support/agents.js"

const plain = agentWith()
const ok = tool("ok", () => Effect.succeed("fine"))

describe("a turn", () => {
  it.effect("runs a tool, and reports its text, usage and cost", () =>
    given(
      [
        { calls: [{ name: "add", input: { a: 1, b: "2" } }], usage: { inputTokens: 100, outputTokens: 10 } },
        { text: "3", usage: { inputTokens: 200, cachedTokens: 100, outputTokens: 10 } }
      ],
      function* (model) {
        const input = Schema.Struct({ a: Schema.Number, b: Schema.NumberFromString })
        const add = tool("add", ({ a, b }) => Effect.succeed({ sum: a + b }), { input })
        const report = yield* Run.prompt(Agent.make({ name: "a", instructions: "Add.", tools: [add] }), "1+2?")
        expect(report).toMatchObject({ output: "3", text: "3", steps: 2, turn: 1, finish: "stop" })
        expect(report.usage).toMatchObject({ inputTokens: 300, cachedTokens: 100, outputTokens: 20 })
        expect(report.cost).toBeCloseTo((200 * 2 + 100 * 1 + 20 * 10) / 1e6, 12)
        expect(model.requests[1]).toMatchObject({ instructions: "Add.", step: 2, session: report.session })
        expect(resultsIn(model.requests[1])).toEqual([{ text: '{"sum":3}', isError: false }])
      },
      { price: { input: 2, cached: 1, output: 10 } }
    )
  )

  it.effect("of an unpriced model says so", () =>
    given(["hi"], function* () {
      expect((yield* Run.prompt(plain, "hi")).cost).toBeNull()
    })
  )

  it.effect("continues its session, and keeps what is unchanged identical between requests", () =>
    given(["one", "two"], function* (model) {
      const agent = agentWith(ok)
      yield* Run.prompt(agent, "first", { session: "s" })
      expect(yield* Run.prompt(agent, "second", { session: "s" })).toMatchObject({ turn: 2, steps: 1 })
      expect(model.requests[1].messages.map(textIn)).toEqual(["first", "one", "second"])
      expect(model.requests[1].tools).toBe(model.requests[0].tools)
    })
  )

  it.effect("streams its events in order, as JSON, and the journal replays the same story", () =>
    given([{ reasoning: "hm", calls: [{ name: "slow" }] }, { text: ["a", "b"] }], function* () {
      const slow = tool("slow", (_, call) => Effect.as(call.progress({ done: 1 }), 1))
      const { events } = yield* collect(Run.stream(agentWith(slow), "go", { session: "s" }))
      const step = (...deltas) => ["StepStarted", ...deltas, "StepEnded"]
      expect(events.map(({ _tag }) => _tag)).toEqual([
        ...["TurnStarted", ...step("ReasoningDelta"), "ToolCalled", "ToolProgress", "ToolEnded"],
        ...[...step("TextDelta", "TextDelta"), "TurnEnded"]
      ])
      expect(JSON.parse(JSON.stringify(events))).toEqual(events)
      const replayed = (yield* collect(Session.events("s", { follow: false }))).events
      expect(streamedText(replayed)).toBe("ab")
      expect(replayed.at(-1)).toMatchObject(events.at(-1))
    })
  )

  it.effect("that fails ends its stream with TurnEnded, carries its report, and can be resumed", () =>
    given([Scripted.call("ok"), new Errors.ProviderUnavailable({ reason: "server" }), "done"], function* () {
      const { events, error } = yield* collect(Run.stream(agentWith(ok), "go"))
      expect(events.at(-1)).toMatchObject({ status: "failed", error: { _tag: "ProviderUnavailable", retryable: true } })
      expect(error).toBeInstanceOf(Errors.ProviderUnavailable)
      const { session, steps } = Errors.reportOf(error)
      expect(steps).toBe(1)
      expect(yield* Run.resume(agentWith(ok), session)).toMatchObject({ text: "done", steps: 2 })
    })
  )

  it.effect("with an empty reply leaves no empty message in the next request", () =>
    given(["", { reasoning: "only thought", text: " \n" }, "ok"], function* (model) {
      for (const prompt of ["a", "b", "c"]) yield* Run.prompt(plain, prompt, { session: "s" })
      expect(model.requests[2].messages.map(({ role }) => role)).toEqual(["user", "user", "user"])
    })
  )

  it.effect("uses the nearest provider", () =>
    given(["outer"], function* () {
      const inner = Scripted.make(["inner"]).providerLayer
      expect((yield* Effect.provide(Run.prompt(plain, "hi"), inner)).text).toBe("inner")
    })
  )

  it.effect.each([
    [undefined, "empty"],
    [{ content: "text", finish: "stop" }, "shape"],
    [{ content: [], finish: "stop", usage: { inputTokens: NaN } }, "shape"]
  ])("refuses the reply %j of a user's own provider", ([reply, reason]) =>
    given([], function* () {
      const provider = { model: { provider: "mine", id: "m" }, respond: () => Effect.succeed(reply) }
      const error = yield* Effect.flip(Effect.provideService(Run.prompt(plain, "hi"), Provider, provider))
      expect(error).toMatchObject({ _tag: "MalformedResponse", reason })
    })
  )

  it.effect("fails when it cannot be recorded, and runs no call", () =>
    given([Scripted.call("pay")], function* () {
      let paid = 0
      const full = Faults.store("append", new Errors.StoreUnavailable({ reason: "full" }), { after: 1 })
      const turn = Run.prompt(agentWith(tool("pay", () => Effect.sync(() => paid++))), "go")
      expect(yield* Effect.flip(Effect.provide(turn, full))).toMatchObject({ _tag: "StoreUnavailable", reason: "full" })
      expect(paid).toBe(0)
    })
  )
})

describe("input", () => {
  it.effect.each(["", " \n\t", [], [" ", { type: "text", text: "" }]].map((input) => [input]))(
    "%j is an empty prompt, and nothing is stored or sent",
    ([input]) =>
      given([], function* (model) {
        const { events, error } = yield* collect(Run.stream(plain, input))
        expect(error._tag).toBe("EmptyPrompt")
        expect(events).toMatchObject([{ _tag: "TurnEnded", status: "failed", error: { _tag: "EmptyPrompt" } }])
        expect([model.requests, (yield* Session.list()).items]).toEqual([[], []])
      })
  )

  it.effect("takes images and files as bytes or base64, and mends a lone surrogate", () =>
    given(["seen"], function* (model) {
      const image = { type: "image", mediaType: "image/png", data: Uint8Array.of(9, 1, 2, 3).subarray(1) }
      const file = { type: "file", mediaType: "application/pdf", data: "JVBERg==", name: "a.pdf" }
      yield* Run.prompt(plain, ["look \ud83d", image, file])
      expect(model.requests[0].messages[0].content).toEqual([
        { type: "text", text: "look \ufffd" },
        { ...image, data: "AQID" },
        file
      ])
    })
  )

  it.effect.each([
    [[{ type: "image", mediaType: "text/plain", data: "AQID" }], {}, "content"],
    [[{ type: "image", mediaType: "image/png", data: "https://example.com/a.png" }], {}, "content"],
    [[{ type: "audio", data: "AQID" }], {}, "content"],
    [[{ type: "text", text: 1n }], {}, "content"],
    [42, {}, "content"],
    ["hi", { maxSteps: 0 }, "options"],
    ["hi", { deadline: Infinity }, "options"],
    ["hi", { session: "" }, "options"],
    ["hi", { sesion: "typo" }, "options"],
    ["hi", { providerOptions: { openai: { seed: 1n } } }, "options"],
    ["hi", { history: [{ role: "system", content: "x" }] }, "content"],
    ["hi", { history: [{ role: "tool", call: "1", content: "orphan" }] }, "content"],
    ["hi", { history: [{ role: "assistant", content: [{ type: "call", id: "1", name: "a", input: {} }] }] }, "content"]
  ])("case %# is InvalidInput", ([input, options, reason]) =>
    given([], function* () {
      expect(yield* Effect.flip(Run.prompt(plain, input, options))).toMatchObject({ _tag: "InvalidInput", reason })
    })
  )

  it.effect("over the size limit is refused", () =>
    given([], function* () {
      const error = yield* Effect.flip(Run.prompt(plain, "x".repeat(64 * 1024 * 1024 + 1)))
      expect(error).toMatchObject({ _tag: "InvalidInput", reason: "too-large" })
    })
  )

  it.effect("may start from a history, whose call ids never collide with later ones", () =>
    given([Scripted.call("ok"), "done", "again"], function* (model) {
      const history = [
        { role: "user", content: "earlier" },
        { role: "assistant", content: [{ type: "call", id: "call00002", name: "ok", input: {} }] },
        { role: "tool", call: "call00002", content: "was fine" },
        { role: "assistant", content: "so far" }
      ]
      yield* Run.prompt(agentWith(ok), "now", { session: "s", history })
      expect(model.requests[1].messages.map(textIn)).toEqual(["earlier", "", "was fine", "so far", "now", "", "fine"])
      const error = yield* Effect.flip(Run.prompt(plain, "again", { session: "s", history }))
      expect(error).toMatchObject({ _tag: "InvalidState", reason: "exists" })
      yield* Run.prompt(plain, "copy", { history: (yield* Session.get("s")).messages })
      expect(model.requests[2].messages).toHaveLength(9)
    })
  )
})

describe("calls", () => {
  const circular = {}
  circular.self = circular

  it.effect.each([
    ["undefined", undefined, "null", false],
    ["blank text", "", "(no output)", false],
    ["half an emoji", "a\ud83d", "a\ufffd", false],
    ["a date", new Date(0), "1970-01-01T00:00:00.000Z", false],
    ["a bigint", { a: [1n] }, "$.a[0] is a bigint", true],
    ["a map", new Map([[1, 2]]), "is a Map", true],
    ["NaN", NaN, "is NaN", true],
    ["a cycle", circular, "circular", true]
  ])("a result of %s is valid, or says why not", ([, value, text, isError]) =>
    given([Scripted.call("t"), "ok"], function* (model) {
      yield* Run.prompt(agentWith(tool("t", () => Effect.succeed(value))), "go")
      expect(resultsIn(model.requests[1])).toEqual([{ text: expect.stringContaining(text), isError }])
    })
  )

  it.effect("a result is encoded by its schema, and one that does not fit is an error result", () =>
    given([{ calls: [{ name: "good" }, { name: "bad" }, { name: "image" }] }, "ok"], function* (model) {
      const image = { type: "image", mediaType: "image/png", data: "AQID" }
      const tools = [
        tool("good", () => Effect.succeed(5n), { output: Schema.BigInt }),
        tool("bad", () => Effect.succeed(-1), { output: Schema.Positive }),
        tool("image", () => Effect.succeed(Tool.content([image])))
      ]
      yield* Run.prompt(agentWith(...tools), "go")
      expect(resultsIn(model.requests[1]).slice(0, 2)).toEqual([
        { text: "5", isError: false },
        { text: expect.stringContaining("positive"), isError: true }
      ])
      expect(model.requests[1].messages.at(-1).content).toEqual([image])
    })
  )

  it.effect.each([
    [{ name: "nope" }, 'no tool named "nope"'],
    [{ name: "" }, 'no tool named ""'],
    [{ name: "t", input: '{"n":' }, "not a JSON object"],
    [{ name: "t", input: "[1]" }, "not a JSON object"],
    [{ name: "t", input: `{"n":${"[".repeat(500)}${"]".repeat(500)}}` }, "nested more than"],
    [{ name: "t", input: { n: "one" } }, "n: Expected number"]
  ])("bad call %# goes back to the model, and runs nothing", ([call, text]) =>
    given([{ calls: [call] }, "sorry"], function* (model) {
      const t = tool("t", () => Effect.die("ran"), { input: Schema.Struct({ n: Schema.Number }) })
      expect((yield* Run.prompt(agentWith(t), "go")).text).toBe("sorry")
      expect(resultsIn(model.requests[1])).toEqual([{ text: expect.stringContaining(text), isError: true }])
    })
  )

  it.effect("empty arguments are {}, unless the reply was cut at its length", () =>
    given(
      [
        { calls: [{ name: "t", input: "" }] },
        {
          calls: [
            { name: "t", input: "{}" },
            { name: "t", input: "" }
          ],
          finish: "length"
        },
        "ok"
      ],
      function* (model) {
        const inputs = []
        yield* Run.prompt(agentWith(tool("t", (input) => Effect.sync(() => inputs.push(input)))), "go")
        expect(inputs).toEqual([{}, {}])
        expect(resultsIn(model.requests[2]).at(-1)).toEqual({
          text: expect.stringContaining("output limit"),
          isError: true
        })
      }
    )
  )

  it.effect("calls with the same id, or none, each run once and get their own result and key", () => {
    const calls = ["x", "x", undefined, "call00001"].map((id) => ({ name: "t", id }))
    return given([{ calls }, { calls }, "ok"], function* (model) {
      yield* Run.prompt(agentWith(tool("t", (_, call) => Effect.succeed(call.idempotencyKey))), "go")
      const results = model.requests[2].messages.filter(({ role }) => role === "tool")
      expect(new Set(results.map(textIn)).size).toBe(8)
      expect(new Set(results.map(({ call, providerId }) => providerId ?? call)).size).toBe(8)
    })
  })

  it.effect("calls overlap up to the bound, a sequential one runs alone, and results keep call order", () => {
    const calls = [..."pppsp"].map((name, index) => ({ name, input: { ms: 50 - index * 10 } }))
    return given([{ calls }, "ok"], function* (model) {
      const spans = []
      const run = ({ ms }) =>
        Effect.gen(function* () {
          const start = yield* TestClock.currentTimeMillis
          yield* Effect.sleep(ms)
          spans.push([start, start + ms])
          return ms
        })
      const input = Schema.Struct({ ms: Schema.Number })
      const tools = [tool("p", run, { input }), tool("s", run, { input, sequential: true })]
      const turn = yield* Effect.fork(Run.prompt(Agent.make({ name: "a", tools, concurrency: 2 }), "go"))
      while (spans.length < 5) yield* TestClock.adjust(10)
      yield* Fiber.join(turn)
      const zero = spans[0][0]
      expect(spans.map((span) => span.map((at) => at - zero).join("-"))).toEqual([
        "0-40",
        "0-50",
        "40-70",
        "70-90",
        "90-100"
      ])
      expect(resultsIn(model.requests[1]).map(({ text }) => text)).toEqual(["50", "40", "30", "20", "10"])
    })
  })

  it.effect("calls past the limit for one reply do not run", () =>
    given([{ calls: Array(257).fill({ name: "ok" }) }, "ok"], function* (model) {
      yield* Run.prompt(agentWith(ok), "go")
      expect(resultsIn(model.requests[1]).filter(({ isError }) => isError)).toEqual([
        { text: expect.stringContaining("at most 256"), isError: true }
      ])
    })
  )

  it.effect("a ToolFailure and a timeout go to the model", () =>
    given([{ calls: [{ name: "fails" }, { name: "hangs" }] }, "ok"], function* (model) {
      const started = yield* Deferred.make()
      const tools = [
        tool("fails", () => new Errors.ToolFailure({ message: "No such order." })),
        tool("hangs", () => Effect.zipRight(Deferred.succeed(started, 1), Effect.never), { timeout: "1 minute" })
      ]
      const turn = yield* Effect.fork(Run.prompt(agentWith(...tools), "go"))
      yield* Deferred.await(started)
      yield* TestClock.adjust("1 minute")
      yield* Fiber.join(turn)
      expect(resultsIn(model.requests[1])).toEqual([
        { text: "No such order.", isError: true },
        { text: expect.stringMatching(/timed out.*outcome is unknown/), isError: true }
      ])
    })
  )

  it.effect("a tool uses its own service, and its own error reaches the caller as it is", () =>
    given([Scripted.call("pay")], function* () {
      class Fraud extends Data.TaggedError("Fraud") {}
      const fraud = new Fraud()
      const Payments = Context.GenericTag("Payments")
      const turn = Run.stream(agentWith(tool("pay", () => Effect.flatten(Payments))), "go")
      const { events, error } = yield* Effect.provide(collect(turn), Layer.succeed(Payments, Effect.fail(fraud)))
      expect(error).toBe(fraud)
      expect(events.at(-1).error).toMatchObject({ _tag: "Downstream", tag: "Fraud" })
    })
  )

  it.effect("a tool's bug stays a defect", () =>
    given([Scripted.call("bug")], function* () {
      const exit = yield* Effect.exit(Run.prompt(agentWith(tool("bug", () => JSON.parse("{"))), "go"))
      expect(Exit.isFailure(exit) && Cause.isDie(exit.cause)).toBe(true)
    })
  )

  it.effect("a tool that needs a sandbox fails when none is provided", () =>
    given([Scripted.call("sh")], function* () {
      const error = yield* Effect.flip(Run.prompt(agentWith(tool("sh", (_, call) => call.sandbox)), "go"))
      expect(error).toMatchObject({ _tag: "SandboxUnavailable", reason: "none" })
    })
  )
})

describe("bounds", () => {
  it.effect("the step bound holds across a resume, until the resume raises it", () =>
    given(
      ({ step }) => (step < 4 ? Scripted.call("ok") : "done"),
      function* (model) {
        const agent = agentWith(ok)
        const error = yield* Effect.flip(Run.prompt(agent, "go", { session: "s", maxSteps: 2 }))
        expect(error).toMatchObject({ _tag: "MaxStepsExceeded", steps: 2 })
        expect((yield* Effect.flip(Run.resume(agent, "s")))._tag).toBe("MaxStepsExceeded")
        expect(model.requests).toHaveLength(2)
        expect((yield* Run.resume(agent, "s", { maxSteps: 4 })).steps).toBe(4)
      }
    )
  )

  it.effect("the deadline stops a call, whose outcome the model is then told is unknown", () =>
    given([Scripted.call("hangs"), "ok"], function* (model) {
      const started = yield* Deferred.make()
      const agent = agentWith(tool("hangs", () => Effect.zipRight(Deferred.succeed(started, 1), Effect.never)))
      const turn = yield* Effect.fork(Run.prompt(agent, "go", { session: "s", deadline: "10 minutes" }))
      yield* Deferred.await(started)
      yield* TestClock.adjust("10 minutes")
      const overdue = { _tag: "BudgetExhausted", reason: "deadline", limit: 600_000 }
      expect(yield* Effect.flip(Fiber.join(turn))).toMatchObject(overdue)
      expect(yield* Effect.flip(Run.resume(agent, "s"))).toMatchObject(overdue)
      yield* Run.resume(agent, "s", { deadline: "1 hour" })
      expect(resultsIn(model.requests[1])[0].text).toContain("outcome is unknown")
    })
  )
})

describe("a stream's reader", () => {
  it.effect("that stops interrupts the tools and frees the lease", () =>
    given([Scripted.call("hangs")], function* () {
      let interrupted = false
      const run = (_, call) =>
        Effect.onInterrupt(Effect.zipRight(call.progress(1), Effect.never), () =>
          Effect.sync(() => (interrupted = true))
        )
      const events = Run.stream(agentWith(tool("hangs", run)), "go", { session: "s" })
      yield* Stream.runDrain(Stream.takeUntil(events, ({ _tag }) => _tag === "ToolProgress"))
      expect(interrupted).toBe(true)
      expect((yield* Session.get("s")).status).toBe("crashed")
      yield* Effect.scoped((yield* Store).open("s"))
    })
  )

  it.effect("that fails gets its own error, and the turn can be resumed", () =>
    given([{ text: ["a", "b"] }, "whole"], function* () {
      const read = (event) => (event._tag === "TextDelta" ? Effect.fail("sink") : Effect.void)
      expect(yield* Effect.flip(Stream.runForEach(Run.stream(plain, "go", { session: "s" }), read))).toBe("sink")
      expect((yield* Run.resume(plain, "s")).text).toBe("whole")
    })
  )

  it.effect("may go on with the session as soon as it sees TurnEnded", () =>
    given(["one", "two"], function* (model) {
      const read = (event) => (event._tag === "TurnEnded" ? Run.prompt(plain, "next", { session: "s" }) : Effect.void)
      yield* Stream.runForEach(Run.stream(plain, "go", { session: "s" }), read)
      expect(model.requests).toHaveLength(2)
    })
  )
})

describe("sessions", () => {
  it.effect("are read, listed in pages and removed, and an unknown one is NoSuchSession", () =>
    given(
      () => "hello",
      function* () {
        for (const session of ["a", "b", "c"]) yield* Run.prompt(plain, `prompt\n${session}`, { session })
        expect(yield* Session.get("a")).toMatchObject({ status: "completed", agent: "test", title: "prompt a" })
        const first = yield* Session.list({ limit: 2 })
        const second = yield* Session.list({ limit: 2, cursor: first.next })
        expect([...first.items, ...second.items].map(({ session }) => session)).toEqual(["c", "b", "a"])
        yield* Session.remove("a")
        for (const use of [
          Session.get("a"),
          Session.remove("a"),
          Run.resume(plain, "a"),
          Stream.runDrain(Session.events("a"))
        ]) {
          expect(yield* Effect.flip(use)).toMatchObject({ _tag: "NoSuchSession", session: "a" })
        }
      }
    )
  )
})
