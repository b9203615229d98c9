import { describe, expect } from "@effect/vitest"
import { Context, Data, Effect, Fiber, Option, Schedule, Schema, Stream, TestClock } from "effect"
import { Agent, Answer, Approver, Errors, Provider, Run, Session, Store, Workflow } from "surefoot"
import * as Team from "surefoot/team/Team"
import { Scripted } from "surefoot/testing"
import { agentWith, collect, hooksOf, resultsIn, tool } from "../support/agents.js"
import { allow, BankDown, barrier, fails, flowOf, only, resume, run, test, text, until, waits } from "./support.js"

describe("a workflow", () => {
  test("takes and gives typed values, pauses, and needs no model", function* ({ log, did }) {
    const payout = Workflow.make({
      name: "payout",
      input: Schema.Struct({ due: Schema.Date }),
      output: Schema.Struct({ paid: Schema.Date }),
      run: ({ due }, flow) =>
        Effect.gen(function* () {
          yield* flow.step("check", {}, did("check"))
          yield* flow.approve(`Pay in ${due.getUTCFullYear()}?`)
          return { paid: yield* flow.step("pay", { success: Schema.Date }, Effect.as(did("pay"), due)) }
        })
    })
    const due = new Date("2027-01-31")
    const start = Workflow.run(payout, { due }, { session: "s" })
    expect(yield* waits(start)).toMatchObject([{ message: "Pay in 2027?", input: {} }])
    expect(yield* allow(payout)).toMatchObject({ output: { paid: due }, steps: 2 })
    expect((yield* start).output).toEqual({ paid: due })
    expect(log).toEqual(["check", "pay"])
    yield* fails(Workflow.run(payout, { due: new Date(0) }, { session: "s" }), {
      reason: "key-reused",
      message: expect.stringContaining("Session s already has this workflow")
    })
  })

  test("refuses an input that does not fit, and stores nothing", function* () {
    const typed = Workflow.make({ name: "typed", input: Schema.Struct({ n: Schema.Int }), run: () => Effect.void })
    yield* fails(Workflow.run(typed, { n: 1.5 }), { _tag: "InvalidInput", reason: "content" })
    for (const prompt of ['{"n":1,"m":2}', "one", '{"n":9007199254740993}']) {
      yield* fails(Run.prompt(typed, prompt), { _tag: "InvalidInput", reason: "content" })
    }
    expect((yield* Session.list()).items).toEqual([])
    expect((yield* Workflow.run(typed, { n: 1 })).output).toBeUndefined()
    yield* fails(Agent.check({ ...typed, name: "a b" }), { _tag: "InvalidAgent" })
    yield* fails(Agent.check(Team.make([agentWith(), typed])), { _tag: "InvalidAgent" })
  })

  test("shows its steps as calls, the same live and from the journal", function* ({ did }) {
    const flow = flowOf(function* (flow) {
      for (const one of ["a", "b"]) yield* flow.step("send", { ...text, sideEffect: "idempotent" }, did(one))
      return yield* flow.step("send#2", text, did("c"))
    })
    const { events } = yield* collect(Workflow.stream(flow, undefined, { session: "s" }))
    const ended = events.filter(({ _tag }) => _tag === "ToolEnded").map(({ name, output }) => `${name} ${output}`)
    expect(ended).toEqual(["send a", "send#2 b", "send##2 c", "flow c"])
    const stored = yield* Stream.runCollect(Session.events("s", { follow: false }))
    expect(Array.from(stored, ({ cursor, ...event }) => event)).toEqual(events)
  })

  test("keeps its session from an agent, another workflow and a steering message until it has ended", function* () {
    const flow = only((flow) => flow.approve("Sure?"))
    const model = Scripted.make(["Hello."]).providerLayer
    yield* waits(run(flow))
    yield* fails(Effect.provide(resume(agentWith()), model), { reason: "incompatible" })
    yield* fails(resume({ ...flow, name: "other" }), { reason: "incompatible" })
    yield* fails(Session.steer("s", "Hurry"), { _tag: "InvalidInput" })
    yield* allow(flow)
    expect((yield* Effect.provide(Run.prompt(agentWith(), "Hi", { session: "s" }), model)).output).toBe("Hello.")
  })

  test("has its context after a resume, and its input and output go past the hooks", function* () {
    const Who = Context.GenericTag("Who")
    const flow = flowOf(
      function* (flow) {
        yield* flow.approve("Sure?")
        return (yield* Who).id
      },
      { context: Agent.context(Who, Schema.Struct({ id: Schema.String })) }
    )
    yield* fails(
      Effect.provide(
        run(flow, { context: { id: "a" } }),
        hooksOf({ beforeTurn: () => Effect.succeed({ refuse: "No." }) })
      ),
      { _tag: "Refused" }
    )
    yield* waits(run(flow, { context: { id: "ann" } }))
    const masking = hooksOf({ afterTurn: ({ output }) => Effect.succeed({ output: `<${output}>` }) })
    expect((yield* Effect.provide(allow(flow), masking)).output).toBe("<ann>")
  })

  test("does not take a finalizer's step for a pause", function* ({ log, did }) {
    const flow = flowOf(function* (flow) {
      yield* Effect.ensuring(flow.approve("Sure?"), flow.step("release", {}, did("release")))
    })
    yield* waits(run(flow))
    expect(log).toEqual([])
    yield* allow(flow)
    expect(log).toEqual(["release"])
  })

  test("pauses more often than a tool may, and stops at its bound on steps", function* () {
    const flow = flowOf(function* (flow) {
      yield* Effect.forEach(Array(300).keys(), (n) => flow.approve(`${n}?`), { concurrency: "unbounded" })
      for (let n = 0; n < 5; n++) yield* flow.step("count", {}, Effect.void)
    })
    const answers = (yield* waits(run(flow, { maxSteps: 3 }))).map(({ request }) => [request, Answer.allow()])
    expect(answers).toHaveLength(300)
    yield* fails(resume(flow, Object.fromEntries(answers)), { _tag: "MaxStepsExceeded", steps: 3 })
    expect((yield* Run.resume(flow, "s", { maxSteps: 5 })).steps).toBe(5)
  })
})

