import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { isSurefootError, type SurefootError } from "../domain/Errors.js"
import { closeCalls } from "../journal/cancel.js"
import { abandonDoubts, turnEnded } from "../journal/closing.js"
import type { Conclusion } from "./conclude.js"
import type { Driven } from "./drive.js"
import { dropCancels } from "./Inbox.js"
import { isOutage } from "./relay.js"
import type { Turn } from "./Turn.js"

/** Our error, unless it only passed through a tool from some other session's run. */
const ownTag = (turn: Turn, error: unknown): SurefootError["_tag"] | undefined =>
  isSurefootError(error) && (error.report === undefined || error.report.session === turn.state.session)
    ? error._tag
    : undefined

const fail = (turn: Turn, cause: Cause.Cause<unknown>, isNew: boolean): Effect.Effect<never, unknown> =>
  Effect.gen(function* () {
    const { ledger } = turn
    const error = Cause.squash(cause)
    const tag = ownTag(turn, error)
    // An interruption counts as a crash, and a holder that lost its lease may write nothing.
    if (Cause.isInterruptedOnly(cause) || tag === "SessionBusy") return yield* Effect.failCause(cause)
    if (turn.relay && isOutage(error)) return yield* Effect.failCause(cause)
    // A prompt that was turned away before anything was sent leaves the session as it was.
    if (isNew && !ledger.touched && tag !== "Handoff") return yield* Effect.failCause(cause)

    const status = tag === "Suspended" ? "suspended" : tag === "TurnCancelled" ? "cancelled" : "failed"
    if (status === "cancelled") {
      yield* closeCalls(turn.store, ledger, "The turn was cancelled")
      dropCancels(turn)
    }
    yield* Effect.catchAll(turn.box.settle(status), (failure) =>
      Effect.logWarning("The sandbox did not settle.", failure)
    )
    const recorded = ledger.record([turnEnded(status, error)])
    // A pause or a cancel that is not stored has not happened. Any other failure says more than the store's does.
    yield* status === "failed" ? Effect.ignore(recorded) : recorded
    return yield* Effect.failCause(cause)
  })

/** Settles the sandbox and records how the turn ended. `isNew` says that this run began the turn. */
export const end = (turn: Turn, { exit, stop }: Driven, isNew: boolean): Effect.Effect<Conclusion, unknown> => {
  const { ledger, state } = turn
  if (Exit.isSuccess(exit)) {
    return Effect.matchCauseEffect(turn.box.settle("completed"), {
      onFailure: (cause) => fail(turn, cause, false),
      onSuccess: () => {
        dropCancels(turn)
        return Effect.as(
          ledger.record([{ _tag: "TurnEnded", status: "completed", output: exit.value.json }]),
          exit.value
        )
      }
    })
  }
  if (stop?._tag === "BudgetExhausted") ledger.stage(abandonDoubts(state, "The turn's deadline passed"))
  return fail(turn, stop === undefined ? exit.cause : Cause.fail(stop), isNew)
}
