import { Effect, Fiber, Stream } from "effect"
import { Answer, Hooks, Run, Session } from "surefoot"
import * as Model from "surefoot/providers/Model"
import { expect } from "vitest"
import { modelServer } from "../support/ModelServer.js"
import { agentOf, barrier, fails, scene, session, textOf, tool } from "./support/scene.js"

const cancelled = { _tag: "TurnCancelled" }

scene(
  "after a cancel while one of three calls runs, all have results and the next request is valid",
  function* (model) {
    const stop = barrier()
    const agent = agentOf(
      tool("done"),
      tool("slow", () => stop.wait, { sequential: true }),
      tool("later")
    )
    const run = yield* stop.start(Run.prompt(agent, "+done +slow +later", { session }))
    yield* Session.cancel(session)
    yield* fails(Fiber.join(run), { ...cancelled, report: { steps: 1 } })
    yield* Run.prompt(agent, "Hi", { session })
    const results = model.requests.at(-1)!.messages.slice(2).map(textOf)
    expect(results).toEqual([
      "done",
      expect.stringContaining("outcome is unknown"),
      expect.stringContaining("changed nothing"),
      "Hi"
    ])
  }
)

scene("a cancel during a retry's back-off ends the turn at once", function* () {
  const server = yield* Effect.promise(() => modelServer([{ status: 503, body: "Busy." }, "Never."]))
  const retrying = barrier()
  const hooks = Hooks.layer([
    {
      name: "watch",
      observe: ({ _tag }) => (_tag === "StepRetried" ? Effect.zipRight(retrying.open, retrying.wait) : Effect.void)
    }
  ])
  // Nothing moves the test's clock, so the back-off would never end by itself.
  const run = yield* retrying.start(
    Effect.provide(Run.prompt(agentOf(), "Hi", { session }), [
      Model.layer("compatible/test", { baseUrl: server.url }),
      hooks
    ])
  )
  yield* Session.cancel(session)
  yield* fails(Fiber.join(run), cancelled)
  expect(server.requests).toHaveLength(1)
})

scene(
  "when a cancel races the turn's end, the caller and the journal agree, and the next turn is untouched",
  function* () {
    const endings = new Set<string>()
    for (let delay = 0; delay < 12; delay++) {
      const stop = barrier()
      const id = `race${delay}`
      const agent = agentOf(tool("wait", () => Effect.zipRight(stop.wait, Effect.repeatN(Effect.yieldNow(), 6))))
      const run = yield* stop.start(Run.prompt(agent, "+wait", { session: id }))
      yield* stop.open
      yield* Effect.repeatN(Effect.yieldNow(), delay * 4)
      yield* Session.cancel(id)
      const ending = yield* Effect.match(Fiber.join(run), {
        onSuccess: () => "completed",
        onFailure: ({ _tag }) => _tag
      })
      const { status, cursor } = yield* Session.get(id)
      expect(ending).toBe(status === "cancelled" ? "TurnCancelled" : status)
      yield* Session.cancel(id)
      expect((yield* Session.get(id)).cursor).toBe(cursor)
      expect((yield* Run.prompt(agent, "Hi", { session: id })).output).toBe("Hello.")
      endings.add(status)
    }
    expect(endings).toEqual(new Set(["cancelled", "completed"]))
    yield* fails(Session.cancel("none"), { _tag: "NoSuchSession" })
  }
)

scene("a cancel closes a suspended turn and its children, and a late answer is refused", function* () {
  const pay = tool("pay", undefined, { approval: true })
  const agent = agentOf(tool("hire", (call) => call.delegate(agentOf(pay), "+pay")))
  yield* Effect.flip(Run.prompt(agent, "+hire", { session }))
  yield* Session.cancel(session)
  expect((yield* Session.list()).items).toMatchObject(Array(2).fill({ status: "cancelled", needsPerson: false }))
  yield* fails(Run.resume(agent, session, { answers: { "call00001/1/call00001": Answer.allow() } }), {
    _tag: "InvalidInput"
  })
  yield* Session.remove(session)
  expect([(yield* Session.list()).items, pay.keys]).toEqual([[], []])
})