describe("a step", () => {
  test("fails with the same error on replay, and does not run again", function* ({ log, did }) {
    const flow = flowOf(function* (flow) {
      yield* flow.step("pay", { error: BankDown }, Effect.zipRight(did("pay"), new BankDown({ status: 503 })))
    })
    for (const again of [run(flow), resume(flow), run(flow)]) {
      const error = yield* Effect.flip(again)
      expect([error instanceof BankDown, error.status]).toEqual([true, 503])
    }
    expect(log).toEqual(["pay"])
  })

  const cut = function* (options) {
    const [stop, keys] = [barrier(), []]
    const flow = flowOf(function* (flow) {
      return yield* flow.step("pay", { ...text, ...options }, (key) => Effect.as(stop.wait, `try ${keys.push(key)}`))
    })
    yield* stop.crash(run(flow))
    return { flow, keys }
  }

  test("that a crash cut short is in doubt until a person reconciles it with a value that fits", function* () {
    const { flow, keys } = yield* cut({})
    const doubt = { call: "call00001@pay", name: "pay", idempotencyKey: keys[0] }
    yield* fails(resume(flow), { _tag: "ResumeReplayBlocked", calls: [doubt] })
    expect(yield* Session.get("s")).toMatchObject({ needsPerson: true, inDoubt: [doubt] })
    yield* Session.reconcile("s", doubt.call, { ran: true, output: 7 })
    yield* fails(resume(flow), { _tag: "ResumeReplayBlocked" })
    yield* Session.reconcile("s", doubt.call, { ran: true, output: "by hand" })
    expect([(yield* resume(flow)).output, keys.length]).toEqual(["by hand", 1])
  })

  for (const [how, options, output] of [
    ["is idempotent", { sideEffect: "idempotent" }, "try 2"],
    ["has a lookup that finds it", { lookup: () => Effect.succeedSome("found") }, "found"],
    ["has a lookup that rules it out", { lookup: () => Effect.succeedNone }, "try 2"]
  ]) {
    test(`that ${how} recovers by itself, under one key`, function* () {
      const { flow, keys } = yield* cut(options)
      expect([(yield* resume(flow)).output, new Set(keys).size]).toEqual([output, 1])
    })
  }

  test("waits out a long retry in the store, and its schedule goes on where it was", function* () {
    const tries = []
    const retry = Schedule.intersect(Schedule.exponential("1 hour"), Schedule.recurs(2))
    const flow = flowOf(function* (flow) {
      yield* flow.step("pay", { error: BankDown, retry }, (key) => new BankDown({ status: tries.push(key) }))
    })
    expect(yield* waits(run(flow))).toMatchObject([{ kind: "sleep", wakeAt: 3_600_000 }])
    yield* waits(resume(flow))
    yield* TestClock.adjust("1 hour")
    expect(yield* waits(resume(flow))).toMatchObject([{ wakeAt: 3 * 3_600_000 }])
    yield* TestClock.adjust("2 hours")
    yield* fails(resume(flow), { _tag: "BankDown", status: 3 })
    expect([tries.length, new Set(tries).size]).toEqual([3, 1])
  })

  test("sits out a short retry", function* ({ log, did }) {
    const flaky = Effect.filterOrFail(
      did("try"),
      () => log.length > 1,
      () => new BankDown({ status: 1 })
    )
    const flow = flowOf(function* (flow) {
      return yield* flow.step("pay", { ...text, error: BankDown, retry: Schedule.spaced(500) }, flaky)
    })
    const fiber = yield* Effect.fork(run(flow))
    yield* Effect.zipRight(Effect.ignore(until(() => true)), TestClock.adjust(500)).pipe(
      Effect.repeat({ until: () => log.length > 1 })
    )
    expect((yield* Fiber.join(fiber)).output).toBe("try")
  })

  test("that is declared wrongly stops the workflow, and says which", function* ({ did }) {
    const wrong = [
      (flow) => flow.step("", {}, Effect.void),
      (flow) => flow.step("x", { sideEffect: "never" }, Effect.void),
      (flow) => flow.step("x", { success: Schema.Int }, Effect.succeed(0.5)),
      (flow) => flow.step("x", {}, Effect.fail("undeclared")),
      (flow) => Effect.forEach([1, 2], (n) => flow.step("x", {}, did(n)), { concurrency: 2 }),
      // The two do not overlap, but their branches do.
      (flow) => {
        const stop = barrier()
        const x = flow.step("x", {}, Effect.void)
        return Effect.all([Effect.zipRight(flow.step("y", {}, stop.wait), x), Effect.zipRight(x, stop.open)], {
          concurrency: 2
        })
      }
    ]
    for (const step of wrong) {
      const flow = only((flow) => step(flow))
      yield* fails(Workflow.run(flow, undefined), { _tag: "InvalidState", reason: "invalid-step" })
    }
  })
})

