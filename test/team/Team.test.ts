import { expect, it } from "@effect/vitest"
import { Effect, Schedule, Schema, Stream } from "effect"
import { Agent, Answer, Run, Session } from "surefoot"
import * as Team from "surefoot/team/Team"
import { Scripted } from "surefoot/testing"
import { collect, given, hooksOf, textIn, tool } from "../support/agents.js"

const named = (name, ...tools) => Agent.make({ name, instructions: name, tools })
const triage = named("triage", Team.handoff("billing", "For money"))
const transfer = Scripted.call("transfer_to_billing", { reason: "A refund." })
const speakers = (model) => model.requests.map(({ instructions }) => instructions)

it.effect("a team follows the model's choice within one turn, and the next turn stays with that member", () =>
  given([transfer, "Refunded.", "Anything else?"], function* (model) {
    const team = Team.make([triage, named("billing")])
    const { events } = yield* collect(Run.stream(team, "Refund me", { session: "s" }))
    const marks = events.filter(({ _tag }) => _tag.startsWith("Turn")).map((event) => event.agent ?? event.status)
    expect(marks).toEqual(["triage", "billing", "completed"])
    expect(textIn(model.requests[1].messages.at(-1))).toContain("A refund.")
    yield* Run.prompt(team, "Thanks", { session: "s" })
    expect(speakers(model)).toEqual(["triage", "billing", "billing"])
  })
)

it.effect("without a team, the model's choice reaches the caller as Handoff", () =>
  given([transfer, "Refunded."], function* () {
    expect(yield* Effect.flip(Run.prompt(triage, "go", { session: "s" }))).toMatchObject({
      _tag: "Handoff",
      agent: "billing"
    })
    expect((yield* Run.resume(named("billing"), "s")).text).toBe("Refunded.")
  })
)

it.effect("a team follows a hook's handoff, and gives that member's output, also for a key used again", () =>
  given(['{"ok":true}'], function* () {
    const team = Team.make([
      named("triage"),
      Agent.make({ name: "billing", output: Schema.Struct({ ok: Schema.Boolean }) })
    ])
    const beforeTurn = ({ agent }) =>
      Effect.succeed(agent === "triage" ? { handoff: { agent: "billing", explanation: "" } } : {})
    const turn = Effect.provide(Run.prompt(team, "go", { key: "k" }), hooksOf({ beforeTurn }))
    expect([(yield* turn).output, (yield* turn).output]).toEqual([{ ok: true }, { ok: true }])
  })
)

it.effect("a cycle stops at the bound, which a resume does not reset, and so does a handoff out of the team", () =>
  given([], function* () {
    let handoffs = 0
    const to = (next) =>
      hooksOf({
        beforeStep: ({ agent }) => Effect.sync(() => (handoffs++, { handoff: { agent: next(agent), explanation: "" } }))
      })
    const team = Team.make([named("a"), named("b")], { maxHandoffs: 3 })
    const pingPong = to((agent) => (agent === "a" ? "b" : "a"))
    expect((yield* Effect.flip(Effect.provide(Run.prompt(team, "go", { session: "s" }), pingPong)))._tag).toBe(
      "Handoff"
    )
    expect((yield* Effect.flip(Effect.provide(Run.resume(team, "s"), pingPong)))._tag).toBe("Handoff")
    expect(handoffs).toBe(5)
    expect(
      yield* Effect.flip(
        Effect.provide(
          Run.prompt(team, "go"),
          to(() => "legal")
        )
      )
    ).toMatchObject({ agent: "legal" })
  })
)

it.effect("a member's approval is resumed through the team", () =>
  given([transfer, Scripted.call("refund"), "Refunded."], function* (model) {
    const team = Team.make([
      triage,
      named(
        "billing",
        tool("refund", () => Effect.void, { approval: true })
      )
    ])
    const { requests } = yield* Effect.flip(Run.prompt(team, "go", { session: "s" }))
    yield* Run.resume(team, "s", { answers: { [requests[0].request]: Answer.allow() } })
    expect(speakers(model)).toEqual(["triage", "billing", "billing"])
  })
)

it.scopedLive.each([
  ["ToolEnded", 1],
  ["TurnStarted", 2]
])("a crash at %s %d, around the handoff, is recovered by Run.wake", ([tag, count]) =>
  given(
    ({ instructions }) => (instructions === "triage" ? transfer : "Refunded."),
    function* (model) {
      const team = Team.make([triage, named("billing")])
      yield* Run.stream(team, "go", { session: "s" }).pipe(
        Stream.filter(({ _tag }) => _tag === tag),
        Stream.take(count),
        Stream.runDrain
      )
      expect((yield* Session.get("s")).status).toBe("crashed")
      yield* Effect.forkScoped(Run.wake([team], { interval: 5 }))
      yield* Effect.repeat(Session.get("s"), {
        schedule: Schedule.spaced(5),
        until: ({ status }) => status === "completed"
      })
      expect(speakers(model)).toEqual(["triage", "billing"])
    }
  )
)

it.effect("a team is checked whole", () =>
  Effect.gen(function* () {
    const { members } = yield* Agent.check(Team.make([triage, named("billing")]))
    expect(members.map(({ name }) => name)).toEqual(["billing"])
    const error = yield* Effect.flip(Agent.check(Team.make([triage, triage], { maxHandoffs: 0 })))
    expect(error.message).toMatch(/different names.*maxHandoffs.*not in the team/)
  })
)
