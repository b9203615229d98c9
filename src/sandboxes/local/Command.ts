import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { StringDecoder } from "node:string_decoder"
import type { CommandResult, ExecOptions } from "../../services/Sandbox.js"

type StreamName = "stdout" | "stderr"

/** Takes a command's output. It keeps no reference to the chunk, so the caller may reuse its buffer. */
export type Sink = (stream: StreamName, chunk: Buffer) => void

export interface CommandOptions extends ExecOptions {
  /** The bytes of each stream that the result keeps. */
  readonly keptOutput: number
  /** The bytes of output after which the command is stopped. */
  readonly maxOutput: number
}

/** The head and the tail of a stream, in memory that does not grow with it. */
class Capture {
  total = 0
  private kept = Buffer.alloc(0)
  private readonly live = new StringDecoder("utf8")

  constructor(private readonly cap: number) {}

  /** Adds a chunk, and gives the part of it that is under the cap as text. */
  add(chunk: Buffer): string {
    const fits = chunk.subarray(0, Math.max(0, this.cap - this.total))
    if (fits.length > 0) {
      const needed = this.total + fits.length
      if (needed > this.kept.length) this.kept = Buffer.concat([this.kept], Math.min(this.cap, 2 * needed))
      fits.copy(this.kept, this.total)
    }
    const tail = this.kept.subarray(this.cap >> 1)
    const overflow = chunk.subarray(Math.max(fits.length, chunk.length - tail.length))
    if (overflow.length > 0) {
      tail.copyWithin(0, overflow.length)
      overflow.copy(tail, tail.length - overflow.length)
    }
    this.total += chunk.length
    return this.live.write(fits)
  }

  get truncated(): boolean {
    return this.total > this.cap
  }

  get text(): string {
    if (!this.truncated) return this.kept.toString("utf8", 0, this.total)
    // Both cuts move to the edge of a character.
    const continues = (index: number) => ((this.kept[index] ?? 0) & 0xc0) === 0x80
    const half = this.cap >> 1
    let start = half
    while (start < half + 3 && continues(start)) start++
    const head = new StringDecoder("utf8").write(this.kept.subarray(0, half))
    return `${head}\n[… ${this.total - this.cap} bytes left out …]\n${this.kept.toString("utf8", start)}`
  }
}

/**
 * Holds a command to its bounds on time and output, however it is run. `start` gives the wait for the exit status,
 * and closing its scope must stop the command and deliver the last of its output.
 */
export const supervise = <E>(
  start: (sink: Sink) => Effect.Effect<Effect.Effect<number | null, E>, E, Scope.Scope>,
  { keptOutput, maxOutput, onOutput, timeout }: CommandOptions
): Effect.Effect<CommandResult, E> =>
  Effect.gen(function* () {
    const captures = { stdout: new Capture(keptOutput), stderr: new Capture(keptOutput) }
    const flooded = yield* Deferred.make<"output">()
    // Only what is under the cap is queued, so a slow listener needs no back-pressure.
    const live = yield* Queue.unbounded<readonly [string, StreamName] | "end">()
    const sink: Sink = (stream, chunk) => {
      const text = captures[stream].add(chunk)
      if (onOutput !== undefined && text !== "") Queue.unsafeOffer(live, [text, stream])
      if (captures.stdout.total + captures.stderr.total > maxOutput) {
        Deferred.unsafeDone(flooded, Effect.succeed("output"))
      }
    }
    const limited =
      timeout === undefined
        ? Deferred.await(flooded)
        : Effect.raceFirst(Deferred.await(flooded), Effect.as(Effect.sleep(timeout), "time" as const))
    const running = start(sink).pipe(
      Effect.flatMap((exit) => Effect.interruptible(Effect.raceFirst(exit, limited))),
      Effect.scoped
    )
    const forward: Effect.Effect<void> = Effect.flatMap(Queue.take(live), (next) =>
      next === "end" || onOutput === undefined ? Effect.void : Effect.zipRight(onOutput(...next), forward)
    )
    const ending = yield* onOutput === undefined
      ? running
      : Effect.zipWith(Effect.zipLeft(running, Queue.offer(live, "end")), forward, identity, { concurrent: true })
    return {
      ...(typeof ending === "string" ? { exitCode: null, limit: ending } : { exitCode: ending }),
      stdout: captures.stdout.text,
      stderr: captures.stderr.text,
      truncated: captures.stdout.truncated || captures.stderr.truncated
    }
  })
