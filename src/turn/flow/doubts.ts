import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { RunError } from "../../domain/Errors.js"
import type { CallInDoubt } from "../../domain/Request.js"
import { doubtsIn, loadChild, loadFamily } from "../../journal/children.js"
import { isStepInDoubt } from "../../journal/FlowState.js"
import { type CallState, hasDoubtWithin } from "../../journal/State.js"
import { Store } from "../../services/Store.js"
import type { Attempt } from "../Attempt.js"
import type { FlowAttempt } from "./FlowAttempt.js"

// What a step that was cut short leaves in doubt: itself, the call that it made, or something in its child.

/** The nested call that a step stands for. */
export const callOf = ({ work, call }: Attempt, name: string): CallState | undefined =>
  work.journal.state.calls.get(call.memo?.calls.get(name) ?? "")

/** The calls in doubt in a child that is not running, at any depth, under the workflow's ids. */
export const doubtsOfChild = Effect.fnUntraced(function* (
  { work, call }: Attempt,
  session: string
): Effect.fn.Return<Array<CallInDoubt>, RunError, Store> {
  const { state } = work.journal
  const child = yield* loadChild(state, session)
  return child ? doubtsIn({ state, children: [{ ...(yield* loadFamily(child)), call: call.id }] }) : []
})

const leavesDoubt = (attempt: FlowAttempt, name: string): Effect.Effect<boolean, RunError, Store> => {
  const child = attempt.call.memo?.children.get(name)
  if (child !== undefined) return Effect.map(doubtsOfChild(attempt, child), (doubts) => doubts.length > 0)
  const call = callOf(attempt, name)
  if (call !== undefined) return Effect.succeed(hasDoubtWithin(attempt.work.journal.state, call.id))
  const step = attempt.flow.steps.get(name)
  // One that has a compensation is left to end, and is then undone.
  return Effect.succeed(step !== undefined && isStepInDoubt(step) && !step.started.compensable)
}

/** Stops a branch before it does more, if the code has gone on from something that may or may not have taken effect. */
export const holdForDoubts = (attempt: FlowAttempt): Effect.Effect<void> =>
  Effect.gen(function* () {
    for (const name of attempt.suspects) {
      if (yield* leavesDoubt(attempt, name)) {
        attempt.settling = true
        return yield* attempt.halt()
      }
      attempt.suspects.delete(name)
    }
  }).pipe(
    Effect.provideService(Store, Context.get(attempt.work.services, Store)),
    Effect.catchAll((error) => attempt.halt({ error }))
  )
