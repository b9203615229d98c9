import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type * as Batches from "../../domain/Batches.js"
import type { NoSuchSession, StoreCorrupt, StoreUnavailable } from "../../domain/Errors.js"
import type { SessionEvent } from "../../domain/Event.js"
import type { StoreService } from "../../services/Store.js"
import { type Cursor, isBefore } from "../../journal/events.js"
import { checkPin, type Pin, pinned } from "./pin.js"
import { type Placed, Replay, withCursor } from "./Replay.js"

type Failure = NoSuchSession | StoreUnavailable | StoreCorrupt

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
  ending: Exit.Exit<void, Failure> | undefined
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
    if (this.waiting.add(notify).size === this.readers) [this.events, this.floor] = [[], this.end]
    this.wanted.unsafeOpen()
  }
}

/** The open tails of each store, by session and pin. */
const tailsOf = new WeakMap<StoreService, Map<string, Set<Tail>>>()

/** A place in a session, from which its events are followed. */
export interface Follower {
  readonly next: Batches.Pull<SessionEvent, Failure>
  /** It has given every event up to here. */
  readonly at: () => Cursor
  /** Makes `next` give nothing, even if it is waiting. */
  readonly end: () => void
}

/** Follows a session from a cursor, until the scope closes. */
export const follower = (
  store: StoreService,
  session: string,
  pin: Pin,
  from: Cursor
): Effect.Effect<Follower, never, Scope.Scope> =>
  Effect.suspend(() => {
    const sessions = tailsOf.get(store) ?? new Map<string, Set<Tail>>()
    tailsOf.set(store, sessions)
    const key = JSON.stringify([session, pin.createdAt, pin.owner, pin.tenant])
    let at = from
    let ended = false
    let own: Tail | undefined

    const woken = Effect.unsafeMakeLatch()
    const notify = () => woken.unsafeOpen()

    const leave = (tail: Tail | undefined) => {
      tail?.waiting.delete(notify)
      if (tail === undefined || --tail.readers > 0) return Effect.void
      sessions.get(key)?.delete(tail)
      if (sessions.get(key)?.size === 0) sessions.delete(key)
      return Fiber.interrupt(tail.fiber)
    }

    /** Readers gather on the tail that has the most others, so tails that meet become one. */
    const best = (): Tail | undefined => {
      const others = (tail: Tail) => tail.readers - (tail === own ? 1 : 0)
      let found = own?.covers(at) ? own : undefined
      for (const tail of sessions.get(key) ?? []) {
        if (tail.ending === undefined && tail.covers(at) && (!found || others(tail) > others(found))) found = tail
      }
      return found
    }

    const move = Effect.gen(function* () {
      const [left, found] = [own, best()]
      const tail = (own = found ?? new Tail(at))
      tail.readers++
      if (found === undefined) {
        sessions.set(key, (sessions.get(key) ?? new Set<Tail>()).add(tail))
        tail.fiber = yield* Effect.forkDaemon(Effect.interruptible(tail.run(pinned(store, session, pin), session)))
      }
      yield* leave(left)
    }).pipe(Effect.uninterruptible)

    const next: Follower["next"] = Effect.suspend(() => {
      if (ended) return Effect.succeed([])
      if (own === undefined) return Effect.zipRight(move, next)
      // The session may have been removed while this reader was behind.
      if (!own.covers(at)) return Effect.zipRight(Effect.zipRight(move, checkPin(store, session, pin)), next)
      const unseen = own.events.slice(own.events.findLastIndex(({ cursor }) => !isBefore(at, cursor)) + 1)
      at = own.end
      if (unseen.length > 0) return Effect.succeed(unseen.map(withCursor))
      if (own.ending !== undefined) return Effect.as(own.ending, [])
      if (best() !== own) return Effect.zipRight(move, next)
      woken.unsafeClose()
      own.ask(notify)
      return Effect.zipRight(woken.await, next)
    })

    return Effect.as(
      Effect.addFinalizer(() => leave(own)),
      { next, at: () => at, end: () => ((ended = true), notify()) }
    )
  })
