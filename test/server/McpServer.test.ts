import { it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Schema } from "effect"
import { PassThrough } from "node:stream"
import { Agent, Errors, Router, Run, Session, Tool } from "surefoot"
import * as McpServer from "surefoot/server/McpServer"
import { Scripted } from "surefoot/testing"
import { describe, expect, vi } from "vitest"
import { given, hooksOf, tool } from "../support/agents.js"
import { overHttp, overStreams } from "../support/mcp.js"

const add = Tool.make({
  name: "add",
  description: "Add",
  input: Schema.Struct({ a: Schema.Number, b: Schema.Number }),
  output: Schema.Struct({ sum: Schema.Number }),
  sideEffect: "none",
  run: ({ a, b }, call) => Effect.as(call.progress("adding"), { sum: a + b })
})

const call = (client, name, input = {}, options = {}) =>
  Effect.promise(() => client.callTool({ name, arguments: input }, options))

describe.each([
  ["2025 on stdio", overStreams("legacy")],
  ["2026 on stdio", overStreams({ pin: "2026-07-28" })],
  ["2026 on HTTP", overHttp]
])("the official client, speaking %s,", (_, serve) => {
  it.scopedLive("lists and calls tools, with progress, images and errors", () =>
    given([], function* () {
      const image = tool("image", () =>
        Effect.succeed(Tool.content([{ type: "image", mediaType: "image/png", data: "AAAA" }]))
      )
      const fails = tool("fails", () => new Errors.ToolFailure({ message: "No." }))
      const client = yield* serve({ tools: [add, image, fails, tool("dies", () => Effect.die(new Error("Bug.")))] })
      const { tools } = yield* Effect.promise(() => client.listTools())
      expect(tools[0]).toMatchObject({
        name: "add",
        inputSchema: { required: ["a", "b"] },
        annotations: { readOnlyHint: true }
      })
      const progress = []
      const sum = yield* call(client, "add", { a: 1, b: 2 }, { onprogress: ({ message }) => progress.push(message) })
      expect([sum.structuredContent, progress.includes('"adding"')]).toEqual([{ sum: 3 }, true])
      expect((yield* call(client, "image")).content).toEqual([{ type: "image", mimeType: "image/png", data: "AAAA" }])
      expect(yield* call(client, "fails")).toMatchObject({ isError: true, content: [{ text: "No." }] })
      expect(yield* call(client, "dies")).toMatchObject({
        isError: true,
        content: [{ text: expect.stringContaining("Bug.") }]
      })
      expect(yield* call(client, "add", { a: "1" })).toMatchObject({ isError: true })
      yield* Effect.promise(() => expect(client.callTool({ name: "none" })).rejects.toThrow("There is no tool none"))
    })
  )

  it.scopedLive("gets a routed agent's sources as links, and a served tool is never routed to a model", () =>
    given([], function* () {
      const content = [{ type: "text", text: "So.", citations: [{ url: "https://example.com/a" }] }] as const
      const provider = { model: { provider: "p", id: "m" }, respond: () => Effect.succeed({ content, finish: "stop" }) }
      const served = serve({ tools: [add], agents: [Agent.make({ name: "guide" })] })
      const client = yield* Effect.provideService(served, Router, { route: () => Effect.succeed(provider) })
      expect((yield* call(client, "add", { a: 1, b: 2 })).structuredContent).toEqual({ sum: 3 })
      expect((yield* call(client, "guide", { prompt: "Go" })).content[1]).toMatchObject({
        type: "resource_link",
        uri: "https://example.com/a"
      })
    })
  )

  it.scopedLive("waits out a tool's sleep, and is told what to do when it cannot be asked", () =>
    given([], function* () {
      const nap = tool("nap", (_, call) => Effect.as(call.sleep(50), "rested"))
      const client = yield* serve({ tools: [nap, tool("pay", () => Effect.void, { approval: true })] })
      expect((yield* call(client, "nap")).content).toEqual([{ type: "text", text: "rested" }])
      const { isError, content } = yield* call(client, "pay")
      const [{ session }] = (yield* Session.list({ status: "suspended" })).items
      expect([isError, content[0].text]).toEqual([true, expect.stringContaining(`surefoot resume ${session}`)])
    })
  )

  it.scopedLive("is shown the input beside what a tool asks to have approved", () =>
    given([], function* () {
      const pay = tool("pay", (_, call) => call.approve("Sure?"), { input: Schema.Struct({ amount: Schema.Number }) })
      const asked = []
      const client = yield* serve({ tools: [pay] }, ({ message }) => (asked.push(message), { action: "decline" }))
      yield* call(client, "pay", { amount: 5 })
      expect(asked).toEqual(['Sure?\nAllow pay with {"amount":5}?'])
    })
  )

  it.scopedLive("is refused an argument that an agent does not take, by its name", () =>
    given(["Hi."], function* (model) {
      const client = yield* serve({ agents: [Agent.make({ name: "desk" })] })
      const { tools } = yield* Effect.promise(() => client.listTools())
      expect(tools[0].inputSchema.additionalProperties).toBe(false)
      for (const [extra, named] of [
        [{ sesion: "s" }, '"sesion"'],
        [{ session: 7 }, "session must be text"]
      ]) {
        expect(yield* call(client, "desk", { prompt: "Hi", ...extra })).toMatchObject({
          isError: true,
          content: [{ text: expect.stringContaining(named) }]
        })
      }
      expect(model.requests).toEqual([])
    })
  )

  it.scopedLive("is asked for approvals and answers, and a call that it declines does not run", () =>
    given([], function* () {
      let runs = 0
      const pay = tool(
        "pay",
        (_, call) => Effect.map(call.ask("How much?", Schema.Number), (amount) => `paid ${amount} (${++runs})`),
        { approval: true }
      )
      const replies = [
        { action: "decline" },
        { action: "accept", content: {} },
        { action: "accept", content: { answer: 5 } }
      ]
      const asked = []
      const client = yield* serve({ tools: [pay] }, ({ message }) => (asked.push(message), replies.shift()))
      expect(yield* call(client, "pay")).toMatchObject({
        isError: true,
        content: [{ text: expect.stringContaining("denied") }]
      })
      expect((yield* call(client, "pay")).content[0].text).toBe("paid 5 (1)")
      expect(asked).toEqual(["Allow pay with {}?", "Allow pay with {}?", "How much?"])
    })
  )

  it.scopedLive("gives an agent a task and continues it, but reaches no other session", () =>
    given(["Private.", Scripted.call("add", { a: 1, b: 2 }), "Three.", "Still three."], function* (model) {
      const agent = Agent.make({ name: "the adder", tools: [add] })
      yield* Run.prompt(agent, "Mine.", { session: "private" })
      const client = yield* serve({ agents: [agent] })
      const first = yield* call(client, "the_adder", { prompt: "1 + 2?" })
      const second = yield* call(client, "the_adder", { prompt: "Sure?", session: first._meta["surefoot/session"] })
      expect([first.content[0].text, second.content[0].text, model.requests[3].messages.length]).toEqual([
        "Three.",
        "Still three.",
        5
      ])
      expect(yield* call(client, "the_adder", { prompt: "Tell me.", session: "private" })).toMatchObject({
        isError: true
      })
      expect((yield* call(client, "the_adder", { prompt: " " })).content[0].text).toContain("EmptyPrompt")
    })
  )

  it.scopedLive("cancels a call, which closes its turn", () =>
    given([], function* () {
      const controller = new AbortController()
      let session
      const client = yield* serve({
        tools: [tool("wait", (_, call) => ((session = call.session), controller.abort(), Effect.never))]
      })
      yield* Effect.promise(() =>
        expect(client.callTool({ name: "wait" }, { signal: controller.signal })).rejects.toThrow()
      )
      yield* Effect.repeat(Effect.delay(Session.get(session), 10), { until: ({ status }) => status === "cancelled" })
    })
  )
})

