import { it } from "@effect/vitest"
import { Effect, Fiber, Layer, Queue, Schema, TestClock } from "effect"
import { join } from "node:path"
import { Agent, Answer, Approver, Errors, Provider, Run, Session, Store, Tool } from "surefoot"
import * as Retention from "surefoot/stores/Retention"
import * as Sqlite from "surefoot/stores/Sqlite"
import { expect } from "vitest"
import { agentOf, barrier, echo, fails, scene, session, tool, until } from "../durable/support/scene.js"
import { serve } from "../server/serving.js"
import { collect, hooksOf } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"

const interrupted = { _tag: "InvalidState", reason: "interrupted" }

const takeFromClosedQueue = Effect.flatMap(Effect.tap(Queue.unbounded(), Queue.shutdown), Queue.take)

scene("a tool that takes from a closed queue fails the turn, and its call is in doubt", function* () {
  const agent = agentOf(tool("t", () => takeFromClosedQueue))
  yield* fails(Run.prompt(agent, "+t", { session }), interrupted)
  expect(yield* Session.get(session)).toMatchObject({ status: "failed", needsPerson: true, inDoubt: [{ name: "t" }] })
})

scene("so does a child's tool, a provider or an approver", function* () {
  const child = agentOf(tool("inner", () => takeFromClosedQueue))
  yield* fails(Run.prompt(agentOf(tool("t", (call) => call.delegate(child, "+inner"))), "+t"), interrupted)
  const provider = { model: (yield* Provider).model, respond: () => takeFromClosedQueue }
  yield* fails(Effect.provideService(Run.prompt(agentOf(), "Hi"), Provider, provider), interrupted)
  const gated = Run.prompt(agentOf(tool("t", undefined, { approval: true })), "+t")
  yield* fails(Effect.provideService(gated, Approver, { ask: () => takeFromClosedQueue }), interrupted)
  expect((yield* Session.list({ status: "crashed" })).items).toEqual([])
})

it.scopedLive("an HTTP client is told at once of a tool that interrupted itself", () =>
  Effect.gen(function* () {
    const agent = agentOf(tool("t", () => takeFromClosedQueue, { sideEffect: "none" }))
    const { client } = yield* serve([agent])
    yield* fails(client.prompt(agent, "+t"), interrupted)
    expect(agent.tools[0].keys).toHaveLength(1)
  }).pipe(Effect.provide(echo().layer))
)

const othersErrors = [
  new Errors.SessionBusy({ reason: "held", session: "other" }),
  new Errors.Suspended({ requests: [] }),
  new Errors.TurnCancelled(),
  new Errors.StoreUnavailable({ reason: "connect" })
]

for (const error of othersErrors) {
  scene(`a tool's own ${error._tag} fails the turn, and is not taken for the turn's`, function* () {
    const failing = tool("t", () => Effect.fail(error), { sideEffect: "idempotent" })
    const { events, error: caught } = yield* collect(Run.stream(agentOf(failing), "+t", { session }))
    expect(caught).toMatchObject({ _tag: error._tag, stack: error.stack })
    expect(events.at(-1)).toMatchObject({ status: "failed", error: { _tag: error._tag } })
    const waker = yield* Effect.fork(Run.wake([agentOf(failing)]))
    yield* TestClock.adjust("5 seconds")
    yield* Fiber.interrupt(waker)
    expect([(yield* Session.get(session)).status, failing.keys.length]).toEqual(["failed", 1])
  })
}

scene("a subclass of one of our errors reaches the caller as the same object, from a child too", function* () {
  class Throttled extends Errors.ProviderUnavailable {
    account = "a1"
  }
  const error = new Throttled({ reason: "connect" })
  const child = agentOf(tool("inner", () => Effect.fail(error)))
  expect(yield* Effect.flip(Run.prompt(child, "+inner"))).toBe(error)
  const parent = agentOf(
    tool("delegating", (call) => call.delegate(child, "+inner")),
    tool("invoking", (call) => call.invoke(child.tools[0], {}))
  )
  expect(yield* Effect.flip(Run.prompt(parent, "+delegating"))).toBe(error)
  expect(yield* Effect.flip(Run.prompt(parent, "+invoking"))).toBe(error)
})

const payingChild = () => {
  const pay = tool("pay")
  const child = Agent.make({ name: "child", tools: [pay] })
  const agent = agentOf(tool("t", (call) => Effect.zipRight(call.delegate(child, "+pay"), call.ask("Done?"))))
  return Effect.gen(function* () {
    const { requests } = yield* Effect.flip(Run.prompt(agent, "+t", { session }))
    const resume = Run.resume(agent, session, { answers: { [requests[0].request]: Answer.reply("yes") } })
    return { pay, resume, child: (yield* Session.get(session)).children[0] }
  })
}

scene("a finished child cannot be removed while its parent's turn is open", function* () {
  const { pay, resume, child } = yield* payingChild()
  yield* fails(Session.remove(child), { _tag: "SessionBusy", session: child })
  yield* resume
  expect(pay.keys).toHaveLength(1)
  yield* Session.remove(child)
})

