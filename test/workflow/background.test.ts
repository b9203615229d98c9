import { describe, expect } from "@effect/vitest"
import { Cron, Effect, Fiber, Schema, TestClock } from "effect"
import { Answer, Run, Session, Workflow } from "surefoot"
import { Scripted } from "surefoot/testing"
import { agentWith, hooksOf } from "../support/agents.js"
import { fails, only, resume, run, test, until, waits } from "./support.js"

const hour = 3_600_000

describe("what is enqueued", () => {
  test("runs once, by whichever worker comes first, and not before its time", function* ({ log, did }) {
    const flow = only((flow) => Effect.zipRight(flow.step("a", {}, did("a")), flow.waitFor("go", Schema.String)))
    const enqueue = Run.enqueue(flow, undefined, { session: "s", at: new Date(hour) })
    expect(yield* Effect.all([enqueue, enqueue], { concurrency: 2 })).toEqual(["s", "s"])
    expect(yield* Session.get("s")).toMatchObject({ status: "suspended", wakeAt: hour, needsPerson: false })
    yield* Session.signal("s", "go", "early")
    yield* Effect.zipRight(Run.wakeOnce([flow]), waits(run(flow)))
    expect([log, yield* Run.wakeOnce([flow])]).toEqual([[], 0])
    yield* TestClock.adjust(hour)
    yield* Effect.all([Run.wakeOnce([flow]), Run.wakeOnce([flow])], { concurrency: 2 })
    yield* enqueue
    expect([log, (yield* run(flow)).output]).toEqual([["a"], "early"])
  })

  test("may be an agent's turn, whose prompt the hooks see before it is stored", function* () {
    const model = Scripted.make(["Done."])
    const seen = []
    const hooks = hooksOf({
      beforeTurn: () => Effect.succeed({ input: [{ type: "text", text: "masked" }] }),
      observe: ({ _tag }) => Effect.sync(() => seen.push(_tag))
    })
    const session = yield* Effect.provide(Run.enqueue(agentWith(), "secret", { owner: "ann" }), hooks)
    expect([seen, model.requests]).toEqual([["TurnStarted", "InputRequested", "TurnEnded"], []])
    yield* Effect.provide(Run.wakeOnce([agentWith()]), model.providerLayer)
    expect(yield* Session.get(session)).toMatchObject({ status: "completed", owner: "ann", title: "masked" })
  })

  test("can be started early or cancelled, and refuses a time that is none", function* ({ log, did }) {
    const flow = only((flow) => flow.step("a", {}, did("a")))
    for (const session of ["s", "t", "u"]) yield* Run.enqueue(flow, undefined, { session, at: hour })
    yield* resume(flow, { "start:1": Answer.reply(null) })
    yield* Session.cancel("t")
    yield* fails(Run.resume(flow, "u", { answers: { "start:1": Answer.deny() } }), { _tag: "TurnCancelled" })
    yield* Effect.zipRight(TestClock.adjust(hour), Run.wakeOnce([flow]))
    expect([log, (yield* Session.get("t")).requests]).toEqual([["a"], []])
    yield* fails(Run.enqueue(flow, undefined, { at: new Date("soon") }), { _tag: "InvalidInput" })
  })
})

describe("a schedule", () => {
  const hourly = ({ did }, options = {}, then = () => Effect.void) =>
    Run.scheduled(
      Workflow.make({
        name: "report",
        input: Schema.Number,
        run: (n, flow) => Effect.zipRight(flow.step("a", {}, did(n)), then(flow))
      }),
      { cron: "0 * * * *", input: (tick) => tick.getTime() / hour, ...options }
    )
  const after = (hours, ...flows) =>
    Effect.zipRight(
      TestClock.adjust(hours * hour),
      Effect.forEach(flows, (flow) => Run.wakeOnce([flow]), { concurrency: 3 })
    )

  test("runs each tick once among many workers, from when it is first seen, even if its sessions are removed", function* (world) {
    const flow = hourly(world, { cron: Cron.unsafeParse("0 * * * *", "UTC") })
    for (const hours of [5.5, 1, 0.25, 0.25]) yield* after(hours, flow, flow, flow)
    for (const { session } of (yield* Session.list({ agent: "report" })).items) yield* Session.remove(session)
    yield* after(0, flow)
    expect(world.log).toEqual([6, 7])
  })

  for (const [missed, ran] of [
    ["latest", [1000]],
    ["all", [1, 2, 3]]
  ]) {
    test(`runs "${missed}" of the ticks that it missed`, function* (world) {
      const flow = hourly(world, { missed })
      for (const hours of [0, ran.at(-1)]) yield* after(hours, flow)
      expect(world.log).toEqual(ran)
    })
  }

  for (const [overlap, ran] of [
    ["wait", [1, 2]],
    ["skip", [1]],
    ["allow", [1, 2]]
  ]) {
    test(`lets a tick "${overlap}" while the last one is open`, function* (world) {
      const flow = hourly(world, { overlap }, (flow) => flow.sleep(1.5 * hour))
      for (const hours of [0, 1, 1]) yield* after(hours, flow)
      expect(world.log).toEqual(overlap === "allow" ? [1, 2] : [1])
      yield* after(0.5, flow)
      expect(world.log).toEqual(ran)
    })
  }

  test("is kept by `Run.wake`, for its tenant, and passes over a tick that is refused", function* (world) {
    const input = (tick) => (tick.getTime() === hour ? "wrong" : tick.getTime() / hour)
    const fiber = yield* Effect.fork(
      Run.wake([hourly(world, { tenant: "acme", input, missed: "all" })], { interval: hour / 2 })
    )
    const pass = Effect.zipRight(Effect.ignore(until(() => true)), TestClock.adjust(hour / 2))
    yield* Effect.repeat(pass, { until: () => world.log.length > 0 })
    yield* Fiber.interrupt(fiber)
    expect([world.log[0], (yield* Session.list({ agent: "report" })).items[0].tenant]).toEqual([2, "acme"])
  })

  test("that is wrong is refused when the worker starts", function* (world) {
    for (const wrong of [{ cron: "often" }, { cron: "0 0 31 2 *" }, { missed: "some" }, { input: 1 }]) {
      yield* fails(Run.wakeOnce([hourly(world, wrong)]), { _tag: "InvalidConfig", field: "schedules" })
    }
    yield* fails(Run.wakeOnce([Run.scheduled(hourly(world), { cron: "* * * * *", input: () => 0 })]), {
      _tag: "InvalidConfig"
    })
  })
})
