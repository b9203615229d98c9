import * as Effect from "effect/Effect"
import type { Take } from "../../domain/Batches.js"
import type { SessionEvent } from "../../domain/Event.js"
import { formatCursor, isBefore, type ReadError } from "../../run/hosted.js"
import { checkPin, listedAs, type Pin, pinned } from "../../run/session/pin.js"
import { Follower } from "../../run/session/readers.js"
import { storedAfter } from "../../run/session/Replay.js"
import type { StoreService } from "../../services/Store.js"
import type { Logs } from "./Logs.js"
import { parsePosition, type Position } from "./Position.js"
import type { Numbered, RunLog } from "./RunLog.js"
import type { Source } from "./Source.js"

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
 * It is idle when it has given all that the journal holds, and this process is not running the session.
 */
export class Feed implements Source<Numbered, ReadError> {
  private position: Position
  private finished = false
  /** The log that has nothing more for this reader. */
  private spent: RunLog | undefined
  /** Set while it follows the journal. */
  private following: { readonly reader: Follower; readonly unlisten: () => void } | undefined

  constructor(
    private readonly store: StoreService,
    private readonly logs: Logs,
    private readonly subscription: Subscription
  ) {
    this.position = subscription.from
  }

  advance(emit: Take<Numbered>, wake: () => void): Effect.Effect<"idle" | "ended", ReadError> {
    return Effect.gen(this, function* () {
      while (!this.finished) {
        const reader = this.following?.reader
        if (reader === undefined) {
          yield* this.catchUp(emit, wake)
          continue
        }
        const events = yield* reader.poll()
        if (events === undefined) return "idle"
        if (events.length > 0) yield* this.send(emit, events.map(numbered))
        else yield* this.leaveJournal(reader)
      }
      return "ended"
    })
  }

  close(): Effect.Effect<void> {
    return Effect.suspend(() => {
      const { following } = this
      this.following = undefined
      following?.unlisten()
      return following?.reader.close() ?? Effect.void
    })
  }

  /** Sends what a run's log has, or what lies before it. Where there is no such log, it begins to follow the journal. */
  private catchUp(emit: Take<Numbered>, wake: () => void): Effect.Effect<void, ReadError> {
    return Effect.gen(this, function* () {
      const { store, logs } = this
      const { session, pin, until } = this.subscription
      const log = until === "now" ? undefined : logs.get(session)
      if (pin !== undefined && log !== undefined && log !== this.spent) {
        yield* checkPin(store, session, pin)
        // Another process removed the session that this log was of.
        if (log.closedAt < pin.createdAt) this.spent = log
      }
      const exact = log === this.spent ? undefined : log?.exactly(this.position)
      const step = this.position.live?.step
      // The reader has part of a reply that will now come again from its start.
      if (exact === undefined && step) {
        yield* this.send(emit, [{ id: formatCursor(this.position), event: { _tag: "StepRetried", step } }])
      }
      if (until === "now") {
        yield* this.fromJournal(emit)
        this.finished = true
      } else if (log === undefined || log === this.spent) {
        this.followJournal(pin ?? (yield* listedAs(store, session)), log, wake)
      } else if (exact === undefined && isBefore(this.position, log.floor)) {
        const { floor } = log
        yield* this.fromJournal(emit, floor)
        this.position = floor
      } else {
        const start = exact ?? log.upTo(this.position)
        if (start !== undefined) yield* this.fromLog(emit, log, start)
        if (log.ended && !isBefore(this.position, log.floor)) this.spent = log
      }
    })
  }

  /** Follows the journal until this process begins a run, or stops. */
  private followJournal(pin: Pin, known: RunLog | undefined, wake: () => void): void {
    const { session } = this.subscription
    const reader = new Follower(this.store, session, pin, this.position, wake)
    this.following = { reader, unlisten: this.logs.onNext(session, known, () => reader.end()) }
  }

  private leaveJournal({ at }: Follower): Effect.Effect<void> {
    // A reader that is known to have all before the run's log need not ask the journal again.
    if (isBefore(this.position, at)) this.position = at
    // A reader of a run's log hears that run's end first, so only here does it need to be stopped.
    this.finished ||= this.logs.stopped
    return this.close()
  }

  private fromJournal(emit: Take<Numbered>, upTo?: Position): Effect.Effect<void, ReadError> {
    const { session, pin } = this.subscription
    const last = upTo?.index === 0 ? upTo.seq - 1 : upTo?.seq
    const isWanted = ({ id }: Numbered) => upTo === undefined || !isBefore(upTo, parsePosition(id) ?? upTo)
    return Effect.flatMap(storedAfter(pinned(this.store, session, pin), session, this.position, last), (events) =>
      this.send(emit, events.map(numbered).filter(isWanted))
    )
  }

  private fromLog(emit: Take<Numbered>, log: RunLog, start: number): Effect.Effect<void> {
    return Effect.gen(this, function* () {
      for (let count = start; !this.finished;) {
        const batch = yield* log.read(count)
        if (batch.length === 0) return
        count += batch.length
        // The journal is written before the log, so a reader that comes from it can be a little ahead.
        const unseen = batch.filter(({ stored }) => stored === undefined || isBefore(this.position, stored))
        yield* this.send(emit, unseen)
      }
    })
  }

  private send(emit: Take<Numbered>, batch: ReadonlyArray<Numbered>): Effect.Effect<void> {
    const end = this.subscription.until === "end" ? batch.findIndex(({ event }) => event._tag === "TurnEnded") : -1
    const sent = end < 0 ? batch : batch.slice(0, end + 1)
    this.finished ||= end >= 0
    this.position = parsePosition(sent.at(-1)?.id ?? "") ?? this.position
    return sent.length > 0 ? emit(sent) : Effect.void
  }
}
