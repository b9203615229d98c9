import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as FiberRef from "effect/FiberRef"
import * as Option from "effect/Option"
import { InvalidState } from "../../domain/Errors.js"
import type { Fact } from "../../domain/Fact.js"
import { beginningOf, type FlowState, pauseName } from "../../journal/FlowState.js"
import { childPrefixOf, compensationName, givenName, nestedCallOf, pauseNumber } from "../../journal/ids.js"
import type { CallState } from "../../journal/State.js"
import { Attempt, type Halt, type Limits } from "../Attempt.js"
import { graceMs, waitAtMost } from "../Task.js"
import type { Work } from "../Turn.js"
import { Replay } from "./Replay.js"

const flowLimits: Limits = { pauses: 10_000, invocations: 10_000, children: 10_000 }

/** How long a step that the workflow has stopped waiting for gets to end, where its outcome must be known. */
const lingerMs = 60_000

/** The same in a child that its parent interrupts, which must stop within the parent's grace period. */
const childLingerMs = graceMs - 1000

/** Tells a child that is interrupted whether a workflow above it has given it up. */
export const isGivenUp = FiberRef.unsafeMake<(() => boolean) | undefined>(undefined)

export const isBelowWorkflow: Effect.Effect<boolean> = Effect.map(FiberRef.get(isGivenUp), (ask) => ask !== undefined)

const wallClock = Clock.make()

/** Lets the fibers that can run do so. Each fork or interruption between two verbs takes a round. */
export const yieldToOthers: Effect.Effect<void> = Effect.forEach([1, 2, 3, 4], () => Effect.yieldNow(), {
  discard: true
})

const nextTask = Effect.async<void>((resume) => void setImmediate(resume, Effect.void))

const idle = Effect.forEach([1, 2, 3, 4], () => Effect.zipRight(yieldToOthers, nextTask), { discard: true })

const changedCode = (session: string, unreached: ReadonlyArray<string>): InvalidState => {
  const names = Array.from(new Set(unreached.map(givenName)), (name) => JSON.stringify(name))
  const listed = names.slice(0, 10).join(", ") + (names.length > 10 ? ` and ${names.length - 10} more` : "")
  const message = `The workflow of session ${session} has recorded ${listed}, which its code no longer reaches.`
  return new InvalidState({ reason: "changed-code", message })
}

/**
 * One run of a workflow from its top. Where a tool stops at its first pause, a workflow goes on until every branch
 * waits. And nothing new begins until it has caught up with its history.
 */
export class FlowAttempt extends Attempt {
  override readonly limits = flowLimits
  readonly replay: Replay
  /** It was stopped because every branch waits. */
  suspended = false
  /** A step was held back, so that another node goes on with the workflow. */
  leaving = false
  /** A step was held back until what the code has left in doubt is settled. */
  settling = false
  /** The steps that the code has gone on from without a result, and that may be in doubt. */
  readonly suspects = new Set<string>()
  /** More than one fiber has used its verbs. */
  hasBranched = false
  private trunk: unknown
  /** What its branches wait for. */
  private readonly waits = new Set<Halt>()
  /** The open requests of its own pauses that it has not come to. */
  private readonly unreachedPauses: Set<string>
  /** Steps whose callers were interrupted. */
  private readonly unwanted = new Set<string>()
  /** Those for which that is not yet staged, each with its time. It is only if the workflow goes on without them. */
  private readonly drops = new Map<string, number>()
  /** The steps that an earlier run stopped waiting for, and that this one waits for still. */
  private readonly awaitedAgain = new Set<string>()
  /** The code was given its time to drop them again, and did not. */
  private keepsWaiting = false
  private readonly began: number
  private readonly detached = new Set<Fiber.RuntimeFiber<unknown, unknown>>()
  private isLive: boolean
  private readonly live: Effect.Latch
  /** How many branches wait to begin something new. */
  private held = 0
  /** How many verbs and detached steps are at work, and how often that has changed. */
  private active = 0
  private changes = 0
  private readonly changed = Effect.unsafeMakeLatch()
  private readonly unwritten = Effect.unsafeMakeLatch()
  private lastPause: number | undefined

