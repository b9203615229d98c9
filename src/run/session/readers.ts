import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type * as Batches from "../../domain/Batches.js"
import type { SessionEvent } from "../../domain/Event.js"
import type { StoreService } from "../../services/Store.js"
import { type Cursor, isBefore } from "../../journal/events.js"
import type { ReadError } from "../../journal/fold.js"
import { checkPin, type Pin, pinned } from "./pin.js"
import { type Placed, Replay, withCursor } from "./Replay.js"

/** How many events a tail keeps for its slower readers, besides its latest batch. */
const kept = 1000

/**
 * One read and one fold of a session's new entries, for all the readers at that place. It goes at the pace of the
 * fastest, and one that falls behind `floor` moves to another tail.
 */
class Tail {
  /** All the events between `floor` and `end`. */
  events: ReadonlyArray<Placed> = []
  end: Cursor
  ending: Exit.Exit<void, ReadError> | undefined
  readers = 0
  readonly waiting = new Set<() => void>()
  private readonly wanted = Effect.unsafeMakeLatch()
  fiber: Fiber.Fiber<void> = Fiber.void

  constructor(public floor: Cursor) {
    this.end = floor
  }

  covers(at: Cursor): boolean {
    return !isBefore(at, this.floor) && !isBefore(this.end, at)
  }

  run(store: StoreService, session: string): Effect.Effect<void> {
    const replay = new Replay(store, session, this.floor)
    return Stream.runForEachChunk(store.changes(session, replay.seq), (entries) =>
      Effect.flatMap(replay.next(entries), (events) => {
        this.floor = this.events.at(-kept - 1)?.cursor ?? this.floor
        this.events = [...this.events.slice(-kept), ...events]
        this.end = { seq: replay.seq + 1, index: 0 }
        this.wake()
        return this.wanted.await
      })
    ).pipe(
      Effect.exit,
      Effect.map((exit) => {
        this.ending = exit
        this.wake()
      })
    )
  }

  private wake(): void {
    const waiting = [...this.waiting]
    this.waiting.clear()
    this.wanted.unsafeClose()
    for (const notify of waiting) notify()
  }

  /** A reader that has all there is asks for more. Once every reader has, nothing needs to be kept. */
  ask(notify: () => void): void {
    if (this.waiting.add(notify).size === this.readers) {
      // The next reader is likely to come with the last event's cursor.
      this.floor = this.events.at(-1)?.cursor ?? this.floor
      this.events = []
    }
    this.wanted.unsafeOpen()
  }

  /** Covers what another tail has found to hold no event, so that the next reader from there needs no tail of its own. */
  extendOver(other: Tail): void {
    if (other.events.length === 0 && this.covers(other.end) && isBefore(other.floor, this.floor))
      this.floor = other.floor
  }
}

/** The open tails of each store, by session and pin. */
const tailsOf = new WeakMap<StoreService, Map<string, Set<Tail>>>()

/** A place in a session, from which its events are followed. It needs no fiber while it waits. */
export class Follower {
  private readonly sessions: Map<string, Set<Tail>>
  private readonly key: string
  private own: Tail | undefined
  private ended = false

  constructor(
    private readonly store: StoreService,
    private readonly session: string,
    private readonly pin: Pin,
    /** It has given every event up to here. */
    public at: Cursor,
    private readonly wake: () => void
  ) {
    this.sessions = tailsOf.get(store) ?? new Map<string, Set<Tail>>()
    tailsOf.set(store, this.sessions)
    this.key = JSON.stringify([session, pin.createdAt, pin.owner, pin.tenant])
  }

  /** The next events, and an empty list at the end. Where there are none yet, it gives nothing and calls `wake` later. */
  poll(): Effect.Effect<ReadonlyArray<SessionEvent> | undefined, ReadError> {
    return Effect.suspend(() => {
      const { own, at } = this
      if (this.ended) return Effect.succeed([])
      if (own === undefined) return Effect.zipRight(this.move(), this.poll())
      if (!own.covers(at)) {
        // The session may have been removed while this reader was behind.
        return Effect.zipRight(Effect.zipRight(this.move(), checkPin(this.store, this.session, this.pin)), this.poll())
      }
      const unseen = own.events.slice(own.events.findLastIndex(({ cursor }) => !isBefore(at, cursor)) + 1)
      this.at = own.end
      if (unseen.length > 0) return Effect.succeed(unseen.map(withCursor))
      if (own.ending !== undefined) return Effect.as(own.ending, [])
      if (this.best() !== own) return Effect.zipRight(this.move(), this.poll())
      own.ask(this.wake)
      return Effect.succeed(undefined)
    })
  }

  /** Makes `poll` give the end, and wakes its reader. */
  end(): void {
    this.ended = true
    this.wake()
  }

  close(): Effect.Effect<void> {
    return Effect.suspend(() => this.leave(this.own))
  }

  private leave(tail: Tail | undefined): Effect.Effect<void> {
    const { sessions, key } = this
    tail?.waiting.delete(this.wake)
    if (tail === undefined || --tail.readers > 0) return Effect.void
    sessions.get(key)?.delete(tail)
    if (sessions.get(key)?.size === 0) sessions.delete(key)
    return Fiber.interrupt(tail.fiber)
  }

  /** Readers gather on the tail that has the most others, so tails that meet become one. */
  private best(): Tail | undefined {
    const { own, at } = this
    const others = (tail: Tail) => tail.readers - (tail === own ? 1 : 0)
    let found = own?.covers(at) ? own : undefined
    for (const tail of this.sessions.get(this.key) ?? []) {
      if (tail.ending === undefined && tail.covers(at) && (!found || others(tail) > others(found))) found = tail
    }
    return found
  }

  private move(): Effect.Effect<void> {
    return Effect.gen(this, function* () {
      const { sessions, key, store, session, pin } = this
      const [left, found] = [this.own, this.best()]
      const tail = (this.own = found ?? new Tail(this.at))
      tail.readers++
      if (left !== undefined) tail.extendOver(left)
      if (found === undefined) {
        sessions.set(key, (sessions.get(key) ?? new Set<Tail>()).add(tail))
        tail.fiber = yield* Effect.forkDaemon(Effect.interruptible(tail.run(pinned(store, session, pin), session)))
      }
      yield* this.leave(left)
    }).pipe(Effect.uninterruptible)
  }
}

/** Follows a session from a cursor, until the scope closes. */
export const follow = (
  store: StoreService,
  session: string,
  pin: Pin,
  from: Cursor
): Effect.Effect<Batches.Pull<SessionEvent, ReadError>, never, Scope.Scope> =>
  Effect.suspend(() => {
    const woken = Effect.unsafeMakeLatch()
    const follower = new Follower(store, session, pin, from, () => woken.unsafeOpen())
    const next: Batches.Pull<SessionEvent, ReadError> = Effect.flatMap(follower.poll(), (events) =>
      events ? Effect.succeed(events) : Effect.zipRight(Effect.zipRight(woken.await, woken.close), next)
    )
    return Effect.as(
      Effect.addFinalizer(() => follower.close()),
      next
    )
  })
