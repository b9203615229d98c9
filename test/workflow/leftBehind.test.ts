import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Option, TestClock } from "effect"
import { Run, Session } from "surefoot"
import { Scripted } from "surefoot/testing"
import { agentWith, tool } from "../support/agents.js"
import { allow, BankDown, barrier, fails, flowOf, only, resume, run, services, test, text, waits } from "./support.js"

// What becomes of a step, a call or a child that a workflow stops waiting for.

const blocked = { _tag: "ResumeReplayBlocked" }

/** Checks that a person is asked about one thing, and gives their word on it. */
const reconcile = (name, outcome) =>
  Effect.gen(function* () {
    const { needsPerson, inDoubt } = yield* Session.get("s")
    expect([needsPerson, inDoubt.map((doubt) => doubt.name)]).toEqual([true, [name]])
    yield* Session.reconcile("s", inDoubt[0].call, outcome)
  })

/** Runs a workflow, and lets an hour pass once it has come to the barrier. */
const overdue = (stop, flow) =>
  Effect.flatMap(stop.start(run(flow)), (fiber) => Effect.zipRight(TestClock.adjust("1 hour"), Fiber.join(fiber)))

/** A payment that takes effect and never returns, in each of the ways that a workflow can make one. */
const payments = {
  step: (effect, lookup) => (flow) => flow.step("pay", { ...text, lookup }, effect),
  call: (effect, lookup) => (flow) =>
    flow.invoke(
      tool("pay", () => effect, { lookup }),
      {}
    ),
  child: (effect, lookup) => (flow) => flow.delegate(only(payments.step(effect, lookup), { name: "child" }), undefined)
}

for (const [kind, payment] of Object.entries(payments)) {
  describe(`a payment by a ${kind} that is cut short`, () => {
    const scene = ({ did, undo }, lookup?) => {
      const [stop, paid] = [barrier(), barrier()]
      const pay = payment(Effect.zipRight(Effect.zipRight(did("pay"), paid.open), stop.wait), lookup)
      const after = (last) => only((flow) => Effect.zipRight(flow.step("hold", undo, did("hold")), last(flow)))
      const check = (flow) =>
        flow.step("check", { error: BankDown }, Effect.zipRight(paid.wait, new BankDown({ status: 1 })))
      const both = (flow) => Effect.all([pay(flow), check(flow)], { concurrency: 2 })
      return { stop, pay, after, both }
    }

    test("by a sibling's failure goes to a person before anything is undone", function* (world) {
      const { after, both } = scene(world)
      yield* fails(run(after(both)), blocked)
      expect(world.log).toEqual(["hold", "pay"])
      yield* reconcile("pay", { ran: true, output: "paid" })
      yield* fails(resume(after(both)), { _tag: "BankDown" })
      expect([world.log, (yield* Session.get("s")).needsPerson]).toEqual([["hold", "pay", "undo hold"], false])
    })

    test("by a cancel is looked up before anything is undone", function* (world) {
      const { stop, pay, after } = scene(world, () => Effect.map(world.did("lookup"), Option.some))
      const fiber = yield* stop.start(run(after(pay)))
      yield* Session.cancel("s")
      yield* fails(Fiber.join(fiber), { _tag: "TurnCancelled" })
      expect(world.log).toEqual(["hold", "pay", "lookup", "undo hold"])
    })

    test("by a crash is not forgotten by a cancel", function* (world) {
      const { stop, pay } = scene(world)
      yield* stop.crash(run(only(pay)))
      yield* Session.cancel("s")
      yield* fails(resume(only(pay)), blocked)
      yield* reconcile("pay", { ran: false })
      yield* fails(resume(only(pay)), { _tag: "TurnCancelled" })
      expect(world.log).toEqual(["pay"])
    })

    test("is settled before the code pays another way", function* (world) {
      const { both } = scene(world, () => Effect.as(world.did("lookup"), Option.none()))
      yield* run(only((flow) => Effect.catchAll(both(flow), () => flow.step("other", text, world.did("other")))))
      expect(world.log).toEqual(["pay", "lookup", "other"])
    })
  })
}

describe("a deadline", () => {
  test("does not keep a workflow from being cancelled and compensated", function* ({ log, did, undo }) {
    const stop = barrier()
    const flow = flowOf(
      function* (flow) {
        yield* flow.step("hold", undo, did("hold"))
        yield* flow.step("slow", { sideEffect: "none" }, stop.wait)
      },
      { deadline: "1 minute" }
    )
    yield* fails(overdue(stop, flow), { _tag: "BudgetExhausted" })
    yield* Session.cancel("s")
    yield* Run.wakeOnce([flow])
    expect([log, (yield* Session.get("s")).status]).toEqual([["hold", "undo hold"], "cancelled"])
  })

  const rescuing = (did, child, input?) =>
    only((flow) =>
      Effect.catchTag(flow.delegate({ ...child, name: "child", deadline: "1 minute" }, input), "BudgetExhausted", () =>
        flow.step("other", text, did("other"))
      )
    )

  test("of a child has its payment looked up and undone before the parent goes on", function* ({ log, did, undo }) {
    const stop = barrier()
    const options = { ...undo, lookup: () => Effect.as(did("lookup"), Option.some("pay")) }
    const child = only((flow) => flow.step("pay", options, Effect.zipRight(did("pay"), stop.wait)))
    expect((yield* overdue(stop, rescuing(did, child))).output).toBe("other")
    expect(log).toEqual(["pay", "lookup", "undo pay", "other"])
  })

  for (const kind of ["workflow", "agent"]) {
    test(`of a child ${kind} that pays holds the parent until a person has spoken`, function* ({ log, did }) {
      const stop = barrier()
      const pay = Effect.zipRight(did("pay"), stop.wait)
      const flow =
        kind === "agent"
          ? rescuing(did, agentWith(tool("pay", () => pay)), "Pay")
          : rescuing(did, only(payments.step(pay, undefined)))
      const model = Scripted.make([Scripted.call("pay")]).providerLayer
      yield* fails(Effect.provide(overdue(stop, flow), model), blocked)
      expect(log).toEqual(["pay"])
      yield* reconcile("pay", { ran: false })
      expect([(yield* Effect.provide(resume(flow), model)).output, log]).toEqual(["other", ["pay", "other"]])
    })
  }
})