scene("steering joins the next step, after the results, once, and survives a crash", function* () {
  for (const id of ["calm", "crashed"]) {
    const stop = barrier()
    const agent = agentOf(tool("read", () => Effect.as(stop.wait, "text"), { sideEffect: "none" }))
    const run = yield* stop.start(Run.prompt(agent, "+read", { session: id }))
    yield* Session.steer(id, "(first)")
    yield* Session.steer(id, "(second)")
    yield* fails(Session.steer(id, " "), { _tag: "EmptyPrompt" })
    yield* Effect.repeatN(Effect.yieldNow(), 20)
    if (id === "crashed") yield* Fiber.interrupt(run)
    yield* stop.open
    expect((yield* id === "calm" ? Fiber.join(run) : Run.resume(agent, id)).output).toBe("text | (first) | (second)")
    yield* fails(Session.steer(id, "(late)"), { _tag: "InvalidState" })
    expect((yield* Run.prompt(agent, "Hi", { session: id })).output).toBe("Hello.")
  }
})

scene("a fork holds closed turns only, and makes its own idempotency keys", function* () {
  const pay = tool("pay")
  const agent = agentOf(pay, tool("wire", undefined, { approval: true }))
  const texts = (id: string) => Effect.map(Session.get(id), ({ messages }) => messages.map(textOf))
  yield* Run.prompt(agent, "One", { session })
  yield* Run.prompt(agent, "+pay", { session })
  yield* Effect.flip(Run.prompt(agent, "+wire", { session }))

  expect(yield* texts(yield* Session.fork(session))).toEqual(["One", "Hello.", "+pay", "", "pay", "pay"])
  expect(yield* texts(yield* Session.fork(session, { turn: 1, as: "early" }))).toEqual(["One", "Hello."])
  yield* Run.prompt(agent, "+pay", { session: "early" })
  expect(new Set(pay.keys).size).toBe(2)
  for (const turn of [0, 3, 9, 1.5]) yield* fails(Session.fork(session, { turn }), { _tag: "InvalidInput" })
  yield* fails(Session.fork(session, { as: "early" }), { _tag: "InvalidState", reason: "exists" })
  expect((yield* Session.get(session)).status).toBe("suspended")
})

scene("events go on from any cursor with no gap or repeat, and then follow the session", function* () {
  const agent = agentOf(tool("pay"))
  yield* Run.prompt(agent, "+pay", { session })
  const stored = (after?: string) =>
    Effect.map(Stream.runCollect(Session.events(session, { after, follow: false })), (all) => [...all])
  const all = yield* stored()
  expect(all.map(({ _tag }) => _tag).join(" ")).toBe(
    "TurnStarted StepStarted StepEnded ToolCalled ToolEnded StepStarted TextDelta StepEnded TurnEnded"
  )
  for (const [index, { cursor }] of all.entries()) expect(yield* stored(cursor)).toEqual(all.slice(index + 1))
  yield* fails(stored("nowhere"), { _tag: "InvalidInput" })

  const { cursor } = yield* Session.get(session)
  const following = Session.events(session, { after: cursor }).pipe(
    Stream.takeUntil(({ _tag }) => _tag === "TurnEnded")
  )
  const follower = yield* Effect.fork(Stream.runCollect(following))
  yield* Effect.yieldNow()
  yield* Run.prompt(agent, "Hi", { session })
  expect([...(yield* Fiber.join(follower))]).toEqual((yield* stored()).slice(all.length))
})

scene("a message for a turn that is then cancelled never reaches the next one", function* (model) {
  const agent = agentOf(tool("slow", () => Effect.void, { approval: true }))
  yield* Effect.flip(Run.prompt(agent, "+slow", { session }))
  yield* Session.steer(session, "(pay 7)")
  yield* Session.cancel(session)
  yield* Run.prompt(agent, "hello", { session })
  expect(JSON.stringify(model.requests)).not.toContain("pay 7")
})
