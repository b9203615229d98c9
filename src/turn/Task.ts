import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Option from "effect/Option"

/** How long a tool gets to stop once it has been interrupted. */
export const graceMs = 5000

/** Waits for something for at most this long, also in a fiber that is being interrupted. */
export const waitAtMost = <A>(wait: Effect.Effect<A>, millis: number): Effect.Effect<A | undefined> =>
  Effect.forkDaemon(Effect.interruptible(Effect.timeoutOption(wait, millis))).pipe(
    Effect.flatMap(Fiber.await),
    Effect.flatten,
    Effect.map(Option.getOrUndefined),
    Effect.uninterruptible
  )

/** A fiber that is interrupted with its parent, like a child, but abandoned if it does not stop in time. */
export class Task {
  /** It was told to stop, or its parent was interrupted. This is set before the fiber is. */
  stopping = false
  private onStop: (() => void) | undefined

  constructor(
    private readonly graceMs: number,
    /** Called in the very step in which the fiber ends. */
    private readonly onExit?: () => void
  ) {}

  /** Interrupts the fiber, which starts its grace period. */
  stop(): void {
    if (this.stopping) return
    this.stopping = true
    this.onStop?.()
  }

  /** Gives the effect's exit, or nothing if it was abandoned. `after` runs in either case, even on an interruption. */
  run<A, E, R>(
    effect: Effect.Effect<A, E, R>,
    after: (exit: Exit.Exit<A, E> | undefined) => Effect.Effect<unknown>
  ): Effect.Effect<Exit.Exit<A, E> | undefined, never, R> {
    return Effect.uninterruptibleMask((restore) =>
      Effect.flatMap(Effect.forkDaemon(restore(effect)), (fiber) => {
        if (this.onExit) fiber.addObserver(this.onExit)
        const endedOrStopped = Effect.async<void>((resume) => {
          this.onStop = () => {
            fiber.unsafeInterruptAsFork(FiberId.none)
            resume(Effect.void)
          }
          if (this.stopping) this.onStop()
          else fiber.addObserver(() => resume(Effect.void))
        })
        return Effect.flatMap(Effect.exit(restore(endedOrStopped)), () => {
          const exit = fiber.unsafePoll()
          if (exit) return Effect.as(after(exit), exit)
          this.stop()
          fiber.unsafeInterruptAsFork(FiberId.none)
          return Effect.tap(waitAtMost(Fiber.await(fiber), this.graceMs), after)
        })
      })
    )
  }
}
