import { it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Agent, Run, Session } from "surefoot"
import { describe, expect } from "vitest"
import { agentOf, echo, scene, session, tool } from "../durable/support/scene.js"
import { serve } from "../server/serving.js"
import { collect, hooksOf } from "../support/agents.js"

const endedIn = (events) => events.flatMap((event) => (event._tag === "ToolEnded" ? event.name : []))

const stored = Effect.map(collect(Session.events(session, { follow: false })), ({ events }) => events)

/** Lets every other fiber run as far as it can. */
const settle = Effect.repeatN(
  Effect.async((resume) => void setImmediate(resume, Effect.void)),
  5
)

describe("with an observer that is slow on the first of two parallel results", () => {
  const agent = agentOf(
    tool("first"),
    tool("second", () => Effect.as(Effect.sleep(10), "done"))
  )
  const slow = hooksOf({
    observe: (event) => Effect.sleep(event._tag === "ToolEnded" && event.name === "first" ? 100 : 0)
  })

  it.scopedLive("Run.stream gives both, in the journal's order", () =>
    Effect.gen(function* () {
      const { events } = yield* collect(Run.stream(agent, "+first +second", { session }))
      expect(endedIn(events)).toEqual(["first", "second"])
      expect(endedIn(yield* stored)).toEqual(["first", "second"])
    }).pipe(Effect.provide(slow), Effect.provide(echo().layer))
  )

  it.scopedLive("an HTTP client gets both, in the journal's order", () =>
    Effect.gen(function* () {
      const { client } = yield* serve([agent])
      const { events } = yield* collect(client.stream(agent, "+first +second", { session }))
      expect(endedIn(events)).toEqual(["first", "second"])
    }).pipe(Effect.provide(slow), Effect.provide(echo().layer))
  )
})

const tags = ["TurnStarted", "StepStarted", "StepEnded", "ToolCalled", "ToolProgress", "ToolEnded", "TextDelta"]

for (const tag of tags) {
  const agent = agentOf(tool("t", (call) => Effect.as(call.progress("half"), "done")))
  const cancelOn = (event) => (event._tag === tag ? Session.cancel(session) : Effect.void)

  scene(`the reader of a stream can cancel its turn on ${tag}`, function* () {
    const { events, error } = yield* collect(Stream.tap(Run.stream(agent, "+t", { session }), cancelOn))
    expect([error, events.at(-1)]).toMatchObject([{ _tag: "TurnCancelled" }, { _tag: "TurnEnded" }])
    expect(endedIn(events)).toEqual(endedIn(yield* stored))
    expect((yield* Session.get(session)).status).toBe("cancelled")
  })

  scene(`an observer can cancel its turn on ${tag}`, function* () {
    const turn = Effect.provide(Run.prompt(agent, "+t", { session }), hooksOf({ observe: cancelOn }))
    expect(yield* Effect.flip(turn)).toMatchObject({ _tag: "TurnCancelled" })
  })
}

scene("the reader of a parent's stream can cancel it on a child's event", function* () {
  const child = Agent.make({ name: "child", tools: [tool("inner")] })
  const agent = agentOf(tool("t", (call) => call.delegate(child, "+inner")))
  const cancelling = Stream.tap(Run.stream(agent, "+t", { session }), (event) =>
    event.progress?.event._tag === "ToolCalled" ? Session.cancel(session) : Effect.void
  )
  expect((yield* collect(cancelling)).error).toMatchObject({ _tag: "TurnCancelled" })
  const { children } = yield* Session.get(session)
  expect((yield* Session.get(children[0])).status).toBe("cancelled")
  expect(child.tools[0].keys).toEqual([])
})

scene("no call starts while a reader still holds its ToolCalled: a model's, a nested or a resumed one", function* () {
  const inner = tool("inner")
  const outer = tool("outer", (call) => call.invoke(inner, {}))
  const gated = tool("gated", undefined, { approval: true })
  const agent = agentOf(outer, gated)
  const runsWhileHeld = []
  const holding = Stream.tap((event) =>
    Effect.map(settle, () => {
      if (event._tag === "ToolCalled") runsWhileHeld.push([event.name, { inner, outer, gated }[event.name].keys.length])
    })
  )
  const { error } = yield* collect(holding(Run.stream(agent, "+outer +gated", { session })))
  const answers = { [error.requests[0].request]: { _tag: "Allow" } }
  yield* collect(holding(Run.streamResume(agent, session, { answers })))
  expect(runsWhileHeld).toEqual([
    ["outer", 0],
    ["gated", 0],
    ["inner", 0],
    ["gated", 0]
  ])
  expect([inner, outer, gated].map(({ keys }) => keys.length)).toEqual([1, 1, 1])
})