describe("a timeout", () => {
  test("of an invoked tool leaves it to its lookup or a person", function* ({ log, did, undo }) {
    const stop = barrier()
    const paying = (lookup?) =>
      flowOf(function* (flow) {
        yield* flow.step("hold", undo, did("hold"))
        return yield* flow.invoke(
          tool("pay", () => stop.wait, { timeout: "1 minute", lookup }),
          {}
        )
      })
    yield* fails(overdue(stop, paying()), blocked)
    expect([(yield* resume(paying(() => Effect.succeedSome("found")))).output, log]).toEqual(["found", ["hold"]])
  })

  test("of an invoked tool is its failure once the lookup rules it out", function* () {
    const stop = barrier()
    const pay = tool("pay", () => stop.wait, { timeout: "1 minute", lookup: () => Effect.succeedNone })
    const failure = { _tag: "ToolFailure", message: expect.stringContaining("took no effect") }
    yield* fails(
      overdue(
        stop,
        only((flow) => flow.invoke(pay, {}))
      ),
      failure
    )
  })

  test("around a step that took effect gives the code that result, and no second payment", function* ({ log, did }) {
    const stop = barrier()
    const flow = only((flow) =>
      flow.step("pay", text, Effect.zipRight(did("pay"), stop.wait)).pipe(
        Effect.timeout("1 minute"),
        Effect.catchAll(() => flow.step("other", text, did("other")))
      )
    )
    yield* fails(overdue(stop, flow), blocked)
    yield* reconcile("pay", { ran: true, output: "paid" })
    expect([(yield* resume(flow)).output, log]).toEqual(["paid", ["pay"]])
  })

  it.scopedLive("that is longer than replayTimeout passes again in a replay", () => {
    let tries = 0
    const flow = flowOf(
      function* (flow) {
        const quote = flow.step(
          "quote",
          { sideEffect: "none" },
          Effect.zipRight(
            Effect.sync(() => tries++),
            Effect.never
          )
        )
        yield* Effect.ignore(Effect.timeout(quote, 400))
        yield* flow.step("tell", {}, Effect.void)
        yield* flow.approve("Sure?")
      },
      { replayTimeout: 150 }
    )
    return Effect.gen(function* () {
      yield* waits(run(flow))
      const before = tries
      yield* allow(flow)
      expect(tries).toBe(before)
    }).pipe(Effect.provide(services))
  })
})

describe("a step that takes effect after it has lost", () => {
  const racing = ({ did, undo }, last) => {
    const [late, began] = [barrier(), barrier()]
    return flowOf(function* (flow) {
      const slow = flow.step("slow", undo, Effect.all([began.open, late.wait]).pipe(Effect.zipRight(did("slow"))))
      const winner = yield* Effect.race(slow, flow.step("fast", undo, Effect.zipRight(began.wait, did("fast"))))
      yield* Effect.zipRight(late.open, last(flow))
      return winner
    })
  }

  test("is undone before the workflow completes", function* (world) {
    expect((yield* run(racing(world, () => Effect.void))).output).toBe("fast")
    expect(world.log).toEqual(["fast", "slow", "undo slow"])
  })

  test("is undone once, before the workflow waits, and is never given to changed code", function* (world) {
    const flow = racing(world, (flow) => flow.approve("Sure?"))
    yield* waits(run(flow))
    expect(world.log).toEqual(["fast", "slow", "undo slow"])
    const changed = only((flow) =>
      Effect.zipRight(flow.retire("fast"), flow.step("slow", world.undo, world.did("again")))
    )
    yield* fails(allow(changed), { reason: "changed-code", message: expect.stringContaining("was undone") })
    expect([(yield* resume(flow)).output, world.log.length]).toEqual(["fast", 3])
  })
})

test("rounds of branches that follow each other may use the same names", function* ({ log, did }) {
  const flow = flowOf(function* (flow) {
    const seen = []
    const step = (name, round) => flow.step(name, text, did(name + round))
    for (const round of [1, 2]) {
      seen.push(yield* Effect.all([step("a", round), step("b", round)], { concurrency: 2 }))
      seen.push(yield* Effect.race(flow.step("never", { sideEffect: "none" }, Effect.never), step("c", round)))
    }
    seen.push(yield* step("a", 3))
    yield* flow.approve("Sure?")
    return seen.flat()
  })
  const all = ["a1", "b1", "c1", "a2", "b2", "c2", "a3"]
  yield* waits(run(flow))
  expect([(yield* allow(flow)).output, log]).toEqual([all, all])
})
