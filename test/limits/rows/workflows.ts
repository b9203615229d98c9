import { Effect, Schema } from "effect"
import { Run, Workflow } from "surefoot"
import { tool } from "../../support/agents.js"
import { fails, limit } from "../Row.js"
import { scripted, text, times } from "../scene.js"

const flowOf = (body, settings = {}) => Workflow.make({ name: "flow", run: (_, flow) => body(flow), ...settings })

const running = (body, settings?) => scripted()(Workflow.run(flowOf(body, settings), undefined))

const each = (count, verb, concurrency?) => Effect.forEach(times(count, String), verb, { concurrency, discard: true })

const idle = tool("idle", () => Effect.void, { sideEffect: "none" })

const empty = flowOf(() => Effect.void)

export const workflows = {
  title: "Workflows",
  about: "See [workflows](workflows.md) and [background work](background.md).",
  rows: [
    limit(
      "Tries of steps, children and calls",
      "100,000",
      fails("MaxStepsExceeded"),
      (n, options) => running((flow) => each(n, () => flow.step("a", {}, Effect.void)), options),
      { option: "maxSteps", lowered: 5 }
    ),
    limit(
      "Pauses, with retries that suspend",
      "10,000",
      fails("ToolFailure", /at most 10000 times/),
      (n) =>
        Effect.catchTag(
          running((flow) => each(n, (message) => flow.approve(message), "unbounded")),
          "Suspended",
          () => Effect.void
        ),
      { slow: "both" }
    ),
    limit(
      "Calls that it invokes",
      "10,000",
      fails("ToolFailure", /at most 10000 calls/),
      (n) => running((flow) => each(n, () => flow.invoke(idle, {}))),
      { slow: "both" }
    ),
    limit(
      "Children",
      "10,000",
      fails("ToolFailure", /10000 children/),
      (n) => running((flow) => each(n, () => flow.delegate(empty, undefined))),
      { slow: "both" }
    ),
    limit("A step's name", "256 characters", fails("InvalidState invalid-step"), (n) =>
      running((flow) => flow.step(text(n), {}, Effect.void))
    ),
    limit(
      "A step's value, as JSON",
      "64 Mi characters",
      fails("InvalidState invalid-step"),
      (n) => running((flow) => flow.step("a", { success: Schema.String }, Effect.succeed(text(n - 2)))),
      { slow: "both" }
    ),
    limit(
      "How far off a turn is enqueued",
      "100 years",
      fails("InvalidInput options"),
      (n) =>
        scripted()(
          Effect.flatMap(
            Effect.clockWith((clock) => clock.currentTimeMillis),
            (now) => Run.enqueue(empty, undefined, { at: now + n })
          )
        ),
      { step: 60_000 }
    )
  ]
}
