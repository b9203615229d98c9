import * as Effect from "effect/Effect"
import type { Agent } from "../../agent/Agent.js"
import type { Flow, RecordErrors } from "../../agent/Flow.js"
import { Name } from "../../agent/input.js"
import { hasShape } from "../../domain/Shape.js"
import { excerpt } from "../../domain/Text.js"
import { repeatName, stepName } from "../../journal/ids.js"
import { outsideTransaction } from "../../services/Transactions.js"
import { verbsOf } from "../execute.js"
import { outsideOnce } from "../once.js"
import { approveInput } from "../pauses.js"
import { type Calls, delegateStep, invokeStep } from "./callSteps.js"
import type { FlowAttempt } from "./FlowAttempt.js"
import { type AnyOptions, type Effectful, onceStep, ownStep } from "./ownSteps.js"
import { StepNames } from "./StepNames.js"
import { invalidStep } from "./steps.js"
import type { Undoable } from "./unwind.js"

const isName = hasShape(Name)

/** What a workflow is given as `flow`. `trunk` is the fiber that its code begins in. */
export const flowOf = (attempt: FlowAttempt, undoable: Map<string, Undoable>, calls: Calls, trunk: object): Flow => {
  const names = new StepNames(trunk)

  const recorded = <A, E, R>(name: string, verb: () => Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    attempt.verb(() => {
      const what = excerpt(String(name), 100)
      if (!isName(name)) {
        return attempt.halt({
          error: invalidStep(what, "needs a name of 1 to 256 characters, with no control character")
        })
      }
      const checked = Effect.catchAll(outsideTransaction(`The step ${what}`), (error) => attempt.halt({ error }))
      return Effect.flatMap(Effect.zipRight(outsideOnce, checked), verb)
    })

  const step = (given: string, options: AnyOptions<unknown>, effect: Effectful<unknown, unknown, unknown>) =>
    recorded(given, () =>
      Effect.withFiberRuntime<unknown, unknown, unknown>((fiber) => {
        const release = names.take(given, fiber)
        if (release === undefined) {
          const problem = "has the name of a step in another branch, so a replay could mix them up. Give each its own"
          return attempt.halt({ error: invalidStep(given, problem) })
        }
        const name = stepName(given)
        const taken = ownStep(attempt, undoable, repeatName(name, attempt.occurrence(name)), options, effect)
        // Its siblings get to begin, or a clash would show only with a store that is slow enough.
        const inTurn = fiber === trunk ? taken : Effect.zipRight(Effect.yieldNow(), taken)
        return Effect.ensuring(inTurn, Effect.sync(release))
      })
    )

  return {
    ...verbsOf(attempt),
    approve: (message, options) => attempt.verb(() => approveInput(attempt, message, options)),
    // A step gives and fails with only what its own schemas decode.
    step: step as Flow["step"],
    once: (name, schema, effect) => recorded(name, () => onceStep(attempt, name, schema, effect)),
    retire: (name) => attempt.verb(() => Effect.sync(() => attempt.replay.retire(name))),
    delegate: <Output, E, R>(agent: Agent<Output, E, R>, input: unknown, options?: RecordErrors<E>) =>
      recorded(agent.name, () => delegateStep(attempt, calls, agent, input, options)),
    invoke: (tool, input, options) => recorded(tool.name, () => invokeStep(attempt, calls, tool, input, options))
  }
}
