import { encode } from "../domain/Errors.js"
import type { Fact, FactOf } from "../domain/Fact.js"
import { type CallResult, errorResult } from "../domain/Result.js"
import { type CallState, isInDoubt, isWithin, openCalls, type State } from "./State.js"

export const callEnded = (call: string, result: CallResult): Fact => ({ _tag: "CallEnded", call, ...result })

export const unknownOutcome = (why: string): CallResult =>
  errorResult(`${why} Its outcome is unknown: it may or may not have taken effect. Check before you try it again.`)

/** Gives each call a result, a nested one before its parent, and says honestly which may have run. */
export const abandon = (calls: ReadonlyArray<CallState>, why: string): Array<Fact> =>
  [...calls.filter(({ parent }) => parent !== undefined).reverse(), ...calls.filter(({ parent }) => !parent)].map(
    (call) =>
      callEnded(
        call.id,
        call.began || call.memo
          ? unknownOutcome(`${why} while this call was under way.`)
          : errorResult(`${why} before this call gave a result. It changed nothing.`)
      )
  )

export const abandonAll = (state: State, why: string): Array<Fact> => abandon(openCalls(state), why)

/** Settles only the calls that must never run again, and leaves the rest for a resume. */
export const abandonDoubts = (state: State, why: string): Array<Fact> => {
  const open = openCalls(state)
  const doubts = open.filter(isInDoubt)
  return abandon(
    open.filter((call) => doubts.some(({ id }) => isWithin(call.id, id))),
    why
  )
}

/** Ends a call, and with it the calls that it made and left open. */
export const endCall = (state: State, call: CallState, result: CallResult): Array<Fact> => [
  ...(call.memo
    ? abandon(
        openCalls(state).filter(({ id }) => id.startsWith(`${call.id}.`)),
        "Its caller ended"
      )
    : []),
  callEnded(call.id, result)
]

/** A call, and the calls that it made. */
export const familyOf = (state: State, call: CallState): Array<CallState> =>
  Array.from(state.calls.values()).filter(({ id }) => isWithin(id, call.id))

/** The child sessions that calls have started. */
export const childrenOf = (calls: ReadonlyArray<CallState>): Array<string> =>
  calls.flatMap((call) => Array.from(call.memo?.children.values() ?? []))

export const turnEnded = (status: "failed" | "suspended" | "cancelled", error: unknown): FactOf<"TurnEnded"> => {
  // The report is worked out from the journal, so the entry does not repeat it.
  const { report, ...encoded } = encode(error)
  return { _tag: "TurnEnded", status, error: encoded }
}