describe("branches", () => {
  test("go on while others wait, and all their requests are shown at once", function* ({ log, did }) {
    const flow = flowOf(function* (flow) {
      const chain = Effect.forEach(["a", "b", "c"], (name) => flow.step(name, {}, did(name)))
      const later = Effect.zipRight(flow.sleep("1 hour"), flow.step("d", {}, did("d")))
      yield* Effect.all([flow.approve("Sure?"), chain, later], { concurrency: "unbounded" })
    })
    expect((yield* waits(run(flow))).map(({ kind }) => kind)).toEqual(["approval", "sleep"])
    yield* TestClock.adjust("1 hour")
    expect(yield* waits(resume(flow))).toMatchObject([{ kind: "approval" }])
    expect(log).toEqual(["a", "b", "c", "d"])
  })

  test("that race have the same winner on every replay, and the loser's request is withdrawn", function* () {
    const flow = flowOf(function* (flow) {
      const winner = yield* Effect.race(Effect.as(flow.sleep("1 day"), "late"), flow.waitFor("paid", Schema.String))
      yield* flow.approve("Sure?")
      return winner
    })
    yield* waits(run(flow))
    yield* Session.signal("s", "paid", "in time")
    expect(yield* waits(resume(flow))).toMatchObject([{ kind: "approval" }])
    yield* TestClock.adjust("2 days")
    expect((yield* allow(flow)).output).toBe("in time")
  })

  test("that race for signals lose none of them", function* () {
    const flow = flowOf(function* (flow) {
      const next = Effect.race(flow.waitFor("a", Schema.String), flow.waitFor("b", Schema.String))
      return [yield* next, yield* next, yield* next].sort()
    })
    yield* waits(run(flow))
    for (const name of ["b", "a", "b"]) yield* Session.signal("s", name, name)
    expect((yield* resume(flow)).output).toEqual(["a", "b", "b"])
  })

  test("leave no doubt about an idempotent step that lost a race, which need not stay in the code", function* ({
    log,
    did
  }) {
    const racing = (...losers) =>
      flowOf(function* (flow) {
        const slow = losers.map((name) =>
          flow.step(name, { ...text, sideEffect: "idempotent" }, Effect.zipRight(did(name), Effect.never))
        )
        const winner = yield* Effect.raceAll([...slow, flow.step("fast", text, did("fast"))])
        yield* flow.approve("First?")
        yield* flow.approve("Second?")
        return yield* flow.step("after", text, did(`after ${winner}`))
      })
    yield* waits(run(racing("slow")))
    expect((yield* Session.get("s")).inDoubt).toEqual([])
    yield* waits(allow(racing("slow")))
    yield* allow(racing())
    expect(log).toEqual(["slow", "fast", "after fast"])
  })
})

