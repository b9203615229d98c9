import { Effect, Fiber, Option, Schema, TestClock } from "effect"
import { Agent, Answer, Approver, Errors, Hooks, Run, Session, Store, Tool } from "surefoot"
import { Faults } from "surefoot/testing"
import { expect } from "vitest"
import { agentOf, barrier, fails, scene, session, tool, until } from "./support/scene.js"

const waits = (...ids: Array<string>) => ({ _tag: "Suspended", requests: ids.map((request) => ({ request })) })
const guarded = (name: string) => tool(name, undefined, { approval: true })
const allow = (id: string) => ({ answers: { [id]: Answer.allow() } })
const reply = (id: string, value: string | number) => ({ answers: { [id]: Answer.reply(value) } })

const refund = Tool.make({
  name: "refund",
  description: "Refunds",
  input: Schema.Struct({ amount: Schema.optional(Schema.Number) }),
  approval: true,
  run: ({ amount }) => Effect.succeed(`refunded ${amount}`)
})

scene(
  "a call that needs approval suspends the turn, frees the lease, and its sibling does not run again",
  function* () {
    const [pay, log] = [guarded("pay"), tool("log", undefined, { sideEffect: "none" })]
    const agent = agentOf(pay, log)
    yield* fails(Run.prompt(agent, "+pay +log", { session }), { ...waits("call00001"), report: { session, steps: 1 } })
    expect((yield* (yield* Store).list({}, { limit: 1 })).items).toMatchObject([{ held: false, needsPerson: true }])
    yield* fails(Run.prompt(agent, "Hi", { session }), { _tag: "InvalidState", reason: "suspended" })
    expect((yield* Run.resume(agent, session, allow("call00001"))).output).toBe("pay | log")
    expect([pay.keys.length, log.keys.length]).toEqual([1, 1])
  }
)

scene("approving twice runs the call once, and an answer that differs or does not fit changes nothing", function* () {
  const pay = guarded("pay")
  const resume = (options: Run.ResumeOptions) => Run.resume(agentOf(pay), session, options)
  yield* fails(Run.prompt(agentOf(pay), "+pay", { session }), waits("call00001"))
  const { cursor } = yield* Session.get(session)
  yield* fails(resume({ answers: {} }), { _tag: "InvalidInput", reason: "missing-answer" })
  for (const wrong of [allow("call00009"), reply("call00001", "yes"), { answers: { call00001: true as never } }]) {
    yield* fails(resume(wrong), { _tag: "InvalidInput", reason: "unknown-answer" })
  }
  expect((yield* Session.get(session)).cursor).toBe(cursor)
  expect(yield* resume(allow("call00001"))).toEqual(yield* resume(allow("call00001")))
  yield* fails(resume({ answers: { call00001: Answer.deny() } }), { _tag: "InvalidInput" })
  expect(pay.keys).toHaveLength(1)
})

scene("a person can deny with a reason, or change the input to one that fits", function* () {
  const agent = agentOf(refund)
  yield* fails(Run.prompt(agent, "+refund +refund", { session }), waits("call00001", "call00002"))
  const resume = (amount: string | number) =>
    Run.resume(agent, session, {
      answers: { call00001: Answer.deny("Too late."), call00002: Answer.allow({ input: { amount } }) }
    })
  yield* fails(resume("five"), { _tag: "InvalidInput" })
  expect((yield* resume(5)).output).toMatch(/denied.*Too late\. \| A person changed.*\nrefunded 5$/)
})

scene("a grant covers the session's later calls, and reaches no other session, fork or child", function* () {
  const pay = guarded("pay")
  const agent = agentOf(
    pay,
    tool("hire", (call) => call.delegate(agentOf(pay), "+pay"))
  )
  yield* fails(Run.prompt(agent, "+pay +pay", { session }), waits("call00001", "call00002"))
  yield* Run.resume(agent, session, { answers: { call00001: Answer.allow({ forSession: true }) } })
  yield* Run.prompt(agent, "+pay", { session })
  yield* fails(Run.prompt(agent, "+pay", { session: "other" }), waits("call00001"))
  yield* fails(Run.prompt(agent, "+pay", { session: yield* Session.fork(session) }), waits("call00004"))
  yield* fails(Run.prompt(agent, "+hire", { session }), waits("call00004/1/call00001"))
  expect(pay.keys).toHaveLength(3)
})

