import * as Effect from "effect/Effect"
import * as Batches from "../domain/Batches.js"
import type { HookFailed, StoreUnavailable, TurnCancelled } from "../domain/Errors.js"
import { Control } from "../domain/Fact.js"
import { hasShape } from "../domain/Shape.js"
import type { Posted } from "../domain/Stored.js"
import { cancelled } from "../journal/cancel.js"
import { turnOf } from "../journal/State.js"
import { screen } from "./prepare.js"
import type { Turn } from "./Turn.js"

/** Messages that have arrived and are not yet in the journal. */
export interface Inbox {
  readonly unread: Array<Posted>
  failure?: StoreUnavailable
}

const isControl = hasShape(Control)

/** A cancel names its turn, so that one which came too late cannot hit the next. */
const cancels = (turn: Turn, { message }: Posted): boolean =>
  isControl(message) && message._tag === "Cancel" && message.turn === turnOf(turn.state).number

/** Collects messages as they come. A cancel cannot wait for the next step, so it is passed on at once. */
export const watchInbox = (turn: Turn, stop: (why: TurnCancelled) => void): Effect.Effect<unknown> =>
  Batches.drain(turn.ledger.journal.inbox, (batch) => {
    for (const posted of batch) {
      turn.inbox.unread.push(posted)
      if (cancels(turn, posted)) stop(cancelled(turn.state.session))
    }
    return Effect.void
  }).pipe(
    // Stopping now would leave running calls in doubt, so the failure waits for them.
    Effect.catchAll((failure) => Effect.sync(() => void (turn.inbox.failure = failure)))
  )

/** Acknowledges the cancels of a turn that is closing. */
export const dropCancels = (turn: Turn): void => {
  for (const posted of turn.inbox.unread) if (cancels(turn, posted)) turn.ledger.stage([], { ack: posted.id })
}

/** Stages the messages that have arrived. No request is in flight then, so their place in the conversation is clear. */
export const absorb = (turn: Turn): Effect.Effect<void, TurnCancelled | HookFailed | StoreUnavailable> => {
  const { inbox, ledger } = turn
  if (inbox.failure !== undefined) return inbox.failure
  if (inbox.unread.length === 0) return Effect.void
  if (inbox.unread.some((posted) => cancels(turn, posted))) return cancelled(turn.state.session)
  return Effect.gen(function* () {
    for (const { id: ack, message } of inbox.unread.slice()) {
      if (!isControl(message) || message._tag === "Cancel") ledger.stage([], { ack })
      else if (message._tag === "Signal") ledger.stage([{ ...message, _tag: "Signalled" }], { ack })
      // What was said to a turn that was then cancelled must not make the next one act.
      else if (turn.state.turns[(message.turn ?? 0) - 1]?.status === "cancelled") ledger.stage([], { ack })
      else {
        const { refuse, input = message.input } = yield* screen(turn, message.input, { steered: true })
        ledger.stage(refuse === undefined ? [{ _tag: "Steered", input }] : [], { ack })
        if (refuse !== undefined) ledger.announce([{ _tag: "Notice", message: `A message was refused: ${refuse}` }])
      }
      inbox.unread.shift()
    }
  })
}