describe("changed code", () => {
  const paying = (did, pay) =>
    flowOf(function* (flow) {
      yield* pay(flow)
      yield* flow.approve("Notify?")
      yield* flow.step("notify", {}, did("notify"))
    })

  test("does not repeat a renamed step, until that is meant", function* ({ log, did }) {
    const named = (name) => paying(did, (flow) => flow.step(name, {}, did(name)))
    yield* waits(run(named("pay")))
    yield* fails(allow(named("transfer")), {
      _tag: "InvalidState",
      reason: "changed-code",
      message: expect.stringContaining('"pay"')
    })
    expect([log, (yield* Session.get("s")).needsPerson]).toEqual([["pay"], true])
    const migrated = paying(did, (flow) =>
      Effect.flatMap(flow.retire("pay"), (paid) => (paid ? Effect.void : flow.step("transfer", {}, did("transfer"))))
    )
    yield* resume(migrated)
    yield* waits(run(migrated, { session: "new" }))
    expect(log).toEqual(["pay", "notify", "transfer"])
  })

  test("is caught for a renamed `once`, and a tool's changed input", function* ({ log, did }) {
    const pay = tool("pay", () => did("pay"), { input: Schema.Struct({ to: Schema.String }) })
    for (const [session, verb] of Object.entries({
      once: (name) => (flow) => flow.once(name, Schema.String, did("pay")),
      invoke: (to) => (flow) => flow.invoke(pay, { to })
    })) {
      const [{ request }] = yield* waits(run(paying(did, verb("a")), { session }))
      yield* fails(Run.resume(paying(did, verb("b")), session, { answers: { [request]: Answer.allow() } }), {
        reason: "changed-code"
      })
      yield* Run.resume(paying(did, verb("a")), session)
    }
    expect(log).toEqual(["pay", "notify", "pay", "notify"])
  })

  test("is not suspected where a branch is only slow to reach its steps", function* ({ log, did }) {
    let delay = 0
    const flow = flowOf(
      function* (flow) {
        const slow = Effect.zipRight(
          Effect.promise(() => new Promise((done) => setTimeout(done, delay))),
          flow.step("old", {}, did("old"))
        )
        yield* Effect.all([slow, Effect.zipRight(flow.approve("Sure?"), flow.step("new", {}, did("new")))], {
          concurrency: 2
        })
      },
      { replayTimeout: "1 minute" }
    )
    const settled = {
      ...flow,
      workflow: {
        ...flow.workflow,
        run: (_, flow) => Effect.zipRight(flow.step("old", {}, did("old")), flow.approve("Sure?"))
      }
    }
    yield* waits(run(settled))
    delay = 50
    yield* allow(flow)
    expect(log).toEqual(["old", "new"])
  })

  test("does not give a reworded question the old answer", function* () {
    const asking = (question) => only((flow) => flow.approve(question))
    yield* waits(run(asking("Old?")))
    expect(yield* waits(allow(asking("New?")))).toMatchObject([{ message: "New?" }])
    yield* allow(asking("New?"))
  })
})

