import { Effect, Fiber, Layer, Option, Schema, TestClock } from "effect"
import { Agent, Errors, Hooks, Provider, Run, Session, Store } from "surefoot"
import { Faults, Scripted } from "surefoot/testing"
import { expect } from "vitest"
import { agentOf, barrier, fails, scene, session, textOf, tool, until } from "./support/scene.js"

const blocked = (...calls: Array<string>) => ({ _tag: "ResumeReplayBlocked", calls: calls.map((call) => ({ call })) })

scene("a once call that may have fired blocks a resume and a new prompt, and the journal is intact", function* (model) {
  const stop = barrier()
  const pay = tool("pay", () => stop.wait)
  const agent = agentOf(pay)
  yield* stop.crash(Run.prompt(agent, "+pay", { session }))
  const before = yield* (yield* Store).read(session)
  const calls = [{ call: "call00001", name: "pay", input: {}, idempotencyKey: pay.keys[0] }]
  expect(yield* Session.get(session)).toMatchObject({ status: "crashed", inDoubt: calls })
  yield* fails(Run.prompt(agent, "Hi", { session }), blocked("call00001"))
  yield* fails(Run.resume(agent, session), { _tag: "ResumeReplayBlocked", calls })
  expect((yield* (yield* Store).read(session)).slice(0, before.length)).toEqual(before)
  expect((yield* Session.list({ needsPerson: true })).items).toMatchObject([{ session }])

  yield* fails(Session.reconcile(session, "call00002", { ran: false }), { reason: "unknown-answer" })
  yield* fails(Session.reconcile(session, "call00001", { ran: "yes" } as never), { reason: "options" })
  yield* fails(Session.reconcile("other", "call00001", { ran: false }), { _tag: "NoSuchSession" })
  yield* Session.reconcile(session, "call00001", { ran: true, output: "receipt 7" })
  yield* fails(Session.reconcile(session, "call00001", { ran: false }), { reason: "unknown-answer" })
  expect((yield* Run.resume(agent, session)).output).toBe("receipt 7")
  expect([pay.keys.length, model.requests.length]).toEqual([1, 2])
})

scene("a lookup settles a doubt without a person, and one that fails leaves it", function* () {
  for (const [id, found, runs] of [
    ["ran", Option.some("found"), 1],
    ["not", Option.none(), 2]
  ] as const) {
    const stop = barrier()
    let up = false
    const pay = tool("pay", () => Effect.as(stop.wait, "paid"), {
      lookup: () => (up ? Effect.succeed(found) : Effect.fail("down"))
    })
    yield* stop.crash(Run.prompt(agentOf(pay), "+pay", { session: id }))
    yield* fails(Run.resume(agentOf(pay), id), blocked("call00001"))
    up = true
    expect((yield* Run.resume(agentOf(pay), id)).output).toBe(Option.getOrElse(found, () => "paid"))
    expect(pay.keys).toEqual(Array(runs).fill(pay.keys[0]))
  }
})

scene("a cut call.once is reconciled by itself, whatever a lookup denies, and the tool goes on", function* () {
  const stop = barrier()
  let sent = 0
  const mail = Effect.suspend(() => Effect.as(stop.wait, ++sent))
  const pay = tool("pay", (call) => Effect.map(call.once("mail/1", Schema.Number, mail), (id) => `paid after ${id}`), {
    lookup: () => Effect.succeedNone
  })
  yield* stop.crash(Run.prompt(agentOf(pay), "+pay", { session }))
  yield* fails(Run.resume(agentOf(pay), session), blocked("call00001@mail%2F1"))
  yield* Session.reconcile(session, "call00001@mail%2F1", { ran: true, output: 7 })
  expect([(yield* Run.resume(agentOf(pay), session)).output, sent]).toEqual(["paid after 7", 1])
})

scene("two fibers that share a call.once get one effect, and the tool runs once", function* () {
  let count = 0
  const both = tool("both", (call) => {
    const once = call.once(
      "count",
      Schema.Number,
      Effect.map(Effect.yieldNow(), () => ++count)
    )
    return Effect.all([once, once], { concurrency: 2 })
  })
  expect([(yield* Run.prompt(agentOf(both), "+both")).output, both.keys.length]).toEqual(["[1,1]", 1])
})