scene("a tool that was renamed while its call waits is named, and denying or cancelling still works", function* () {
  const renamed = agentOf(guarded("charge"))
  for (const id of ["denied", "cancelled"]) {
    yield* fails(Run.prompt(agentOf(guarded("pay")), "+pay", { session: id }), waits("call00001"))
    yield* fails(Run.resume(renamed, id, allow("call00001")), {
      reason: "incompatible",
      message: expect.stringContaining("pay")
    })
  }
  expect((yield* Run.resume(renamed, "denied", { answers: { call00001: Answer.deny() } })).output).toContain("denied")
  yield* Session.cancel("cancelled")
  expect((yield* Run.prompt(renamed, "Hi", { session: "cancelled" })).output).toBe("Hello.")
})

scene("a second question does not get the first one's answer, and an effect before them happens once", function* () {
  let count = 0
  const agent = agentOf(
    tool("ask", (call) =>
      Effect.all([
        call.once(
          "count",
          Schema.Number,
          Effect.sync(() => ++count)
        ),
        call.ask("Name?"),
        call.ask("Name?")
      ])
    )
  )
  yield* fails(Run.prompt(agent, "+ask", { session }), {
    requests: [{ request: "call00001:1", kind: "question", message: "Name?" }]
  })
  expect((yield* Session.get(session)).inDoubt).toEqual([])
  yield* fails(Run.resume(agent, session, reply("call00001:1", "a")), waits("call00001:2"))
  expect((yield* Run.resume(agent, session, reply("call00001:2", "b"))).output).toBe('[1,"a","b"]')
})

scene("a blank question, a denial and a wait that is too long are error results", function* () {
  const agent = agentOf(
    tool("blank", (call) => call.ask(" ")),
    tool("sure", (call) => call.approve("Sure?")),
    tool("long", (call) => call.sleep(Infinity))
  )
  yield* fails(Run.prompt(agent, "+blank +sure +long", { session }), { _tag: "Suspended" })
  const answers = { "call00002:1": Answer.deny("No.") }
  expect((yield* Run.resume(agent, session, { answers })).output).toMatch(/blank.* \| .*denied\. No\. \| .*100 years/s)
})

scene("the host settles deferred work later, and no person is asked", function* () {
  const agent = agentOf(tool("job", (call) => call.defer("job 7", Schema.Number)))
  const run = Effect.provideService(Run.prompt(agent, "+job", { session }), Approver, {
    ask: () => Effect.die("asked")
  })
  yield* fails(run, { requests: [{ kind: "deferred", message: "job 7", schema: { type: "number" } }] })
  expect((yield* Session.get(session)).needsPerson).toBe(false)
  expect((yield* Run.resume(agent, session, reply("call00001:1", 42))).output).toBe("42")
})

scene("an approver answers in the same run, and the turn suspends for what it leaves", function* () {
  const agent = agentOf(guarded("pay"), guarded("wire"))
  const asked: Array<string> = []
  const ask: Approver["Type"]["ask"] = ({ name }) =>
    Effect.sync(() => (asked.push(name) === 1 ? Option.some(Answer.allow()) : Option.none()))
  yield* fails(Effect.provideService(Run.prompt(agent, "+pay +wire"), Approver, { ask }), waits("call00002"))
  expect(asked).toEqual(["pay", "wire"])
})

scene("a changed input that does not fit a child's tool is an error result, and does not jam the parent", function* () {
  const agent = agentOf(
    tool("hire", (call) => Effect.map(call.delegate(agentOf(refund), "+refund"), ({ output }) => output))
  )
  yield* fails(Run.prompt(agent, "+hire", { session }), waits("call00001/1/call00001"))
  const answers = { "call00001/1/call00001": Answer.allow({ input: { amount: "five" } }) }
  expect((yield* Run.resume(agent, session, { answers })).output).toContain("do not fit")
})

scene("a request that a child has settled by itself is withdrawn from its parent", function* () {
  const child = agentOf(guarded("pay"))
  const agent = agentOf(tool("hire", (call) => Effect.zipRight(call.delegate(child, "+pay +pay"), call.ask("More?"))))
  yield* fails(Run.prompt(agent, "+hire", { session }), waits("call00001/1/call00001", "call00001/1/call00002"))
  const answers = { "call00001/1/call00001": Answer.allow({ forSession: true }) }
  yield* fails(Run.resume(agent, session, { answers }), waits("call00001:1"))
})

