import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import { createHash } from "node:crypto"
import { unwrap } from "../agent/ToolError.js"
import { type RunError, ToolFailure } from "../domain/Errors.js"
import type { Fact } from "../domain/Fact.js"
import type { CallState, NewRequest } from "../journal/State.js"
import { graceMs, Task, waitAtMost } from "./Task.js"
import type { Resolved } from "./approval.js"
import type { Failure, Work } from "./Turn.js"

/** Why a tool was stopped before its end. */
export interface Halt {
  readonly requests?: ReadonlyArray<NewRequest>
  readonly error?: RunError
  /** The open request, the nested call or the child's prefix that it waits on. */
  readonly on?: string
}

/** How many pauses and nested calls a call may have, and how many children its turn. */
export interface Limits {
  readonly pauses: number
  readonly invocations: number
  readonly children: number
}

/** Each pause runs the tool again from its top, so one that pauses in a loop must not go on for ever. */
const toolLimits: Limits = { pauses: 256, invocations: 1000, children: 1000 }

/** How long the children and nested calls of an abandoned tool get to abandon theirs, and to free their sessions. */
const unwindMs = 1000

/** One run of a tool from its top, which ends in a result or in a halt. */
export class Attempt {
  readonly limits: Limits = toolLimits
  readonly halts: Array<Halt> = []
  /** Requests of its children that they no longer wait for. */
  readonly withdrawn: Array<string> = []
  /** Failures of the store that `delegate` or `invoke` gave the tool. They are still the turn's if it passes them on. */
  readonly handed: Array<RunError> = []
  ended = false
  timedOut = false
  /** Some of the tool would not stop, and may still be running. It can record nothing more. */
  abandoned = false
  /** The fibers that are inside a verb of `call`. */
  private readonly users: Array<Fiber.RuntimeFiber<unknown, unknown>> = []
  /** Opens when the last of them leaves a tool that has ended. */
  private vacated: Effect.Latch | undefined
  private readonly task = new Task(graceMs, () => this.close())
  private locks: Map<string, Effect.Semaphore> | undefined
  private busy = 0
  private seen: Map<string, number> | undefined

  constructor(
    readonly work: Work,
    readonly call: CallState,
    /** The input as an approval shows it. */
    readonly resolvedInput: Effect.Effect<Resolved>
  ) {}

  /**
   * Names something that the tool does, so that a later run finds it again. The name comes from what is asked and not
   * from its position, so an answer never reaches another question, in whatever order the tool's fibers run.
   */
  key(kind: string, subject: string): string {
    const base = `${kind}:${subject.length > 64 ? createHash("sha256").update(subject).digest("base64url") : subject}`
    return `${base}#${this.occurrence(base)}`
  }

  /** Counts the uses of a name, from 1. */
  occurrence(name: string): number {
    const count = ((this.seen ??= new Map<string, number>()).get(name) ?? 0) + 1
    this.seen.set(name, count)
    return count
  }

  /** The number for a new pause, unless the call has had all that it may. */
  numberPause(): number | undefined {
    const unrecorded = this.halts.filter(({ requests }) => requests?.[0]?.key).length
    const number = (this.call.memo?.requests.size ?? 0) + unrecorded + 1
    return number > this.limits.pauses ? undefined : number
  }

  /** The tool has come to a pause that it made before. Only a workflow keeps track. */
  reachPause(_request: string): void {}

  /** Gives a pause's recorded answer. A workflow gives it in its turn. */
  giveAnswer<A, E>(_request: string, read: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return read
  }

  /** The first failure that it was halted for. */
  get error(): RunError | undefined {
    return this.halts.find(({ error }) => error)?.error
  }

  protected get isStopping(): boolean {
    return this.task.stopping
  }

  protected stop(): void {
    this.task.stop()
  }

  /** Runs the tool, and gives its exit. One that was told to stop and did not has none. */
  run<A, E, R>(
    tool: Effect.Effect<A, E, R>,
    timeoutMs: number | undefined
  ): Effect.Effect<Exit.Exit<A, E> | undefined, never, R> {
    const ran = this.task.run(tool, (exit) => this.end(exit === undefined))
    if (timeoutMs === undefined) return ran
    const timer = Effect.map(Effect.sleep(timeoutMs), () => {
      this.timedOut = !this.ended
      this.task.stop()
    })
    return Effect.flatMap(Effect.fork(Effect.interruptible(timer)), (fiber) =>
      Effect.tap(ran, () => fiber.unsafeInterruptAsFork(FiberId.none))
    )
  }