scene("a child's call in doubt is listed by its parent, blocks a new prompt, and is reconciled there", function* () {
  const stop = barrier()
  const pay = tool("pay", () => stop.wait)
  const child = Agent.make({ name: "child", tools: [pay] })
  const hire = tool("hire", (call) => Effect.map(call.delegate(child, "+pay"), ({ output }) => output), {
    sideEffect: "none"
  })
  yield* stop.crash(Run.prompt(agentOf(hire), "+hire", { session }))
  const { inDoubt, children } = yield* Session.get(session)
  expect(inDoubt).toMatchObject([{ call: "call00001/1/call00001", name: "pay" }])
  expect(children).toEqual([`${hire.keys[0]}-1`])
  yield* fails(Run.prompt(agentOf(hire), "Hi", { session }), blocked("call00001/1/call00001"))
  yield* fails(Run.resume(agentOf(hire), session), blocked("call00001/1/call00001"))
  yield* Session.reconcile(session, "call00001/1/call00001", { ran: true, output: "paid" })
  expect([(yield* Run.resume(agentOf(hire), session)).output, pay.keys.length]).toEqual(["paid", 1])
})

scene("a child that its call gave up on is cancelled, and does not stay crashed", function* () {
  const stop = barrier()
  const child = Agent.make({ name: "child", tools: [tool("slow", () => stop.wait)] })
  const hire = tool("hire", (call) => Effect.option(Effect.timeout(call.delegate(child, "+slow"), 1000)))
  const run = yield* stop.start(Run.prompt(agentOf(hire), "+hire", { session }))
  yield* TestClock.adjust(1000)
  yield* Fiber.join(run)
  expect((yield* Session.list({ parent: session })).items).toMatchObject([{ status: "cancelled" }])
})

scene("a once call that times out is not run again, and the model is told that its outcome is unknown", function* () {
  const stop = barrier()
  const pay = tool("pay", () => stop.wait, { timeout: 1000 })
  const run = yield* stop.start(Run.prompt(agentOf(pay), "+pay"))
  yield* TestClock.adjust(1000)
  expect((yield* Fiber.join(run)).output).toMatch(/timed out.*outcome is unknown/)
  expect(pay.keys).toHaveLength(1)
})

scene("a once call's own error or defect is its result, and any other call runs again", function* () {
  for (const broken of [Effect.fail(new Error("declined")), Effect.die(new Error("declined"))]) {
    for (const sideEffect of ["once", "idempotent", "none"] as const) {
      const pay = tool("pay", (_, runs) => (runs === 1 ? broken : Effect.succeed("paid")), { sideEffect })
      const id = crypto.randomUUID()
      expect((yield* Effect.exit(Run.prompt(agentOf(pay), "+pay", { session: id })))._tag).toBe("Failure")
      expect((yield* Run.resume(agentOf(pay), id)).output).toMatch(
        sideEffect === "once" ? /failed.*declined/ : /^paid$/
      )
      expect(pay.keys).toEqual(Array(sideEffect === "once" ? 1 : 2).fill(pay.keys[0]))
    }
  }
})

scene("an append that is repeated because its commit is unknown is harmless", function* () {
  const real = yield* Store
  const open = (id: string) =>
    Effect.map(real.open(id), (journal) => ({
      ...journal,
      append: (...all: Parameters<typeof journal.append>) => Effect.repeatN(journal.append(...all), 1)
    }))
  yield* Effect.provideService(Run.prompt(agentOf(tool("pay")), "+pay", { session }), Store, { ...real, open })
  expect((yield* Session.get(session)).messages.map(textOf)).toEqual(["+pay", "", "pay", "pay"])
})

scene("no call starts after an append has failed or died, even one whose intent a sibling was writing", function* () {
  const real = yield* Store
  for (const fault of [
    Effect.fail(new Errors.StoreUnavailable({ reason: "full", message: "Full." })),
    Effect.die("bug")
  ]) {
    let intents = 0
    const open = (id: string) =>
      Effect.map(real.open(id), (journal) => ({
        ...journal,
        append: (...all: Parameters<typeof journal.append>) =>
          Effect.zipRight(
            Effect.repeatN(Effect.yieldNow(), 3),
            all[1].sync && ++intents === 2 ? fault : journal.append(...all)
          )
      }))
    const pay = tool("pay")
    const exit = yield* Effect.exit(
      Effect.provideService(Run.prompt(agentOf(pay), "+pay +pay +pay"), Store, { ...real, open })
    )
    expect([exit._tag, pay.keys.length]).toEqual(["Failure", 1])
  }
})

