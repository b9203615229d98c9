import { Effect, Fiber, Schema } from "effect"
import * as Bus from "surefoot/team/Bus"
import { Errors, Run, Session, Store } from "surefoot"
import * as Model from "surefoot/providers/Model"
import { expect } from "vitest"
import { modelAt } from "../providers/ask.js"
import { serve } from "../server/serving.js"
import { agentWith, tool } from "../support/agents.js"
import * as P from "./provoke.js"
import { doesNotCompile, fails, row, shows, tells } from "./Row.js"

const { hi, session } = P

const ownError = (note: string) =>
  shows(note, function* () {
    const mine = new P.Fraud()
    expect(yield* Effect.flip(P.calling(() => mine))).toBe(mine)
  })

export const klieo = [
  row(
    "Llm",
    "Asking the model goes wrong.",
    fails("QuotaExceeded", () => P.refusing(429, { code: "insufficient_quota" })),
    fails("ContextOverflow", () => P.refusing(400, { code: "context_length_exceeded" })),
    fails("ProviderUnavailable overloaded", () => P.refusing(529), "Or another of the Provider family.")
  ),
  row(
    "Tool",
    "A tool cannot do its job.",
    {
      ...tells("Fail with this to let the model try again.", /Out of stock/, () =>
        P.calling(() => new Errors.ToolFailure({ message: "Out of stock" }))
      ),
      error: "ToolFailure"
    },
    ownError("Any other error ends the turn, and reaches you as it is.")
  ),
  row(
    "Memory",
    "A fact cannot be kept.",
    fails(
      "MemoryFailed storage",
      P.inMemory(function* (memory) {
        yield* P.sql("ALTER TABLE surefoot_memory_facts RENAME TO elsewhere")
        yield* memory.remember(P.ann, { text: "Tea" })
      })
    ),
    fails(
      "MemoryFailed invalid",
      P.inMemory(function* (memory) {
        yield* memory.remember(P.ann, { text: "Tea", links: ["nothing"] })
      })
    )
  ),
  row(
    "Bus",
    "A message cannot be passed on.",
    fails("BusFailed storage", () =>
      P.onBus((bus) => Effect.zipRight(P.sql("DROP TABLE surefoot_bus_messages"), bus.publish(P.topic, "a")))
    ),
    fails("BusFailed message", () => P.onBus((bus) => bus.publish(P.topic, 7))),
    fails("BusFailed handler", () =>
      P.onBus((bus) => {
        const endpoint = Bus.endpoint("e", Schema.String, Schema.String)
        return Effect.raceFirst(bus.serve(endpoint, Effect.fail), bus.request(endpoint, "a"))
      })
    ),
    fails("BusFailed full", () =>
      P.onBus((bus) => Effect.replicateEffect(bus.publish(P.topic, "a"), 2), { backlog: 1 })
    )
  ),
  row(
    "MaxStepsExceeded",
    "The model is still calling tools at the last step.",
    fails(
      "MaxStepsExceeded",
      () => P.calling(P.ok, {}, { maxSteps: 1 }),
      "It has `steps`.",
      function* ({ steps }) {
        expect(steps).toBe(1)
      }
    )
  ),
  row(
    "Cancelled",
    "Someone stops the turn.",
    fails("TurnCancelled", () => P.midCall.pipe(Effect.zipLeft(Session.cancel(session)), Effect.flatMap(Fiber.join)))
  ),
  row(
    "Config",
    "An option has a value that cannot work.",
    fails("InvalidConfig invalid", () => P.answered("Hello.", { retries: -1 }))
  ),
  row("BadResponse", "The reply is not of the type that you asked for.", fails("OutputMismatch", P.mismatched)),
  row(
    "Refused",
    "A guard objects.",
    fails("Refused", () => P.deciding("beforeTurn", { refuse: "Off topic." }))
  ),
  row(
    "Handoff",
    "A guard sends the turn to another agent.",
    fails("Handoff", () => P.deciding("beforeTurn", { handoff: { agent: "billing", explanation: "A refund." } }))
  ),
  row(
    "AppBuildError",
    "A service was never provided.",
    doesNotCompile(
      "The program does not compile.",
      /Type 'Bank' is not assignable to type 'never'/,
      `import { Context, Effect, Schema } from "effect"
       import { Agent, Run, Tool } from "surefoot"
       import { Scripted } from "surefoot/testing"
       class Bank extends Context.Tag("Bank")<Bank, string>() {}
       const pay = Tool.make({ name: "pay", description: "Pay", input: Schema.Struct({}), run: () => Bank })
       const turn = Run.prompt(Agent.make({ name: "a", tools: [pay] }), "Go")
       void Effect.runPromise(Effect.provide(turn, Scripted.make([]).layer))`
    )
  ),
  row(
    "ModelSunset",
    "The model's last day has passed.",
    fails(
      "ModelUnavailable sunset",
      () => P.answered("Hello.", { pins: { "compatible/test": { sunset: "2020-01-31" } } }),
      "`since` is that day.",
      function* ({ since }) {
        expect(since).toBe("2020-01-31")
      }
    )
  ),
  row(
    "Downstream, Other, wrap",
    "Your own code has an error of its own.",
    ownError("It keeps its class, and is in the run's type."),
    fails(
      "Downstream",
      function* () {
        const agent = agentWith(tool("t", () => new P.Fraud()))
        yield* (yield* serve([agent])).client.prompt(agent, "+t")
      },
      "From a server, with your error's `tag`.",
      function* ({ tag }) {
        expect(tag).toBe("Fraud")
      }
    )
  ),
  row(
    "Suspended",
    "A call waits for a person.",
    fails(
      "Suspended",
      () => Effect.flip(P.suspended()),
      "There is no checkpoint to save: resume with the session's id.",
      function* (error) {
        expect((yield* Run.resume(P.gated, session, P.allowing(error))).text).toBe("done")
      }
    )
  ),
  row(
    "ResumeReplayBlocked",
    "A crash came between a call's start and its result.",
    fails(
      "ResumeReplayBlocked",
      () => Effect.zipRight(Effect.flatMap(P.midCall, Fiber.interrupt), Run.resume(P.gated, session)),
      "Nothing is lost: reconcile the call, and resume.",
      function* ({ calls }) {
        expect((yield* (yield* Store).read(session)).length).toBeGreaterThan(1)
        yield* Session.reconcile(session, calls[0].call, { ran: true, output: "paid" })
        expect((yield* Run.resume(P.gated, session)).text).toBe("paid")
      }
    )
  ),
  row(
    "retryable, source",
    "You want to know whether to try again, and what lay beneath.",
    shows("Every error has `retryable`, and a `cause` where there was one.", function* () {
      const away = yield* Effect.flip(Effect.provide(hi(), modelAt({ url: (yield* P.stopped).href })))
      expect(away).toMatchObject({ retryable: true, cause: { code: "ECONNREFUSED" } })
      expect((yield* Effect.flip(P.built(Model.layer("")))).retryable).toBe(false)
    })
  )
]