describe("compensation", () => {
  const booking = ({ did, undo }, last) =>
    flowOf(function* (flow) {
      yield* flow.step("flight", undo, did("flight"))
      yield* flow.step("hotel", undo, did("hotel"))
      yield* last(flow)
    })
  const undone = ["flight", "hotel", "undo hotel", "undo flight"]

  test("runs once, in reverse, when the workflow fails for good", function* (world) {
    const flow = booking(world, (flow) => flow.approve("Sure?"))
    const [{ request }] = yield* waits(run(flow))
    yield* fails(resume(flow, { [request]: Answer.deny("Too dear.") }), { _tag: "ToolFailure" })
    yield* Session.cancel("s")
    yield* fails(resume(flow), { _tag: "ToolFailure" })
    expect(world.log).toEqual(undone)
    expect(yield* Session.get("s")).toMatchObject({ status: "failed", needsPerson: false })
  })

  test("waits for a repair after a defect", function* (world) {
    yield* Effect.exit(run(booking(world, () => Effect.die("A bug"))))
    expect(yield* Session.get("s")).toMatchObject({ status: "failed", needsPerson: true })
    yield* fails(Effect.provide(Run.prompt(agentWith(), "Hi", { session: "s" }), Scripted.make([]).providerLayer), {
      reason: "suspended"
    })
    yield* resume(booking(world, () => Effect.void))
    expect(world.log).toEqual(["flight", "hotel"])
  })

  test("is left to a worker by a cancel, which closes at once a workflow that has none", function* (world) {
    const flow = booking(world, (flow) => flow.approve("Sure?"))
    yield* waits(run(flow))
    yield* Session.cancel("s", { actor: "ann" })
    expect(yield* Session.get("s")).toMatchObject({
      cancelling: true,
      requests: [],
      actions: [{ action: "cancel", actor: "ann" }]
    })
    expect(yield* Run.wakeOnce([flow])).toBe(1)
    expect([world.log, (yield* Session.get("s")).status]).toEqual([undone, "cancelled"])

    yield* waits(
      run(
        only((flow) => flow.approve("Sure?")),
        { session: "plain" }
      )
    )
    yield* Session.cancel("plain")
    expect((yield* Session.get("plain")).status).toBe("cancelled")
  })

  test("follows a cancel of a running workflow, whose step ends first", function* (world) {
    const stop = barrier()
    const flow = booking(world, (flow) =>
      Effect.zipRight(
        flow.step("car", world.undo, Effect.zipRight(stop.wait, world.did("car"))),
        flow.step("never", {}, world.did("never"))
      )
    )
    const fiber = yield* stop.start(run(flow))
    yield* Effect.zipRight(Session.cancel("s"), stop.open)
    yield* fails(Fiber.join(fiber), { _tag: "TurnCancelled" })
    expect(world.log).toEqual(["flight", "hotel", "car", "undo car", "undo hotel", "undo flight"])
  })

  test("follows a cancel while the approver is asked", function* (world) {
    const stop = barrier()
    const flow = booking(world, (flow) => flow.approve("Sure?"))
    const fiber = yield* stop.start(
      Effect.provideService(run(flow), Approver, { ask: () => Effect.as(stop.wait, Option.none()) })
    )
    yield* Session.cancel("s")
    yield* fails(Fiber.join(fiber), { _tag: "TurnCancelled" })
    expect(world.log).toEqual(undone)
  })

  test("covers a step whose sibling failed while it ran", function* ({ log, did, undo }) {
    const stop = barrier()
    const flow = flowOf(function* (flow) {
      const hotel = flow.step("hotel", undo, Effect.zipRight(stop.wait, did("hotel")))
      const full = flow.step(
        "flight",
        { error: BankDown },
        Effect.zipRight(
          until(() => log.includes("began")),
          new BankDown({ status: 1 })
        ).pipe(Effect.catchIf(Errors.isSurefootError, Effect.die))
      )
      yield* Effect.ensuring(Effect.all([hotel, full], { concurrency: 2 }), stop.open)
    })
    const fiber = yield* stop.start(run(flow))
    yield* did("began")
    yield* fails(Fiber.join(fiber), { _tag: "BankDown" })
    expect(log).toEqual(["began", "hotel", "undo hotel"])
  })

  test("that fails goes to a person, and the earlier ones wait", function* (world) {
    let tries = 0
    const compensate = () => (++tries === 1 ? Effect.fail(new Error("No refunds")) : world.did("undo car"))
    const flow = booking(world, (flow) =>
      Effect.zipRight(flow.step("car", { compensate }, Effect.void), new BankDown({ status: 1 }))
    )
    yield* fails(run(flow), { _tag: "ResumeReplayBlocked", message: expect.stringContaining("No refunds") })
    yield* fails(resume(flow), { _tag: "ResumeReplayBlocked" })
    const { needsPerson, inDoubt } = yield* Session.get("s")
    expect([needsPerson, inDoubt[0].name, tries, world.log]).toEqual([true, "car#undo", 1, ["flight", "hotel"]])
    yield* Session.reconcile("s", inDoubt[0].call, { ran: false })
    yield* fails(resume(flow), { _tag: "BankDown" })
    expect(world.log.slice(2)).toEqual(["undo car", "undo hotel", "undo flight"])
  })

  test("is not skipped by code that has lost the step", function* (world) {
    yield* waits(run(booking(world, (flow) => flow.approve("Sure?"))))
    yield* Session.cancel("s")
    const shorter = (retire) =>
      flowOf(function* (flow) {
        if (retire) yield* flow.retire("hotel")
        yield* flow.step("flight", world.undo, world.did("flight"))
      })
    yield* fails(resume(shorter(false)), { reason: "changed-code" })
    yield* fails(resume(shorter(true)), { _tag: "TurnCancelled" })
    expect(world.log).toEqual(["flight", "hotel", "undo flight"])
  })

  test("reaches a child, before its parent's earlier steps", function* (world) {
    const child = { ...booking(world, (flow) => flow.approve("Sure?")), name: "child" }
    const parent = flowOf(function* (flow) {
      yield* flow.step("deposit", world.undo, world.did("deposit"))
      yield* flow.delegate(child, undefined)
    })
    yield* waits(run(parent))
    yield* Session.cancel("s")
    yield* fails(resume(parent), { _tag: "TurnCancelled" })
    expect(world.log).toEqual(["deposit", ...undone, "undo deposit"])
  })

  test("leaves no doubt about the step that a child was in when its parent was cancelled", function* (world) {
    const stop = barrier()
    const car = (flow) => flow.step("car", world.undo, Effect.zipRight(stop.wait, world.did("car")))
    const child = only(
      (flow) => Effect.onInterrupt(car(flow), () => Effect.sync(() => setImmediate(() => Effect.runFork(stop.open)))),
      { name: "child" }
    )
    const fiber = yield* stop.start(run(only((flow) => flow.delegate(child, undefined))))
    yield* Session.cancel("s")
    yield* fails(Fiber.join(fiber), { _tag: "TurnCancelled" })
    expect(world.log).toEqual(["car", "undo car"])
  })

  test("has the services that were around its step", function* ({ log, did }) {
    const Bank = Context.GenericTag("Bank")
    const pay = (flow) => flow.step("pay", { compensate: () => Effect.flatMap(Bank, did) }, Effect.void)
    const flow = only((flow) => Effect.zipRight(Effect.provideService(pay(flow), Bank, "inner"), Effect.fail("No.")))
    yield* Effect.flip(Effect.provideService(run(flow), Bank, "outer"))
    expect(log).toEqual(["inner"])
  })

  test("reaches a workflow that is the tool of a cancelled agent, through that agent's worker", function* (world) {
    const book = Workflow.asTool(
      booking(world, (flow) => flow.approve("Sure?")),
      { description: "" }
    )
    const agent = agentWith(book)
    const model = Scripted.make([Scripted.call("flow")]).providerLayer
    yield* waits(Effect.provide(Run.prompt(agent, "Book", { session: "s" }), model))
    yield* Session.cancel("s")
    yield* Effect.provide(Run.wakeOnce([agent]), model)
    expect(world.log).toEqual(undone)
    expect((yield* Session.list()).items.map(({ status }) => status)).toEqual(["cancelled", "cancelled"])
  })
})

