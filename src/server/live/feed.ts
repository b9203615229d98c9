import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Take } from "../../domain/Batches.js"
import type { InvalidInput } from "../../domain/Errors.js"
import type { SessionEvent } from "../../domain/Event.js"
import { formatCursor, isBefore } from "../../run/hosted.js"
import { lockstep } from "../../domain/lockstep.js"
import type { ReadError } from "../../run/session/inspect.js"
import { checkPin, listedAs, type Pin, pinned } from "../../run/session/pin.js"
import { follower } from "../../run/session/readers.js"
import { storedAfter } from "../../run/session/Replay.js"
import { Store } from "../../services/Store.js"
import type { Logs } from "./Logs.js"
import { onStop } from "./onStop.js"
import { parsePosition, type Position } from "./Position.js"
import type { Numbered, RunLog } from "./RunLog.js"

/** When a feed ends: with what is stored now, with the next `TurnEnded`, or only when its reader leaves. */
export type Until = "now" | "end" | "never"

/** What a reader wants. With a `pin`, it gets nothing of another session that has had, or comes to have, that id. */
export interface Subscription {
  readonly session: string
  readonly pin?: Pin | undefined
  readonly from: Position
  readonly until: Until
}

const numbered = ({ cursor, ...event }: SessionEvent): Numbered => ({ id: cursor, event })

/**
 * A session's events after a position: from the run's log, with its deltas, while this process has one that reaches
 * back that far, and from the journal otherwise. Each stored event comes once and in order, whichever is the source.
 */
export const feed = (
  logs: Logs,
  { session, pin, from, until }: Subscription,
  stop: Effect.Effect<void>
): Stream.Stream<Numbered, ReadError | InvalidInput, Store> =>
  lockstep((emit: Take<Numbered>) =>
    Effect.gen(function* () {
      const store = yield* Store
      let position = from
      let finished = false

      const send = (batch: ReadonlyArray<Numbered>) =>
        Effect.suspend(() => {
          const end = until === "end" ? batch.findIndex(({ event }) => event._tag === "TurnEnded") : -1
          const sent = finished ? [] : end < 0 ? batch : batch.slice(0, end + 1)
          finished ||= end >= 0
          position = parsePosition(sent.at(-1)?.id ?? "") ?? position
          return sent.length > 0 ? emit(sent) : Effect.void
        })

      const fromJournal = (upTo?: Position) =>
        Effect.flatMap(
          storedAfter(pinned(store, session, pin), session, position, upTo?.index === 0 ? upTo.seq - 1 : upTo?.seq),
          (events) =>
            send(
              events.map(numbered).filter(({ id }) => upTo === undefined || !isBefore(upTo, parsePosition(id) ?? upTo))
            )
        )

      /** Follows the journal until this process begins a run. A race would cost each idle reader four fibers. */
      const followJournal = (known: RunLog | undefined) =>
        Effect.gen(function* () {
          const reader = yield* follower(store, session, pin ?? (yield* listedAs(store, session)), position)
          const unlisten = logs.onNext(session, known, reader.end)
          yield* Effect.addFinalizer(() => Effect.sync(unlisten))
          // A reader of a run's log hears that run's end first, so only here does it need to be stopped.
          yield* onStop(stop, () => ((finished = true), reader.end()))
          while (!finished) {
            const events = yield* reader.next
            if (events.length === 0) break
            yield* send(events.map(numbered))
          }
          // A reader that is known to have all before the run's log need not ask the journal again.
          if (isBefore(position, reader.at())) position = reader.at()
        }).pipe(Effect.scoped)

      const fromLog = (log: RunLog, start: number) =>
        Effect.gen(function* () {
          for (let count = start; !finished;) {
            const batch = yield* log.read(count)
            if (batch.length === 0) return
            count += batch.length
            // The journal is written before the log, so a reader that comes from it can be a little ahead.
            yield* send(batch.filter(({ stored }) => stored === undefined || isBefore(position, stored)))
          }
        })

      let spent: RunLog | undefined
      while (!finished) {
        const log = until === "now" ? undefined : logs.get(session)
        if (pin !== undefined && log !== undefined && log !== spent) {
          yield* checkPin(store, session, pin)
          // Another process removed the session that this log was of.
          if (log.closedAt < pin.createdAt) spent = log
        }
        const exact = log === spent ? undefined : log?.exactly(position)
        // The reader has part of a reply that will now come again from its start.
        if (exact === undefined && position.live?.step) {
          yield* send([{ id: formatCursor(position), event: { _tag: "StepRetried", step: position.live.step } }])
        }
        if (log === undefined || log === spent) {
          if (until === "now") return yield* fromJournal()
          yield* followJournal(log)
        } else if (exact === undefined && isBefore(position, log.floor)) {
          const { floor } = log
          yield* fromJournal(floor)
          position = floor
        } else {
          const start = exact ?? log.upTo(position)
          if (start !== undefined) yield* fromLog(log, start)
          if (log.ended && !isBefore(position, log.floor)) spent = log
        }
      }
    })
  )
