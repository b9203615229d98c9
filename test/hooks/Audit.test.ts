import { it } from "@effect/vitest"
import { Effect, TestClock } from "effect"
import { Answer, Run, Session } from "surefoot"
import * as Audit from "surefoot/hooks/Audit"
import { Scripted } from "surefoot/testing"
import { expect } from "vitest"
import { agentWith, given, tool } from "../support/agents.js"

const agent = agentWith(tool("pay", () => Effect.succeed("paid"), { approval: true }))
const pay = Scripted.call("pay", {})

it.effect("the trail shows a request waiting, then when and how it was answered", () =>
  given([pay, "Done."], function* () {
    yield* Effect.flip(Run.prompt(agent, "Pay.", { session: "s" }))
    const [waiting] = yield* Audit.approvals("s")
    expect(waiting).toMatchObject({ status: "waiting", requestedAt: 0, request: { name: "pay" } })
    yield* TestClock.adjust(5000)
    yield* Run.resume(agent, "s", { answers: { [waiting.request.request]: Answer.deny("No.") } })
    expect(yield* Audit.approvals("s")).toMatchObject([
      { status: "answered", by: "approver", answeredAt: 5000, answer: { _tag: "Deny", reason: "No." } }
    ])
  })
)

it.effect("a request of a cancelled turn is withdrawn, and an unknown session has no trail", () =>
  given([pay], function* () {
    yield* Effect.flip(Run.prompt(agent, "Pay.", { session: "s" }))
    yield* Session.cancel("s")
    expect(yield* Audit.approvals("s")).toMatchObject([{ status: "withdrawn" }])
    expect((yield* Effect.flip(Audit.approvals("other")))._tag).toBe("NoSuchSession")
  })
)