  private close(): void {
    this.ended = true
    // One that stops at once takes itself off the list.
    for (const user of [...this.users]) user.unsafeInterruptAsFork(FiberId.none)
  }

  /** Waits for the fibers that were still inside a verb when the tool ended, or was given up. */
  private end(abandoned: boolean): Effect.Effect<unknown> {
    if (abandoned) this.close()
    else if (this.users.length === 0) return Effect.void
    const vacated = (this.vacated = Effect.unsafeMakeLatch(this.users.length === 0))
    return Effect.flatMap(waitAtMost(vacated.await, abandoned ? unwindMs : graceMs + unwindMs), () => {
      this.abandoned = abandoned || this.users.length > 0
      const { call, work } = this
      const message = `Call ${call.id} (${call.name}) of session ${work.journal.state.session} did not stop, and was abandoned.`
      return this.abandoned ? Effect.logWarning(message) : Effect.void
    })
  }

  /** Runs a verb of `call`, which a fiber that has outlived the tool may not. */
  use<A, E, R>(verb: () => Effect.Effect<A, E, R>): Effect.Effect<A, E | ToolFailure, R> {
    return Effect.suspend((): Effect.Effect<A, E | ToolFailure, R> =>
      this.ended
        ? new ToolFailure({ message: `Call ${this.call.id} has ended, so it can do nothing more.` })
        : this.enter(verb)
    )
  }

  protected enter<A, E, R>(verb: () => Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.withFiberRuntime<A, E, R>((fiber) => {
      if (this.ended) return Effect.interrupt
      this.users.push(fiber)
      const leave = Effect.sync(() => {
        this.users.splice(this.users.indexOf(fiber), 1)
        if (this.users.length === 0) this.vacated?.unsafeOpen()
      })
      return Effect.ensuring(Effect.suspend(verb), leave)
    })
  }

  /** Opens a failure of a child or a nested call for the tool, and notes one that says the store is not to be had. */
  handOver<E>(failure: Failure<E>): E | RunError {
    if (failure._tag === "SessionBusy" || failure._tag === "StoreUnavailable") {
      this.handed.push(Cause.originalError(failure))
    }
    return unwrap(failure)
  }

  /** Makes the tool's fibers take turns with a name. */
  exclusive<A, E, R>(name: string, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.suspend(() => {
      const lock = (this.locks ??= new Map<string, Effect.Semaphore>()).get(name) ?? Effect.unsafeMakeSemaphore(1)
      this.locks.set(name, lock)
      return lock.withPermits(1)(work)
    })
  }

  /** Stops the tool, as soon as none of its guarded work is in flight. */
  halt(halt: Halt = {}): Effect.Effect<never> {
    return Effect.suspend(() => {
      this.halts.push(halt)
      this.stopIfIdle()
      return Effect.interruptible(Effect.never)
    })
  }

  private stopIfIdle(): void {
    if (this.halts.length > 0 && this.busy === 0) this.task.stop()
  }

  /** Work that a halt elsewhere in the tool must wait for, since cutting it short would leave it in doubt. */
  guarded<A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.suspend(() =>
      this.halts.length > 0
        ? this.halt()
        : Effect.acquireUseRelease(
            Effect.sync(() => this.busy++),
            () => work,
            () =>
              Effect.sync(() => {
                this.busy--
                this.stopIfIdle()
              })
          )
    )
  }

  /**
   * Stages facts at once, and gives the write. A failure to write is no tool's to catch, so it is kept as a halt, and
   * the caller must then halt too.
   */
  write(facts: ReadonlyArray<Fact>): Effect.Effect<boolean> {
    if (this.abandoned) return Effect.succeed(false)
    this.work.journal.stage(facts)
    return Effect.match(this.work.journal.commit(), {
      onSuccess: () => true,
      onFailure: (error) => {
        this.halts.push({ error })
        return false
      }
    })
  }

  /** `write`, for facts whose loss would do no harm. A workflow does not wait for them. */
  writeSoon(facts: ReadonlyArray<Fact>): Effect.Effect<boolean> {
    return this.write(facts)
  }
}
