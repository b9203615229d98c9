import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { ResumeReplayBlocked, type RunError } from "../../domain/Errors.js"
import type { Json } from "../../domain/Json.js"
import { errorResult } from "../../domain/Result.js"
import { cancelChildren } from "../../journal/cancel.js"
import { loadChild } from "../../journal/children.js"
import { type FlowState, isCancelling, needsUnwinding } from "../../journal/FlowState.js"
import { compensationName } from "../../journal/ids.js"
import { callsInDoubt, isClosed } from "../../journal/State.js"
import type { Store } from "../../services/Store.js"
import { closeKey } from "../../services/Transactions.js"
import type { Attempt } from "../Attempt.js"
import { blockedBy } from "../doubt.js"
import { whenSafe } from "../quarantine.js"
import type { Calls } from "./callSteps.js"
import {
  leaveInDoubt,
  lookUp,
  recordOf,
  rowOf,
  runStep,
  type Step,
  unreadable,
  type Unreadable,
  write
} from "./steps.js"

/** A step that the workflow's code has come to, and that may need more than to be dropped. */
export interface Undoable {
  readonly step: Step
  /** Those that were around the step. */
  readonly services: Context.Context<never>
  readonly compensation?: ((output: Json) => Effect.Effect<Step, Unreadable>) | undefined
}

/** Cancels the children that did not end well. One that is a workflow compensates its own steps before this returns. */
export const closeChildren = Effect.fnUntraced(function* (
  attempt: Attempt,
  { workflows }: Calls
): Effect.fn.Return<void, RunError, Store> {
  const { state } = attempt.work.journal
  for (const [name, session] of Array.from(attempt.call.memo?.children ?? []).reverse()) {
    if (recordOf(attempt, name)?.result?.isError === false) continue
    yield* cancelChildren([session])
    const goOn = workflows.get(name)
    const child = goOn && (yield* loadChild(state, session))
    if (goOn && child && isCancelling(child.turn.flow) && !isClosed(child)) yield* goOn(attempt)
  }
})

/** Finds out what became of a step that was cut short. An idempotent one can tell only by running again. */
const settle = Effect.fnUntraced(function* (attempt: Attempt, step: Step): Effect.fn.Return<void, RunError> {
  const { name } = step.intent
  if (recordOf(attempt, name)?.started.once) return yield* lookUp(attempt, step)
  const tombstone = errorResult("The workflow was given up before this step committed. It changed nothing.")
  const result = yield* step.sql ? closeKey(step.sql, rowOf(attempt, name), tombstone) : runStep(attempt, step)
  // The code never saw it end, and a replay must not either.
  yield* write(attempt, [
    { _tag: "FlowStepEnded", name, result },
    { _tag: "FlowStepDropped", name }
  ])
})

/** Runs a compensation. One that fails is left in doubt, so that a person says whether it is done or may run again. */
const compensate = Effect.fnUntraced(function* (attempt: Attempt, undo: Step): Effect.fn.Return<void, RunError> {
  const { name, once } = undo.intent
  const { state } = attempt.work.journal
  const last = recordOf(attempt, name)
  if (last?.running && last.started.once) return yield* blockedBy(state.session, callsInDoubt(state))
  const result = yield* runStep(attempt, undo)
  if (!result.isError) return yield* write(attempt, [{ _tag: "FlowStepEnded", name, result }])
  if (!once) yield* write(attempt, [{ ...undo.intent, once: true }])
  return yield* new ResumeReplayBlocked({
    calls: callsInDoubt(state),
    message: `In session ${state.session}, the compensation ${name} failed: ${String(result.output)}`,
    remedy: "Undo the step by hand and reconcile it as run, or reconcile it as not run. Then resume the workflow."
  })
})

/** Compensates a workflow's steps, the last to end first. It halts at one that needs a person. */
export const unwind = Effect.fnUntraced(function* (
  attempt: Attempt,
  flow: FlowState,
  names: ReadonlyArray<string>,
  undoable: ReadonlyMap<string, Undoable>
): Effect.fn.Return<void, RunError> {
  for (const name of names) {
    const found = undoable.get(name)
    if (found && recordOf(attempt, name)?.running) yield* Effect.provide(settle(attempt, found.step), found.services)
  }
  const wanted = new Set(names)
  for (const [name, recorded] of Array.from(flow.steps).reverse()) {
    if (!wanted.has(name) || !needsUnwinding(recorded)) continue
    const found = undoable.get(name)
    if (found?.compensation && recorded.result) {
      const { step, compensation, services } = found
      const undo = yield* Effect.catchAll(compensation(recorded.result.output), (why) => unreadable(attempt, step, why))
      yield* whenSafe(Effect.provide(compensate(attempt, undo), services))
    } else if (!recordOf(attempt, compensationName(name))?.result) {
      // It lost a race, and the replay did not come to it.
      return yield* leaveInDoubt(attempt, {
        intent: { _tag: "FlowStepStarted", name: compensationName(name), undoes: name }
      })
    }
  }
})