scene("a child that is gone fails the resume, does not pay again, and leaves the turn to be cancelled", function* () {
  const { pay, resume, child } = yield* payingChild()
  yield* (yield* Store).remove(child)
  yield* fails(resume, { _tag: "InvalidState", reason: "child-gone" })
  yield* fails(resume, { _tag: "InvalidState", reason: "child-gone" })
  expect(pay.keys).toHaveLength(1)
  yield* Session.cancel(session)
})

scene("a parent with an open turn is removed with its children", function* () {
  yield* payingChild()
  yield* Session.remove(session)
  expect((yield* Session.list()).items).toEqual([])
})

const overdueFamily = Effect.gen(function* () {
  const point = barrier()
  const slow = tool("slow", () => point.wait)
  const delegating = (agent, task) => tool("t", (call) => call.delegate(agent, task), { sideEffect: "idempotent" })
  const agent = agentOf(delegating(agentOf(delegating(agentOf(slow), "+slow")), "+t"))
  const run = yield* point.start(Run.prompt(agent, "+t", { session, deadline: 1000 }))
  yield* TestClock.adjust(1000)
  yield* fails(Fiber.join(run), { _tag: "BudgetExhausted", reason: "deadline" })
  return { agent, slow }
})

scene("a deadline inside a subagent closes it with its parent, and a resume goes on with it", function* () {
  const { agent, slow } = yield* overdueFamily
  expect((yield* Session.list()).items).toMatchObject(Array(3).fill({ status: "failed", needsPerson: false }))
  const { text } = yield* Run.resume(agent, session, { deadline: 5000 })
  expect([text, slow.keys.length]).toEqual([expect.stringContaining("outcome is unknown"), 1])
})

it.effect("retention takes a family whose deadline passed inside a subagent", () =>
  Effect.gen(function* () {
    yield* overdueFamily
    yield* TestClock.setTime(Date.now() + 60_000)
    expect(yield* Retention.removeEnded({ olderThan: 1 })).toBe(3)
  }).pipe(Effect.provide(Layer.merge(echo().layer, Sqlite.layer({ path: join(testDirectory(), "s.db") }))))
)

scene("a steering message on which a hook fails is refused once, and the session goes on", function* () {
  const point = barrier()
  const agent = agentOf(tool("t", () => point.wait))
  const hooks = hooksOf({ beforeTurn: ({ steered }) => (steered ? Effect.fail("broken") : Effect.void) })
  const run = yield* point.start(collect(Run.stream(agent, "+t", { session })).pipe(Effect.provide(hooks)))
  yield* Session.steer(session, "(also)")
  yield* Effect.zipRight(Effect.yieldNow(), point.open)
  const turns = [yield* Fiber.join(run), yield* Effect.provide(collect(Run.stream(agent, "Hi", { session })), hooks)]
  expect(turns.map(({ error }) => error)).toEqual([undefined, undefined])
  expect(turns.flatMap(({ events }) => events.filter(({ _tag }) => _tag === "Notice" || _tag === "Steered"))).toEqual([
    { _tag: "Notice", message: expect.stringMatching(/^A message was refused: .*broken/) }
  ])
})

scene("every verb of call is refused to a fiber that has outlived its tool", function* () {
  const effects = []
  const nested = tool("nested")
  let kept
  const agent = agentOf(tool("t", (call) => Effect.sync(() => (kept = call).id)))
  yield* Run.prompt(agent, "+t", { session })
  const before = yield* Session.get(session)
  const pay = Effect.sync(() => effects.push("paid"))
  const verbs = [
    kept.once("pay", Schema.Number, pay),
    kept.invoke(nested, {}),
    kept.delegate(agentOf(), "Hi"),
    kept.ask("Well?"),
    kept.approve("Well?"),
    kept.sleep(1),
    kept.waitFor("go", Schema.Number),
    kept.defer("job", Schema.Number)
  ]
  for (const verb of verbs) yield* fails(verb, { _tag: "ToolFailure", message: expect.stringContaining("has ended") })
  yield* fails(kept.sandbox, { _tag: "SandboxUnavailable", reason: "ended" })
  yield* kept.progress("late")
  expect([effects, nested.keys, yield* Session.get(session)]).toEqual([[], [], before])
})

scene("a fiber that is inside a verb when its tool ends is stopped first", function* () {
  const point = barrier()
  const effects = []
  const pay = Effect.map(point.wait, () => effects.push("paid"))
  const agent = agentOf(
    tool("t", (call) =>
      Effect.as(point.start(Effect.flatMap(Effect.forkDaemon(call.once("pay", Schema.Number, pay)), Fiber.join)), 1)
    )
  )
  yield* Run.prompt(agent, "+t", { session })
  yield* point.open
  const info = yield* until(({ status }) => status === "completed")
  expect([effects, info.needsPerson, info.inDoubt]).toEqual([[], false, []])
})

scene("a schema whose name has a percent sign is offered like any other", function* (model) {
  const input = Schema.Struct({ rate: Schema.Number }).annotations({ identifier: "5%" })
  yield* Run.prompt(agentOf(Tool.make({ name: "t", description: "t", input, run: () => Effect.void })), "Hi")
  expect(model.requests[0].tools[0].input).toMatchObject({ type: "object", properties: { rate: { type: "number" } } })
})