it.scopedLive("a served tool passes through hooks, and needs a client that can approve", () =>
  given([], function* () {
    const run = vi.fn(() => Effect.succeed("ran"))
    const hooks = hooksOf({ beforeTool: ({ name }) => Effect.succeed(name === "banned" ? { deny: "Banned." } : {}) })
    const client = yield* Effect.provide(
      overStreams("legacy")({ tools: [tool("banned", run), tool("risky", run, { approval: true })] }),
      hooks
    )
    expect((yield* call(client, "banned")).content[0].text).toContain("Banned.")
    expect((yield* call(client, "risky")).isError).toBe(true)
    expect(run).not.toHaveBeenCalled()
  })
)

it.live("serving ends when the client hangs up, and refuses what cannot be served", () =>
  given([], function* () {
    const streams = { input: new PassThrough(), output: new PassThrough() }
    const serving = yield* Effect.fork(McpServer.stdio({ tools: [add] }, streams))
    streams.input.end()
    yield* Fiber.join(serving)
    const refusal = (options) => Effect.map(Effect.flip(McpServer.stdio(options, streams)), ({ _tag }) => _tag)
    const refusals = yield* Effect.forEach(
      [{}, { tools: [add, add] }, { tools: [tool("a b", () => Effect.void)] }],
      refusal
    )
    expect(refusals).toEqual(["InvalidConfig", "InvalidConfig", "InvalidAgent"])
  })
)

it.scopedLive("an observer sees the end of a turn that the client cancelled", () =>
  given([], function* () {
    const controller = new AbortController()
    const ended = yield* Deferred.make()
    const hooks = hooksOf({
      observe: (event) => (event._tag === "TurnEnded" ? Deferred.succeed(ended, event) : Effect.void)
    })
    const wait = tool("wait", () => (controller.abort(), Effect.never))
    const client = yield* Effect.provide(overStreams("legacy")({ tools: [wait] }), hooks)
    yield* Effect.ignore(Effect.tryPromise(() => client.callTool({ name: "wait" }, { signal: controller.signal })))
    expect(yield* Effect.timeout(Deferred.await(ended), "20 seconds")).toMatchObject({
      error: { _tag: "TurnCancelled" }
    })
  })
)
