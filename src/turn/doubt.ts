import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import { type HookFailed, ResumeReplayBlocked } from "../domain/Errors.js"
import type { CallInDoubt } from "../domain/Request.js"
import type { WriteError } from "../journal/Ledger.js"
import { callsInDoubt, type CallState, idempotencyKeyOf, isInDoubt, openCalls } from "../journal/State.js"
import { decodeInput } from "./reply.js"
import { encodeResult, finishCall } from "./result.js"
import type { Turn } from "./Turn.js"

const lookupTimeoutMs = 60_000

/** Asks the tool what became of its call. Whatever goes wrong, the call only stays in doubt. */
const lookUp = (turn: Turn, call: CallState): Effect.Effect<void, HookFailed | WriteError> =>
  Effect.gen(function* () {
    const tool = call.parent === undefined ? turn.agent.tools.get(call.name) : undefined
    const lookup = tool?.tool.lookup
    if (tool === undefined || lookup === undefined) return
    const key = idempotencyKeyOf(turn.state, call.id)
    const found = yield* decodeInput(turn, tool, call.input).pipe(
      // The value was decoded by this tool's own schema, and its services are in the run's own type.
      Effect.flatMap((value) => lookup(value as never, key) as Effect.Effect<Option.Option<unknown>, unknown>),
      Effect.filterOrFail(Option.isOption, () => "The lookup must give an Option."),
      Effect.timeout(tool.timeoutMs ?? lookupTimeoutMs),
      Effect.exit
    )
    if (Exit.isFailure(found)) return yield* Effect.logWarning(`The lookup of ${call.id} failed.`, found.cause)
    if (Option.isSome(found.value)) yield* finishCall(turn, call, yield* encodeResult(tool, found.value.value))
    // That the call as a whole took no effect says nothing of a `call.once` on its way there, which stays in doubt.
    else if (call.phase === "started" && call.once) yield* turn.ledger.record([{ _tag: "CallReleased", call: call.id }])
  })

export const blockedBy = (session: string, calls: ReadonlyArray<CallInDoubt>): ResumeReplayBlocked => {
  const names = calls.map(({ call, name }) => `${call} (${name})`).join(", ")
  return new ResumeReplayBlocked({
    calls,
    message: `In session ${session}, ${names} may or may not have taken effect.`
  })
}

/** Settles the calls in doubt that can settle themselves. While any is left, nothing may run. */
export const clearDoubts = (turn: Turn): Effect.Effect<void, ResumeReplayBlocked | HookFailed | WriteError> => {
  const doubts = openCalls(turn.state).filter(isInDoubt)
  if (doubts.length === 0) return Effect.void
  return Effect.flatMap(
    Effect.forEach(doubts, (call) => lookUp(turn, call), { discard: true }),
    () => {
      const left = callsInDoubt(turn.state)
      return left.length === 0 ? Effect.void : blockedBy(turn.state.session, left)
    }
  )
}
