import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SessionBusy, StoreCorrupt, StoreUnavailable } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import { entryVersion, type Fact, type JournalEntry } from "../domain/Fact.js"
import type { Journal, StoreService } from "../services/Store.js"
import { liveEventsOf } from "./events.js"
import { apply, fold } from "./fold.js"
import { type State, summaryOf } from "./State.js"

export type WriteError = SessionBusy | StoreUnavailable

export type Tell = (events: ReadonlyArray<RunEvent>) => Effect.Effect<void>

/**
 * The facts that the world outside acts on, and so are synced. Were one lost, an effect could be repeated, a key or a
 * request's id could come to mean another call, or a person's word could be undone.
 */
const mustOutlastPower = (fact: Fact): boolean => {
  switch (fact._tag) {
    case "CallStarted":
    case "OnceStarted":
    case "Delegated":
    case "Requested":
    case "Reconciled":
      return true
    case "Answered":
      return fact.by === undefined
    case "TurnEnded":
      return fact.status === "cancelled"
    default:
      return false
  }
}

/**
 * A held journal and its state. Facts are staged, which changes the state at once, and then written together.
 * Their events are told only after they are stored.
 */
export class Ledger {
  /** Whether this holder has written anything. */
  touched = false
  /** The last entry that this holder has stored. */
  stored: JournalEntry | undefined
  private entries: Array<JournalEntry> = []
  private events: Array<RunEvent> = []
  private acks: Array<number> = []
  private sync = false
  /** After a failed append the state is ahead of the store, so nothing more may be written. */
  private broken: Cause.Cause<WriteError> | undefined
  /** While an append is in flight, the fibers that wait for its end. A semaphore would cost more than the append. */
  private queue: Array<(next: Effect.Effect<void>) => void> | undefined

  constructor(
    readonly journal: Journal,
    readonly state: State,
    readonly now: () => number,
    public tell?: Tell | undefined
  ) {}

  stage(facts: ReadonlyArray<Fact>, options?: { readonly ack?: number }): void {
    const at = this.now()
    for (const fact of facts) {
      const entry = { seq: this.state.seq + 1, v: entryVersion, at, fact } as const
      if (this.tell) for (const event of liveEventsOf(this.state, entry)) this.events.push(event)
      apply(this.state, entry)
      this.entries.push(entry)
      this.sync ||= mustOutlastPower(fact)
    }
    if (options?.ack !== undefined) this.acks.push(options.ack)
  }

  /** Queues events that have no fact, to be told in order with those that do. */
  announce(events: ReadonlyArray<RunEvent>): void {
    if (this.tell) this.events.push(...events)
  }

  private tellAll(events: ReadonlyArray<RunEvent>): Effect.Effect<void> {
    return this.tell && events.length > 0 ? this.tell(events) : Effect.void
  }

  private takeEvents(): ReadonlyArray<RunEvent> {
    const { events } = this
    this.events = []
    return events
  }

  /** Appends what is staged, and gives what to do next, which may be interrupted as the append may not. */
  private readonly write = Effect.suspend((): Effect.Effect<Effect.Effect<void, WriteError>> => {
    // Another fiber may have come between.
    if (!this.mayWrite()) return Effect.succeed(this.flush)
    const { entries, acks: ack, sync } = this
    const events = this.takeEvents()
    const summary = summaryOf(this.state)
    this.entries = []
    this.acks = []
    this.sync = false
    this.touched = true
    this.queue = []
    return Effect.matchCause(
      Effect.suspend(() => this.journal.append(entries, { summary, ack, sync })),
      {
        onSuccess: () => {
          this.stored = entries.at(-1) ?? this.stored
          this.release()
          return this.tellAll(events)
        },
        onFailure: (cause) => {
          this.broken = cause
          this.release()
          return Effect.failCause(cause)
        }
      }
    )
  }).pipe(Effect.uninterruptible, Effect.flatten)

  private release(): void {
    const { queue = [] } = this
    this.queue = undefined
    for (const resume of queue) resume(Effect.void)
  }

  private mayWrite(): boolean {
    return !this.broken && !this.queue && this.entries.length + this.acks.length > 0
  }

  private readonly idle = Effect.async<void>((resume) => void (this.queue?.push(resume) ?? resume(Effect.void)))

  /** Writes all that is staged, by this fiber or any other. */
  readonly flush: Effect.Effect<void, WriteError> = Effect.suspend(() => {
    if (this.mayWrite()) return this.write
    if (this.queue) return Effect.zipRight(this.idle, this.flush)
    return this.broken ? Effect.failCause(this.broken) : this.tellAll(this.takeEvents())
  })

  record(facts: ReadonlyArray<Fact>): Effect.Effect<void, WriteError> {
    return Effect.suspend(() => {
      this.stage(facts)
      return this.flush
    })
  }
}

/** Takes a session's lease and reads its state. */
export const hold = (
  store: StoreService,
  session: string
): Effect.Effect<Ledger, WriteError | StoreCorrupt, Scope.Scope> =>
  Effect.flatMap(store.open(session), (journal) =>
    Effect.zipWith(
      fold(session, journal.entries),
      Effect.clock,
      (state, clock) => new Ledger(journal, state, () => clock.unsafeCurrentTimeMillis())
    )
  )