  constructor(
    work: Work,
    call: CallState,
    readonly flow: FlowState,
    private readonly replayTimeoutMs: number
  ) {
    super(work, call, Effect.succeed({ shown: call.input, input: call.input }))
    this.replay = new Replay(flow)
    this.began = work.journal.now()
    const open = Array.from(work.journal.state.requests.keys())
    this.unreachedPauses = new Set(open.filter((id) => flow.history.has(beginningOf(pauseName(id)))))
    this.isLive = flow.history.size === 0 && flow.unwinding === undefined
    this.live = Effect.unsafeMakeLatch(this.isLive)
  }

  private count(change: 1 | -1): void {
    this.active += change
    this.changes++
    if (this.active === 0 && (!this.isLive || this.waits.size > 0)) this.changed.unsafeOpen()
  }

  /** Counts an effect as work, or with -1 as a wait inside such work. */
  private counting<A, E, R>(change: 1 | -1, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.count(change)),
      () => effect,
      () => Effect.sync(() => this.count(change === 1 ? -1 : 1))
    )
  }

  /** A pause stops the workflow by interrupting it. Its finalizers then run, and must not take a step. */
  verb<A, E, R>(verb: () => Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.withFiberRuntime<A, E, R>((fiber) => {
      this.hasBranched ||= (this.trunk ??= fiber) !== fiber
      return this.isStopping || this.ended ? Effect.interrupt : this.counting(1, this.enter(verb))
    })
  }

  override use<A, E, R>(verb: () => Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return this.verb(verb)
  }

  override halt(halt: Halt = {}): Effect.Effect<never> {
    return Effect.suspend(() => {
      if (halt.error !== undefined || this.halts.length > 0) return super.halt(halt)
      this.waits.add(halt)
      // A branch that has lost a race waits no more.
      const forsake = Effect.sync(() => this.isStopping || this.waits.delete(halt))
      return Effect.onInterrupt(this.counting(-1, Effect.interruptible(Effect.never)), () => forsake)
    })
  }

  /** A pause that lost a race is never recorded, so the numbers have gaps. */
  override numberPause(): number | undefined {
    const recorded = this.call.memo?.requests ?? new Map<string, string>()
    if (recorded.size + this.waits.size >= this.limits.pauses) return undefined
    this.lastPause ??= Array.from(recorded.values()).reduce((last, id) => Math.max(last, pauseNumber(id)), 0)
    return ++this.lastPause
  }

  override reachPause(request: string): void {
    this.unreachedPauses.delete(request)
    this.replay.reach(pauseName(request))
  }

  override giveAnswer<A, E>(request: string, read: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return this.inOrder(pauseName(request), read)
  }

  /** Gives a result when its turn comes, which is the order of the journal in a first run as in a replay. */
  inOrder<A, E, R>(name: string, read: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.suspend(() => {
      const turn = this.replay.claim(name)
      // The branch before must have time to win its race.
      const spaced = this.hasBranched ? Effect.zipRight(yieldToOthers, read) : read
      return Effect.ensuring(
        turn ? Effect.zipRight(this.counting(-1, Effect.interruptible(turn)), spaced) : spaced,
        Effect.sync(() => this.replay.given(name))
      )
    })
  }

  /** Waits until the workflow has caught up with its history. One that is unwinding never goes on from there. */
  readonly caughtUp: Effect.Effect<void> = Effect.suspend(() => {
    if (this.isLive) return Effect.void
    this.held++
    return Effect.ensuring(
      this.counting(-1, Effect.interruptible(this.live.await)),
      Effect.sync(() => this.held--)
    )
  })

  /** Stops the code for a cancel. One that is still catching up must first come to the steps that it will undo. */
  cancel(): void {
    if (this.isLive) this.stop()
  }

  reach(name: string): void {
    this.unwanted.delete(name)
    if (this.flow.steps.get(name)?.dropped) this.awaitedAgain.add(name)
    this.replay.reach(name)
  }

  /** Notes that the workflow's own code has interrupted a step. */
  drop(name: string): void {
    if (this.isStopping) return
    this.unwanted.add(name)
    this.awaitedAgain.delete(name)
    this.replay.given(name)
    const step = this.flow.steps.get(name)
    if (step?.running) this.suspects.add(name)
    if (step?.dropped === false) this.drops.set(name, Math.max(0, this.work.journal.now() - this.began))
  }

  /** Whether the code has gone on without this step's result. */
  hasLeft(name: string): boolean {
    return this.flow.steps.get(name)?.dropped === true && !this.awaitedAgain.has(name)
  }

  /** Whether a try may begin. Its caller may have been interrupted, or the workflow given up, since it was forked. */
  mayBegin(name: string): boolean {
    return !this.unwanted.has(name) && this.flow.unwinding === undefined
  }

  private beforeStaging(facts: ReadonlyArray<Fact>): void {
    this.stageDrops()
    for (const fact of facts) {
      const isResult = fact._tag === "FlowStepEnded" && fact.result && !fact.retry
      if (isResult && !this.unwanted.has(fact.name)) this.replay.expect(fact.name)
    }
  }

  stageDrops(): void {
    if (this.drops.size === 0 || this.abandoned) return
    this.work.journal.stage(Array.from(this.drops, ([name, afterMs]) => ({ _tag: "FlowStepDropped", name, afterMs })))
    this.drops.clear()
  }

  override write(facts: ReadonlyArray<Fact>): Effect.Effect<boolean> {
    this.beforeStaging(facts)
    return super.write(facts)
  }

  /** Stages facts that may safely be lost. They go with the next intent if that comes at once, which saves an append. */
  override writeSoon(facts: ReadonlyArray<Fact>): Effect.Effect<boolean> {
    if (this.abandoned) return Effect.succeed(false)
    this.beforeStaging(facts)
    this.work.journal.stage(facts)
    this.unwritten.unsafeOpen()
    return Effect.succeed(true)
  }

  /** Runs work that goes on if its caller is interrupted, since cutting it short would leave its outcome unknown. */
  detach<A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.uninterruptibleMask((restore) =>
      Effect.flatMap(Effect.forkDaemon(Effect.interruptible(work)), (fiber) => {
        this.detached.add(fiber)
        this.count(1)
        fiber.addObserver(() => {
          this.detached.delete(fiber)
          this.count(-1)
        })
        return restore(Effect.flatten(Fiber.await(fiber)))
      })
    )
  }

  private awaitDetached(millis: number): Effect.Effect<unknown> {
    const all = Effect.forEach(Array.from(this.detached), Fiber.await, { discard: true })
    return this.detached.size === 0 ? Effect.void : Effect.timeoutOption(all, millis)
  }

  /** Lets the detached steps end, once the workflow's code has. */
  readonly linger: Effect.Effect<unknown> = Effect.suspend(() =>
    this.error ? Effect.void : this.awaitDetached(lingerMs)
  )

  /** Whether what interrupts a child of it now is its own code or a cancel, and not a crash. */
  get givesUpChildren(): boolean {
    return !this.isStopping || this.flow.unwinding !== undefined
  }

  /** Interrupts those that are left. One that will not stop can record nothing more. */
  readonly stopDetached: Effect.Effect<void> = Effect.gen(this, function* () {
    if (this.detached.size > 0 && (yield* FiberRef.get(isGivenUp))?.()) {
      yield* waitAtMost(this.awaitDetached(childLingerMs), childLingerMs)
      yield* Effect.ignore(this.work.journal.commit())
    }
    if (this.detached.size === 0) return
    for (const fiber of this.detached) fiber.unsafeInterruptAsFork(FiberId.none)
    yield* waitAtMost(this.awaitDetached(graceMs), graceMs)
    this.abandoned ||= this.detached.size > 0
  })

  /** Commits and delivers what `writeSoon` has staged, for as long as it runs. */
  readonly flush: Effect.Effect<never> = Effect.gen(this, function* () {
    while (true) {
      yield* this.unwritten.await
      this.unwritten.unsafeClose()
      yield* Effect.catchAll(this.work.journal.record(), (error) => this.halt({ error }))
    }
  })

  /** Returns when no verb is at work, and no branch is about to begin one. */
  private readonly still: Effect.Effect<void> = Effect.gen(this, function* () {
    while (true) {
      this.changed.unsafeClose()
      const seen = this.changes
      if (this.active > 0 || (this.isLive && this.waits.size === 0)) yield* this.changed.await
      else yield* idle
      if (this.changes === seen) return
    }
  })

  /** Whether the code, which may be waiting for something of its own, uses a verb within the time that a replay has. */
  private goesOn(extraMs = 0): Effect.Effect<boolean> {
    const seen = this.changes
    const waited = Effect.withClock(Effect.timeoutOption(this.changed.await, this.replayTimeoutMs + extraMs), wallClock)
    return Effect.map(waited, (changed) => Option.isSome(changed) || this.changes > seen)
  }

  /**
   * How long the code may take to drop again a step that it must not be given, as when a timeout has to pass. It may be
   * given one that it has done nothing without, unless that has been ruled out or undone.
   */
  private timeToDrop(): number | undefined {
    const { steps, unwinding } = this.flow
    const times = Array.from(this.awaitedAgain).flatMap((name) => {
      const step = steps.get(name)
      const isVoid = (!step?.running && !step?.result) || steps.has(compensationName(name))
      return this.replay.isBehind || (isVoid && !unwinding) ? (step?.droppedAfterMs ?? []) : []
    })
    return times.length > 0 ? Math.max(...times) : undefined
  }

  /** The error for recorded steps that the code did not come to, if there are any. */
  changedCode(among: Iterable<string> = this.replay.unreached): InvalidState | undefined {
    const names = Array.from(among)
    return names.length > 0 ? changedCode(this.work.journal.state.session, names) : undefined
  }

  /** The open requests that no branch waits for. */
  private unawaited(): Array<string> {
    const awaited = new Set(Array.from(this.waits, ({ on }) => on))
    return Array.from(this.work.journal.state.requests).flatMap(([id, { holder }]) =>
      awaited.has(holder === this.call.id ? (childPrefixOf(id) ?? id) : nestedCallOf(holder)) ? [] : id
    )
  }

  /** Decides what happens each time that every branch waits: the replay goes on or ends, or the workflow stops. */
  readonly supervise: Effect.Effect<void> = Effect.gen(this, function* () {
    while (true) {
      yield* this.still
      const timeToDrop = this.isLive || this.keepsWaiting ? undefined : this.timeToDrop()
      if (timeToDrop !== undefined) {
        this.keepsWaiting = !(yield* this.goesOn(timeToDrop))
        continue
      }
      if (this.replay.skipGap()) continue
      if (!this.isLive) {
        const changed = this.changedCode()
        if (changed && (yield* this.goesOn())) continue
        if (this.flow.unwinding) return this.stop()
        if (changed && this.held > 0) return yield* this.halt({ error: changed })
        if (changed === undefined) {
          this.isLive = true
          this.replay.finish()
          this.live.unsafeOpen()
          if (this.held > 0 || this.waits.size === 0) continue
        }
      }
      if (this.waits.size === 0) continue
      if (this.isLive && this.unreachedPauses.size > 0 && (yield* this.goesOn())) continue
      for (const id of this.unawaited()) this.withdrawn.push(id)
      for (const wait of this.waits) this.halts.push(wait)
      this.suspended = true
      return this.stop()
    }
  })
}
