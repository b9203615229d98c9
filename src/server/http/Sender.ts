import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Runtime from "effect/Runtime"
import type { Writable } from "node:stream"
import type { Source } from "../live/Source.js"

/** Proxies close a connection that is silent for long, and a client can tell a quiet turn from a dead server. */
const keepAliveMillis = 15_000

const comment = ":\n\n"

/** Writes a source's frames to a response until either ends, and then closes both. It has no fiber while it is idle. */
export class Sender {
  private fiber: Fiber.RuntimeFiber<"idle" | "ended"> | undefined
  /** It was woken while its fiber ran. */
  private isWanted = false
  private isClosed = false
  private readonly timer: NodeJS.Timeout

  constructor(
    private readonly frames: Source<string, never>,
    private readonly sink: Writable,
    private readonly runtime: Runtime.Runtime<never>
  ) {
    this.timer = setInterval(() => sink.writableLength === 0 && sink.write(comment), keepAliveMillis).unref()
    sink.on("close", () => this.close())
    // Node sends the headers with the first write.
    sink.write(comment)
    this.wake()
  }

  private readonly wake = (): void => {
    this.isWanted = this.fiber !== undefined
    if (this.isWanted || this.isClosed) return
    // Whoever wakes it, such as a turn that begins, goes on first.
    const advance = Effect.flatMap(Effect.yieldNow(), () =>
      this.frames.advance((batch) => this.write(batch), this.wake)
    )
    this.fiber = Runtime.runFork(this.runtime, Effect.interruptible(advance))
    this.fiber.addObserver((exit) => {
      this.fiber = undefined
      if (this.isClosed) return this.release()
      if (exit._tag === "Success" && exit.value === "idle") return this.isWanted ? this.wake() : undefined
      this.close()
      if (exit._tag === "Success") this.sink.end()
      else this.sink.destroy()
    })
  }

  /** Each batch is one write, which returns when the socket has room. */
  private write(batch: ReadonlyArray<string>): Effect.Effect<void> {
    return Effect.suspend(() =>
      batch.length === 0 || this.sink.write(batch.join(""))
        ? Effect.void
        : Effect.async<void>((resume) => void this.sink.once("drain", () => resume(Effect.void)))
    )
  }

  close(): void {
    if (this.isClosed) return
    this.isClosed = true
    clearInterval(this.timer)
    if (this.fiber === undefined) this.release()
    else this.fiber.unsafeInterruptAsFork(FiberId.none)
  }

  private release(): void {
    Runtime.runFork(this.runtime, this.frames.close())
  }
}
