import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SessionBusy, StoreCorrupt, StoreUnavailable } from "../../domain/Errors.js"
import type { RunEvent } from "../../domain/Event.js"
import { entryVersion, type Fact, type JournalEntry } from "../../domain/Fact.js"
import type { Journal, StoreService } from "../../services/Store.js"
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
  private readonly lock = Effect.unsafeMakeSemaphore(1)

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

  private readonly write = Effect.suspend((): Effect.Effect<ReadonlyArray<RunEvent>, WriteError> => {
    if (this.broken) return Effect.failCause(this.broken)
    const { entries, events, acks: ack, sync } = this
    this.events = []
    if (entries.length === 0 && ack.length === 0) return Effect.succeed(events)
    this.entries = []
    this.acks = []
    this.sync = false
    this.touched = true
    const summary = summaryOf(this.state)
    return Effect.matchCauseEffect(
      Effect.suspend(() => this.journal.append(entries, { summary, ack, sync })),
      {
        onSuccess: () => {
          this.stored = entries.at(-1) ?? this.stored
          return Effect.succeed(events)
        },
        onFailure: (cause) => Effect.failCause((this.broken = cause))
      }
    )
  }).pipe(Effect.uninterruptible, this.lock.withPermits(1))

  /** Writes all that is staged, by this fiber or any other. */
  readonly flush: Effect.Effect<void, WriteError> = Effect.flatMap(this.write, (events) =>
    this.tell && events.length > 0 ? this.tell(events) : Effect.void
  )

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