scene("a store that fails, and a session that is held, give their typed errors", function* () {
  const stop = barrier()
  const agent = agentOf(tool("wait", () => stop.wait))
  const down = new Errors.StoreUnavailable({ reason: "io", message: "Down." })
  for (const method of ["open", "append"] as const) {
    yield* fails(Effect.provide(Run.prompt(agent, "Hi"), Faults.store(method, down)), { _tag: "StoreUnavailable" })
  }
  yield* stop.start(Run.prompt(agent, "+wait", { session }))
  const held = { _tag: "SessionBusy", reason: "held" }
  yield* fails(Run.prompt(agent, "Hi", { session }), held)
  yield* fails(Run.resume(agent, session), held)
  yield* fails(Session.reconcile(session, "call00001", { ran: false }), held)
  yield* fails(Session.remove(session), held)
  expect(yield* Session.get(session)).toMatchObject({ status: "running", inDoubt: [] })
})

scene("a holder that learns of its lost lease stops its tools and records nothing", function* () {
  const stop = barrier()
  const lost = new Errors.SessionBusy({ reason: "lease-lost", session, message: "Lost." })
  const real = yield* Store
  const taken = barrier()
  const open = (id: string) =>
    Effect.map(real.open(id), (journal) => ({ ...journal, lost: Effect.zipRight(taken.wait, lost) }))
  const run = yield* stop.start(
    Effect.provideService(Run.prompt(agentOf(tool("wait", () => stop.wait)), "+wait", { session }), Store, {
      ...real,
      open
    })
  )
  yield* taken.open
  yield* fails(Fiber.join(run), { reason: "lease-lost" })
  expect((yield* Session.get(session)).status).toBe("crashed")
})

scene("a new prompt closes a crashed turn, and a closed turn cannot be resumed", function* (model) {
  const stop = barrier()
  const agent = agentOf(tool("read", () => stop.wait, { sideEffect: "none" }))
  yield* fails(Run.resume(agent, session), { _tag: "NoSuchSession" })
  yield* stop.crash(Run.prompt(agent, "+read", { session }))
  yield* Run.prompt(agent, "Hi", { session })
  expect(model.requests.at(-1)!.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "user"])
  expect((yield* Session.get(session)).turns[0]).toMatchObject({ status: "cancelled", error: { superseded: true } })
  yield* fails(Run.resume(agent, session), { _tag: "InvalidState", reason: "nothing-to-resume" })
})

scene("instructions, model, reasoning and tools change together on a resume, or nothing changes", function* () {
  const stop = barrier()
  const read = tool("read", () => Effect.as(stop.wait, "text"), { sideEffect: "none" })
  yield* stop.crash(Run.prompt(Agent.make({ name: "a", reasoning: "low", tools: [read] }), "+read", { session }))
  const before = yield* (yield* Store).read(session)
  const later = Scripted.make(["Done."], { id: "later" })
  const resume = (tools: Array<typeof read>) =>
    Run.resume(Agent.make({ name: "a", instructions: "New.", reasoning: "high", tools }), session).pipe(
      Effect.provideService(Provider, later.provider)
    )
  const incompatible = { _tag: "InvalidState", reason: "incompatible", message: expect.stringContaining("read") }
  yield* fails(resume([]), incompatible)
  yield* fails(resume([{ ...read, input: Schema.Struct({ path: Schema.String }) }]), incompatible)
  expect(yield* (yield* Store).read(session)).toEqual(before)
  yield* resume([read, tool("extra")])
  expect(later.requests).toMatchObject([{ instructions: "New.", reasoning: "high", tools: [{}, { name: "extra" }] }])
})

