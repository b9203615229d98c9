import * as Effect from "effect/Effect"
import type { SessionEvent } from "../../domain/Event.js"
import type { Entry } from "../../domain/Stored.js"
import { snapshotsOf } from "../../services/Snapshots.js"
import type { StoreService } from "../../services/Store.js"
import { type Cursor, eventsOf, formatCursor, hasOneEvent, isBefore, type Published } from "../../journal/events.js"
import { Fold, type ReadError } from "../../journal/fold.js"

export type Placed = Required<Published>

export const withCursor = ({ event, cursor }: Placed): SessionEvent => ({ ...event, cursor: formatCursor(cursor) })

/** Turns a session's entries into the events after a cursor. It has no fold until an entry needs one. */
export class Replay {
  /** It takes the entries after this one. */
  seq: number
  private fold: Fold | undefined

  constructor(
    private readonly store: StoreService,
    private readonly session: string,
    private readonly from: Cursor
  ) {
    this.seq = Math.max(from.seq - 1, 0)
  }

  next(given: Iterable<Entry>): Effect.Effect<Array<Placed>, ReadError> {
    return Effect.gen(this, function* () {
      const { from } = this
      const entries = Array.from(given)
      const [first] = entries
      if (first?.seq === from.seq && from.index > 0 && hasOneEvent(first)) {
        entries.shift()
        this.seq++
      }
      const found: Array<Placed> = []
      if (entries.length === 0) return found
      const fold = (this.fold ??= yield* this.foldUpTo(this.seq))
      yield* fold.replay(entries, (entry, state) => {
        for (const placed of eventsOf(state, entry)) if (isBefore(from, placed.cursor)) found.push(placed)
      })
      fold.forgetHistory()
      this.seq = fold.state.seq
      return found
    })
  }

  private foldUpTo(seq: number): Effect.Effect<Fold, ReadError> {
    const fold = new Fold(this.session)
    if (seq === 0) return Effect.succeed(fold)
    return snapshotsOf(this.store)
      .read(this.session, (snapshot) => snapshot.seq <= seq && fold.restore(snapshot))
      .pipe(
        Effect.flatMap((entries) => fold.replay(entries.slice(0, seq - fold.state.seq))),
        Effect.as(fold)
      )
  }
}

/** The stored events after a cursor, up to those of the entry `last`. */
export const storedAfter = (
  store: StoreService,
  session: string,
  from: Cursor,
  last = Infinity
): Effect.Effect<Array<SessionEvent>, ReadError> =>
  Effect.gen(function* () {
    const replay = new Replay(store, session, from)
    const entries = yield* store.read(session, replay.seq)
    return (yield* replay.next(entries.slice(0, Math.max(last - replay.seq, 0)))).map(withCursor)
  })

/** A cursor before a turn's first event, from which little else is read if the turn is recent. */
export const cursorBefore = (store: StoreService, session: string, turn: number): Effect.Effect<string, ReadError> => {
  const fold = new Fold(session)
  return Effect.map(snapshotsOf(store).read(session, fold.restore), () =>
    formatCursor({ seq: fold.state.turn.number < turn ? fold.state.seq + 1 : 0, index: 0 })
  )
}
