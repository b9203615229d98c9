import { encode, isTurnError, Suspended } from "../domain/Errors.js"
import type { Fact, FactOf } from "../domain/Fact.js"
import { type CallResult, errorResult, unknownOutcome } from "../domain/Result.js"
import { isNestedIn, isWithin } from "./ids.js"
import { type CallState, isInDoubt, openCalls, type State } from "./State.js"

const callEnded = (call: string, result: CallResult): Fact => ({ _tag: "CallEnded", call, ...result })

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
  ...abandon(call.memo ? openCalls(state).filter(({ id }) => isNestedIn(id, call.id)) : [], "Its caller ended"),
  callEnded(call.id, result)
]

/** The requests that a pause's entry and message name. Each answer writes them again, so of many they name only a few. */
export const listedOf = <A>(requests: ReadonlyArray<A>): ReadonlyArray<A> =>
  requests.length > 32 ? requests.slice(0, 3) : requests

export const turnEnded = (
  status: "failed" | "suspended" | "cancelled",
  error: unknown,
  actor?: string
): FactOf<"TurnEnded"> => {
  const isPause = status === "suspended" && isTurnError(error) && error._tag === "Suspended"
  const listed = isPause ? new Suspended({ message: error.message, requests: listedOf(error.requests) }) : error
  // The report is worked out from the journal, so the entry does not repeat it.
  const { report, ...encoded } = encode(listed)
  return { _tag: "TurnEnded", status, error: encoded, actor }
}