scene(
  "a crash resets neither the steps nor the running time, and the time until recovery is not counted",
  function* () {
    const stop = barrier()
    const forever = Scripted.make(() => Scripted.call("pay"))
    const pay = tool("pay", (_, runs) => (runs === 2 ? stop.wait : Effect.void))
    const agent = Agent.make({ name: "a", tools: [pay], maxSteps: 3, deadline: "1 minute" })
    yield* Effect.provide(stop.crash(Run.prompt(agent, "Go", { session })), forever.providerLayer)
    yield* TestClock.adjust("3 days")
    yield* Session.reconcile(session, "call00002", { ran: true, output: null })
    yield* fails(Effect.provide(Run.resume(agent, session), forever.providerLayer), {
      _tag: "MaxStepsExceeded",
      steps: 3
    })
    expect(forever.requests).toHaveLength(3)

    const [first, second] = [barrier(), barrier()]
    const slow = Agent.make({
      name: "a",
      deadline: 1000,
      tools: [tool("one", () => first.wait), tool("two", () => second.wait, { sideEffect: "none" })]
    })
    const run = yield* first.start(Run.prompt(slow, "+one +two", { session: "slow" }))
    yield* TestClock.adjust(600)
    const { cursor } = yield* Session.get("slow")
    yield* first.open
    yield* until((info) => info.cursor !== cursor, "slow")
    yield* Fiber.interrupt(run)
    const resumed = yield* Effect.fork(Run.resume(slow, "slow"))
    yield* TestClock.adjust(400)
    yield* fails(Fiber.join(resumed), { _tag: "BudgetExhausted", reason: "deadline" })
  }
)

scene("a key gives its turn's result again without the model, and is refused for other input", function* (model) {
  const agent = agentOf(tool("pay"))
  const first = yield* Run.prompt(agent, "+pay", { key: "k" })
  yield* Run.prompt(agent, "Hi", { session: first.session })
  expect(yield* Run.prompt(agent, "+pay", { key: "k" })).toEqual(first)
  yield* fails(Run.prompt(agent, "+pay twice", { key: "k" }), { _tag: "InvalidInput", reason: "key-reused" })
  expect(model.requests).toHaveLength(3)
  expect((yield* Run.prompt(agent, "+pay", { key: "k", owner: "other" })).session).not.toBe(first.session)
})

scene("a key joins its running turn, and takes it over if that crashes", function* (model) {
  for (const crashes of [false, true]) {
    const stop = barrier()
    const send = Run.prompt(
      agentOf(tool("read", () => Effect.as(stop.wait, "text"), { sideEffect: "none" })),
      "+read",
      { key: `${crashes}` }
    )
    const first = yield* stop.start(send)
    const twins = yield* Effect.fork(Effect.all([send, send, send], { concurrency: 3 }))
    yield* Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 10)))
    if (crashes) yield* Fiber.interrupt(first)
    yield* stop.open
    expect((yield* Fiber.join(twins)).map(({ output }) => output)).toEqual(["text", "text", "text"])
  }
  expect(model.requests).toHaveLength(4)
})

scene("a key whose turn was handed off names the agent that has it", function* () {
  const stop = barrier()
  const front = Agent.make({ name: "front" })
  const back = Agent.make({ name: "back", tools: [tool("read", () => stop.wait, { sideEffect: "none" })] })
  const hooks = Hooks.layer([
    {
      name: "route",
      beforeTurn: ({ agent }) =>
        Effect.succeed(agent === "front" ? { handoff: { agent: "back", explanation: "" } } : {})
    }
  ])
  const send = Effect.provide(Run.prompt(front, "+read", { session, key: "k" }), Layer.orDie(hooks))
  yield* fails(send, { _tag: "Handoff", agent: "back" })
  yield* stop.crash(Run.resume(back, session))
  yield* fails(send, { _tag: "Handoff", agent: "back" })
  expect(yield* Run.resume(back, session)).toEqual(yield* send)
})

scene("create refuses a session that exists", function* () {
  yield* Run.prompt(agentOf(), "Hi", { session, create: true })
  yield* fails(Run.prompt(agentOf(), "Hi", { session, create: true }), { _tag: "InvalidState", reason: "exists" })
})

scene("a reconciled value that does not fit puts its effect back in doubt, and the tool does not fail", function* () {
  const stop = barrier()
  const charge = (call) => call.once("charge", Schema.Number, Effect.as(stop.wait, 0))
  const agent = agentOf(
    tool("pay", (call) => Effect.map(charge(call), (id) => `shipped ${id}`), { sideEffect: "idempotent" })
  )
  yield* stop.crash(Run.prompt(agent, "+pay", { session }))
  yield* Session.reconcile(session, "call00001@charge", { ran: true, output: "It ran." })
  yield* fails(Run.resume(agent, session), { _tag: "ResumeReplayBlocked", calls: [{ call: "call00001@charge" }] })
  yield* Session.reconcile(session, "call00001@charge", { ran: true, output: 7 })
  expect((yield* Run.resume(agent, session)).text).toBe("shipped 7")
})
