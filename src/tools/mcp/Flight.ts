import type { ElicitResult, RequestOptions } from "@modelcontextprotocol/client"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { maxTimerMillis } from "../../domain/Settings.js"

export type FlightEvent =
  | { readonly _tag: "Progress"; readonly progress: unknown }
  | { readonly _tag: "Asked"; readonly question: unknown }
  | { readonly _tag: "Ended"; readonly outcome: Either.Either<unknown, unknown> }

/** How long a call is held open for a person who has not answered. */
const parkedMillis = 60 * 60_000

/** A request in progress. It belongs to the connection, since a tool that pauses for the server's question is stopped. */
export class Flight {
  ended = false
  private readonly events: Array<FlightEvent> = []
  private readonly controller = new AbortController()
  private wake: (() => void) | undefined
  private respond: ((result: ElicitResult) => void) | undefined
  private expiry: NodeJS.Timeout | undefined

  constructor(
    send: (options: RequestOptions) => Promise<unknown>,
    private readonly forget: () => void
  ) {
    const end = (outcome: Either.Either<unknown, unknown>) => {
      this.ended = true
      this.push({ _tag: "Ended", outcome })
    }
    const onprogress = (progress: unknown) => {
      // A listener that falls behind gets the latest.
      if (this.events.length >= 100 && this.events.at(-1)?._tag === "Progress") this.events.pop()
      this.push({ _tag: "Progress", progress })
    }
    // The time is kept by whoever waits, so that a person's thinking does not count.
    send({ signal: this.controller.signal, timeout: maxTimerMillis, onprogress }).then(
      (value) => end(Either.right(value)),
      (cause: unknown) => end(Either.left(cause))
    )
  }

  private push(event: FlightEvent): void {
    this.events.push(event)
    this.wake?.()
  }

  readonly next: Effect.Effect<FlightEvent> = Effect.suspend(() => {
    const event = this.events.shift()
    if (event !== undefined) return Effect.succeed(event)
    return Effect.zipRight(
      Effect.async<void>((resume) => {
        if (this.events.length > 0) resume(Effect.void)
        else this.wake = () => resume(Effect.void)
      }),
      this.next
    )
  })

  /** Whether a question from the server could be this request's. */
  get mayAsk(): boolean {
    return !this.ended && this.respond === undefined
  }

  ask(question: unknown): Promise<ElicitResult> {
    this.expiry = setTimeout(() => this.close(), parkedMillis).unref()
    this.push({ _tag: "Asked", question })
    return new Promise((resolve) => (this.respond = resolve))
  }

  answer(result: ElicitResult): void {
    clearTimeout(this.expiry)
    this.respond?.(result)
    this.respond = undefined
  }

  /** Tells the server to stop, if it has not finished. */
  close(): void {
    if (!this.ended) this.controller.abort("The call was cancelled.")
    this.answer({ action: "cancel" })
    this.forget()
  }
}