scene("each signal goes to one wait, in order, even one that was sent first", function* () {
  const agent = agentOf(tool("wait", (call) => call.waitFor("paid", Schema.Number, { timeout: "1 day" })))
  yield* fails(Session.signal(session, "paid"), { _tag: "NoSuchSession" })
  yield* Run.prompt(agent, "Hi", { session })
  yield* fails(Session.signal(session, "", 1), { reason: "options" })
  yield* fails(Session.signal(session, "paid", NaN), { reason: "content" })
  yield* Session.signal(session, "paid", 1)
  yield* fails(Run.prompt(agent, "+wait +wait +wait", { session }), waits("call00002:1", "call00003:1"))
  yield* Session.signal(session, "other", 9)
  yield* Session.signal(session, "paid", 2)
  yield* fails(Run.resume(agent, session), waits("call00003:1"))
  yield* TestClock.adjust("1 day")
  expect((yield* Run.resume(agent, session)).output).toMatch(/^1 \| 2 \| .*timed out/)
})

scene("a tool that pauses in a loop is stopped at the limit", function* () {
  const spin = tool("spin", (call) => Effect.forever(call.sleep(0)), { sideEffect: "none" })
  expect((yield* Run.prompt(agentOf(spin), "+spin")).output).toContain("at most 256 times")
})

scene("list finds who waits for a person, is due or has crashed, and wake resumes the last two", function* () {
  const stop = barrier()
  const agent = agentOf(
    guarded("pay"),
    tool("nap", (call) => call.sleep("1 hour")),
    tool("wait", (call) => call.waitFor("go", Schema.Null)),
    tool("read", () => stop.wait, { sideEffect: "none" })
  )
  for (const name of ["pay", "nap", "wait"]) yield* Effect.flip(Run.prompt(agent, `+${name}`, { session: name }))
  yield* stop.crash(Run.prompt(agent, "+read", { session: "read" }))
  yield* Effect.flip(Run.prompt(Agent.make({ ...agent, name: "stranger" }), "+nap", { session: "strange" }))
  const ids = (options: Session.ListOptions) =>
    Effect.map(Session.list(options), ({ items }) => items.map((item) => item.session))
  expect(yield* ids({ needsPerson: true })).toEqual(["pay"])
  expect(yield* ids({ status: "crashed" })).toEqual(["read"])
  expect(yield* ids({ due: true })).toEqual([])
  yield* Session.signal("wait", "go")
  expect(yield* ids({ due: true })).toEqual(["wait"])
  const { next } = yield* Session.list({ limit: 3 })
  expect(yield* ids({ cursor: next })).toEqual(["nap", "pay"])
  yield* fails(Session.list({ limit: 0 }), { reason: "options" })

  yield* Effect.forkAll([Run.wake([agent], { interval: "10 minutes" }), Run.wake([agent], { interval: "10 minutes" })])
  for (const id of ["read", "wait"]) yield* until(({ status }) => status === "completed", id)
  yield* TestClock.adjust("59 minutes")
  expect(yield* ids({ status: "suspended" })).toEqual(["strange", "nap", "pay"])
  yield* TestClock.adjust("1 minute")
  yield* until(({ status }) => status === "completed", "nap")
  expect(yield* ids({ status: "suspended" })).toEqual(["strange", "pay"])
})

scene(
  "wake leaves a call in doubt for a person, then goes on, through a handoff and a store that was down",
  function* () {
    const stop = barrier()
    const pay = tool("pay", () => stop.wait)
    const [front, back] = [agentOf(pay), Agent.make({ name: "back" })]
    yield* stop.crash(Run.prompt(front, "+pay", { session }))
    const hooks = Hooks.layer([
      {
        name: "route",
        beforeStep: ({ agent }) =>
          Effect.succeed(agent === "back" ? {} : { handoff: { agent: "back", explanation: "" } })
      }
    ])
    const down = Faults.store("list", new Errors.StoreUnavailable({ reason: "io", message: "Down." }), { times: 1 })
    const waking = yield* Effect.fork(Effect.provide(Run.wake([front, back]), [hooks, down]))
    yield* TestClock.adjust("5 seconds")
    yield* until(({ needsPerson }) => needsPerson)
    yield* Session.reconcile(session, "call00001", { ran: true, output: "paid" })
    yield* TestClock.adjust("1 second")
    expect(yield* until(({ status }) => status === "completed")).toMatchObject({
      agent: "back",
      turns: [{ report: { output: "paid" } }]
    })
    expect(pay.keys).toHaveLength(1)
    yield* Fiber.interrupt(waking)
    yield* fails(Run.wake([front, front]), { _tag: "InvalidConfig", field: "agents" })
    yield* fails(Run.wake([front], { interval: 0 }), { _tag: "InvalidConfig", field: "interval" })
  }
)
