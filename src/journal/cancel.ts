import * as Effect from "effect/Effect"
import { type NoSuchSession, type StoreCorrupt, type StoreUnavailable, TurnCancelled } from "../domain/Errors.js"
import type { Control } from "../domain/Fact.js"
import { isJsonObject } from "../domain/Json.js"
import type { Entry } from "../domain/Stored.js"
import type { StoreService } from "../services/Store.js"
import { abandonAll, childrenOf, turnEnded } from "./closing.js"
import { backOff } from "./contention.js"
import { fold } from "./fold.js"
import { hold, type Ledger } from "./Ledger.js"
import { isClosed, openCalls, turnOf } from "./State.js"

export const cancelled = (session: string): TurnCancelled =>
  new TurnCancelled({ message: `The turn of session ${session} was cancelled.` })

/** Cancels child sessions that nobody will come back for. A child that is left over harms nothing. */
export const cancelChildren = (store: StoreService, children: ReadonlyArray<string>): Effect.Effect<void> =>
  Effect.forEach(
    children,
    (child) =>
      cancel(store, child).pipe(
        Effect.catchTag("NoSuchSession", () => Effect.void),
        Effect.catchAll((error) => Effect.logWarning(`The child session ${child} could not be cancelled.`, error))
      ),
    { discard: true }
  )

/** Stages a result for each open call of a turn that will not go on, so that the next request is valid. */
export const closeCalls = (store: StoreService, ledger: Ledger, why: string): Effect.Effect<void> =>
  Effect.map(cancelChildren(store, childrenOf(openCalls(ledger.state))), () =>
    ledger.stage(abandonAll(ledger.state, why))
  )

export const isFact = ({ fact }: Entry, tag: string): boolean => isJsonObject(fact) && fact._tag === tag

/** Closes the open turn, by itself if nobody holds the session, and returns when the session is free of that turn. */
export const cancel = (
  store: StoreService,
  session: string
): Effect.Effect<void, NoSuchSession | StoreUnavailable | StoreCorrupt> =>
  Effect.gen(function* () {
    const seen = yield* fold(session, yield* store.read(session))
    if (isClosed(seen)) return
    const turn = turnOf(seen).number

    const close = Effect.gen(function* () {
      const ledger = yield* hold(store, session)
      if (turnOf(ledger.state).number !== turn || isClosed(ledger.state)) return
      yield* closeCalls(store, ledger, "The turn was cancelled")
      yield* ledger.record([turnEnded("cancelled", cancelled(session))])
    }).pipe(
      Effect.scoped,
      Effect.as(true),
      Effect.catchTag("SessionBusy", () => Effect.succeed(false))
    )

    if (yield* close) return
    yield* store.post(session, { _tag: "Cancel", turn } satisfies Control)
    // The holder may stop without having read the message, and then the closing falls to us.
    for (let attempt = 0; ; attempt++) {
      yield* backOff(attempt)
      if (yield* close) return
      if ((yield* store.read(session, seen.seq)).some((entry) => isFact(entry, "TurnStarted"))) return
    }
  })