describe("children and calls", () => {
  const extractor = Agent.make({ name: "extractor", output: Schema.Struct({ amount: Schema.Number }) })

  test("run once each, however often the workflow is replayed, and add to its cost", function* ({ log, did }) {
    const model = Scripted.make([{ text: '{"amount":250}', cost: 0.5 }], { nativeOutput: "always" })
    const double = Workflow.make({
      name: "double",
      input: Schema.Number,
      output: Schema.Number,
      run: (n) => Effect.succeed(2 * n)
    })
    const flow = flowOf(function* (flow) {
      const { output } = yield* flow.delegate(extractor, "Taxi, 250")
      const doubled = yield* flow.delegate(double, output.amount)
      yield* flow.invoke(
        tool("pay", () => did("pay"), { approval: true }),
        {}
      )
      yield* flow.approve("Done?")
      return doubled.output
    })
    yield* Effect.provide(waits(run(flow)), model.providerLayer)
    yield* Effect.provide(waits(allow(flow)), model.providerLayer)
    expect(yield* Effect.provide(allow(flow), model.providerLayer)).toMatchObject({ output: 500, cost: 0.5 })
    expect([log, model.requests.length]).toEqual([["pay"], 1])
    const spent = (yield* (yield* Store).read("s")).filter(({ fact }) => fact._tag === "ChildSpent")
    expect(spent).toHaveLength(1)
  })

  test("are tried again after an outage, which undoes nothing", function* ({ log, did, undo }) {
    const outage = new Errors.ProviderUnavailable({ reason: "truncated" })
    const { provider } = Scripted.make([outage, "Fine."])
    const flow = flowOf(function* (flow) {
      yield* flow.step("hold", undo, did("hold"))
      return (yield* flow.delegate(agentWith(), "Hi")).output
    })
    yield* fails(run(flow), { _tag: "InvalidAgent", message: expect.stringContaining("needs a model") })
    yield* fails(Effect.provideService(resume(flow), Provider, provider), { _tag: "ProviderUnavailable" })
    expect([(yield* Effect.provideService(resume(flow), Provider, provider)).output, log]).toEqual(["Fine.", ["hold"]])
  })

  test("are not tried again once the workflow has acted on their failure", function* ({ log, did }) {
    class Plain extends Data.TaggedError("Plain") {}
    const failing = (name, error) =>
      tool(name, () => Effect.zipRight(did(name), Effect.fail(error)), { sideEffect: "idempotent" })
    const flow = flowOf(function* (flow) {
      const typed = yield* Effect.flip(
        flow.invoke(failing("typed", new BankDown({ status: 7 })), {}, { error: BankDown })
      )
      const plain = yield* Effect.flip(flow.invoke(failing("plain", new Plain()), {}))
      yield* flow.approve("Go on?")
      return [typed.status, plain._tag]
    })
    yield* waits(run(flow))
    expect([(yield* allow(flow)).output, log]).toEqual([
      [7, "ToolFailure"],
      ["typed", "plain"]
    ])
  })

  test("ask a tool's lookup after a crash", function* () {
    const stop = barrier()
    const pay = tool("pay", () => stop.wait, { lookup: () => Effect.succeedSome("found") })
    const flow = only((flow) => flow.invoke(pay, {}))
    yield* stop.crash(run(flow))
    expect((yield* resume(flow)).output).toBe("found")
  })

  test("let a model run a workflow, whose pause is the turn's and whose denial is its result", function* () {
    const refund = Workflow.make({
      name: "refund",
      input: Schema.Struct({ amount: Schema.Number }),
      output: Schema.String,
      run: ({ amount }, flow) => Effect.as(flow.approve(`Refund ${amount}?`), `Refunded ${amount}.`)
    })
    const calls = [5, 6].map((amount) => ({ name: "refund", input: { amount } }))
    const model = Scripted.make([{ calls }, "Done."])
    const agent = agentWith(Workflow.asTool(refund, { description: "Refund" }))
    const asked = yield* Effect.provide(waits(Run.prompt(agent, "Go", { session: "s" })), model.providerLayer)
    const answers = asked.map(({ request, message }) => [
      request,
      message === "Refund 5?" ? Answer.allow() : Answer.deny("No.")
    ])
    yield* Effect.provide(resume(agent, Object.fromEntries(answers)), model.providerLayer)
    expect(resultsIn(model.requests[1])).toEqual([
      { text: "Refunded 5.", isError: false },
      { text: "The approval was denied. No.", isError: true }
    ])
  })
})
