import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import { type Entry, Errors, type Journal, Store, type StoreService, type Summary } from "surefoot"

/**
 * `kill`: nothing more leaves the process. `power`: nor do appends after the last sync survive. `outage`: the process
 * lives, and its appends fail. `interrupt`: its fiber is interrupted, and its finalizers can still write.
 */
export const modes = ["kill", "power", "outage", "interrupt"] as const

export interface Crash {
  /** Counted over both sides of every append, effect and model request. */
  at: number
  mode: (typeof modes)[number]
}

interface Written {
  session: string
  entries: ReadonlyArray<Entry>
  summary: Summary
  sync: boolean
}

const unavailable = new Errors.StoreUnavailable({ reason: "io", message: "The store is down." })

/** Runs processes one after another on a real store, and crashes them as told. */
export const makeMachine = (real: StoreService, crashes: ReadonlyArray<Crash>, next: () => number) => {
  const violations: Array<string> = []
  let log: Array<Written> = []
  let ticks = 0
  let struck: Crash["mode"] | undefined
  let stop: Deferred.Deferred<void>
  let stale: { journal: Journal; written: Written } | undefined
  const beside: Array<Fiber.Fiber<unknown, unknown>> = []

  const isDead = () => struck === "kill" || struck === "power"
  const strike = () => {
    const crash = crashes.find(({ at }) => at === ticks)
    ticks++
    if (crash === undefined || struck !== undefined) return
    struck = crash.mode
    if (struck !== "outage") Deferred.unsafeDone(stop, Exit.void)
  }

  /** A place beside an effect or a request where the process may stop. */
  const point = Effect.suspend(() => {
    strike()
    return struck === undefined || struck === "outage" ? Effect.void : Effect.never
  })

  // An append cannot be interrupted, so a dead process's must end rather than hang.
  const edge = Effect.suspend(() => {
    strike()
    return isDead() ? Effect.interrupt : struck === "outage" ? Effect.fail(unavailable) : Effect.void
  })

  const store: StoreService = {
    ...real,
    post: (session, message) => Effect.suspend(() => (isDead() ? Effect.interrupt : real.post(session, message))),
    open: (session) =>
      Effect.map(real.open(session), (journal) => ({
        ...journal,
        append: (entries, options) => {
          const written = { session, entries, summary: options.summary, sync: options.sync === true }
          const commit = Effect.map(journal.append(entries, options), () => {
            log.push(written)
            stale = { journal, written }
          })
          return Effect.all([edge, commit, edge], { discard: true })
        }
      }))
  }

  const synced = () => log.findLastIndex(({ sync }) => sync) + 1

  /** Rewrites the store as a disk would hold it: up to the last sync, and perhaps a little more. */
  const losePower = Effect.gen(function* () {
    const kept = synced() + (next() < 0.7 ? 0 : Math.floor(next() * (log.length - synced())))
    const sessions = new Set(log.slice(kept).map(({ session }) => session))
    log = log.slice(0, kept)
    for (const session of sessions) {
      yield* real.remove(session)
      const own = log.filter((written) => written.session === session)
      if (own.length === 0) continue
      const entries = own.flatMap((written) => written.entries)
      const options = { summary: own.at(-1)!.summary }
      yield* Effect.scoped(Effect.flatMap(real.open(session), (journal) => journal.append(entries, options)))
    }
  })

  /** Gives the process's exit, or nothing if it crashed. */
  const process = <A, E, R>(work: Effect.Effect<A, E, R>) =>
    Effect.gen(function* () {
      struck = undefined
      stop = Deferred.unsafeMake(FiberId.none)
      const fiber = yield* Effect.fork(Effect.provideService(work, Store, store))
      const ended = Effect.tap(Fiber.await(fiber), () => Fiber.awaitAll(beside))
      fiber.addObserver(() => beside.length === 0 && Deferred.unsafeDone(stop, Exit.void))
      const waiter = yield* Effect.fork(Effect.zipRight(ended, Deferred.succeed(stop, undefined)))
      yield* Deferred.await(stop)
      yield* Fiber.interruptAll([fiber, waiter, ...beside.splice(0)])
      const exit = yield* Fiber.await(fiber)
      if (struck === undefined) return exit
      if (stale !== undefined) {
        const late = yield* Effect.exit(stale.journal.append([], { summary: stale.written.summary }))
        if (Exit.isSuccess(late)) violations.push("a stale holder could append")
      }
      if (struck === "power") yield* Effect.orDie(losePower)
      return undefined
    })

  const facts = (session: string, upTo = log.length) =>
    log
      .slice(0, upTo)
      .flatMap((written) => (written.session === session ? written.entries : []))
      .map(({ fact }) => fact as { _tag: string; call?: string; status?: string; request?: { request: string } })

  return {
    violations,
    point,
    process,
    ticks: () => ticks,
    healthy: () => struck === undefined,
    /** Starts work that lives and dies with the present process, and that its run does not own. */
    alongside: <R>(work: Effect.Effect<unknown, unknown, R>) =>
      Effect.uninterruptible(Effect.map(Effect.forkDaemon(Effect.interruptible(work)), (fiber) => beside.push(fiber))),
    stored: (session: string) => facts(session),
    onDisk: (session: string) => facts(session, synced())
  }
}

export type Machine = ReturnType<typeof makeMachine>
