import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { TurnCancelled } from "../domain/Errors.js"
import type { Control } from "../domain/Fact.js"
import { isJsonObject } from "../domain/Json.js"
import { Store } from "../services/Store.js"
import { childrenOf } from "./children.js"
import { abandon, turnEnded } from "./closing.js"
import { loadLatest, type ReadError } from "./fold.js"
import { isClosed, openCalls, type State } from "./State.js"
import { hold, type WriteError, type Writer } from "./Writer.js"

export const cancelled = (session: string, cause?: unknown): TurnCancelled =>
  new TurnCancelled({ message: `The turn of session ${session} was cancelled.`, ...(cause !== undefined && { cause }) })

/** Cancels child sessions that nobody will come back for. A child that is left over harms nothing. */
export const cancelChildren = (children: ReadonlyArray<string>): Effect.Effect<void, never, Store> =>
  Effect.forEach(
    children,
    (child) =>
      cancel(child).pipe(
        Effect.catchTag("NoSuchSession", () => Effect.void),
        Effect.catchAll((error) => Effect.logWarning(`The child session ${child} could not be cancelled.`, error))
      ),
    { discard: true }
  )

/** Stages a result for each open call of a turn that will not go on, so that the next request is valid. */
export const closeCalls = (journal: Writer, why: string): Effect.Effect<void, never, Store> =>
  Effect.map(cancelChildren(childrenOf(openCalls(journal.state))), () =>
    journal.stage(abandon(openCalls(journal.state), why))
  )

const wallClock = Clock.make()

/** A growing pause between looks at a session that another run holds. It is real time, whatever clock a test sets. */
export const backOff = (attempt: number): Effect.Effect<void> =>
  Effect.withClock(Effect.sleep(Math.min(250, 2 ** attempt)), wallClock)

/** Whether a session has gained a fact of this kind since it had this state. */
export const hasGained = ({ session, seq }: State, tag: string): Effect.Effect<boolean, ReadError, Store> =>
  Effect.map(
    Effect.flatMap(Store, (store) => store.read(session, seq)),
    (entries) => entries.some(({ fact }) => isJsonObject(fact) && fact._tag === tag)
  )

/**
 * Does something to a session under its lease. While another run holds it, that run is sent the message instead, and
 * this returns when `isDone` says so.
 */
export const holdOrPost = Effect.fnUntraced(function* (
  session: string,
  act: (journal: Writer) => Effect.Effect<void, WriteError, Store>,
  message: Control,
  isDone: Effect.Effect<boolean, ReadError, Store>
): Effect.fn.Return<void, ReadError, Store> {
  const attempt = Effect.scoped(Effect.flatMap(hold(session), act)).pipe(
    Effect.as(true),
    Effect.catchTag("SessionBusy", () => Effect.succeed(false))
  )
  if (yield* attempt) return
  yield* (yield* Store).post(session, message)
  // The holder may stop without having read the message, and then it falls to us.
  for (let tries = 0; ; tries++) {
    yield* backOff(tries)
    if ((yield* attempt) || (yield* isDone)) return
  }
})

/** Closes the open turn, and returns when the session is free. */
export const cancel = (session: string, actor?: string): Effect.Effect<void, ReadError, Store> =>
  Effect.flatMap(loadLatest(session), (seen) => {
    const turn = seen.turn.number
    const close = Effect.fnUntraced(function* (journal: Writer) {
      if (journal.state.turn.number !== turn || isClosed(journal.state)) return
      yield* closeCalls(journal, "The turn was cancelled")
      yield* journal.commit([turnEnded("cancelled", cancelled(session), actor)])
    })
    return isClosed(seen)
      ? Effect.void
      : holdOrPost(session, close, { _tag: "Cancel", turn, actor }, hasGained(seen, "TurnStarted"))
  })
