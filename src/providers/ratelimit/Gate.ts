import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { ProviderRateLimited } from "../../domain/Errors.js"
import type { Window } from "./Window.js"

export interface Bounds {
  readonly requests: Window | undefined
  readonly tokens: Window | undefined
  readonly concurrency: number
  readonly queue: number
  readonly wait: boolean
}

/** A request's place at the gate, from its arrival until it leaves. */
export interface Ticket {
  /** Waits for the request's turn. `onQueued` runs first, if it must wait. */
  readonly enter: (onQueued: (position: number) => Effect.Effect<void>) => Effect.Effect<void, ProviderRateLimited>
  /** Counts one more attempt at the same request, and waits for it if the gate waits. */
  readonly again: Effect.Effect<void>
  /** Frees the place, whether or not it entered. Without `used`, the estimate stands. */
  readonly leave: (used: { readonly requests?: 0; readonly tokens?: number | undefined }) => Effect.Effect<void>
}

/** Lets requests through in the order that they came. Only the first in line keeps a timer. */
export const makeGate = (bounds: Bounds): ((tokens: number) => Ticket) => {
  const line = new Set<Effect.Latch>()
  let running = 0
  const first = () => line.values().next().value

  const delay = (tokens: number, now: number): number =>
    Math.max(bounds.requests?.wait(1, now) ?? 0, bounds.tokens?.wait(tokens, now) ?? 0)

  const refusal = (tokens: number, now: number): ProviderRateLimited | undefined => {
    if (bounds.wait) {
      const message = `${line.size} requests already wait for the rate limit.`
      return line.size < bounds.queue ? undefined : new ProviderRateLimited({ reason: "queue-full", message })
    }
    const retryAfterMs = Math.ceil(delay(tokens, now))
    return retryAfterMs > 0
      ? new ProviderRateLimited({ reason: "exhausted", message: "The rate limit is used up for now.", retryAfterMs })
      : new ProviderRateLimited({ reason: "busy", message: `All ${running} of the rate limit's slots are taken.` })
  }

  return (tokens) => {
    const turn = Effect.unsafeMakeLatch()
    let release: ((used: Parameters<Ticket["leave"]>[0], now: number) => void) | undefined

    const tryEnter = (now: number): boolean => {
      if ((first() ?? turn) !== turn || running >= bounds.concurrency || delay(tokens, now) > 0) return false
      running++
      const request = bounds.requests?.charge(1, now)
      const estimate = bounds.tokens?.charge(tokens, now)
      release = (used, now) => {
        running--
        if (request && used.requests === 0) bounds.requests?.settle(request, 0, now)
        if (estimate && used.tokens !== undefined) bounds.tokens?.settle(estimate, used.tokens, now)
      }
      line.delete(turn)
      first()?.unsafeOpen()
      return true
    }

    const awaitTurn: Effect.Effect<void> = Effect.flatMap(Clock.currentTimeMillis, (now) => {
      if (tryEnter(now)) return Effect.void
      turn.unsafeClose()
      const millis = first() === turn ? delay(tokens, now) : 0
      return Effect.zipRight(millis > 0 ? Effect.timeoutOption(turn.await, millis) : turn.await, awaitTurn)
    })

    return {
      enter: (onQueued) =>
        Effect.flatMap(Clock.currentTimeMillis, (now) => {
          if (bounds.tokens && tokens > bounds.tokens.limit) return tooLarge(tokens, bounds.tokens.limit)
          if (tryEnter(now)) return Effect.void
          const refused = refusal(tokens, now)
          return refused ?? Effect.zipRight(onQueued(line.add(turn).size), awaitTurn)
        }),
      // A retry holds a slot that the head of the queue may need, so it reserves its rate ahead of the queue.
      again: Effect.flatMap(Clock.currentTimeMillis, (now) => {
        const millis = bounds.wait ? (bounds.requests?.wait(1, now) ?? 0) : 0
        bounds.requests?.charge(1, now + millis)
        return millis > 0 ? Effect.sleep(millis) : Effect.void
      }),
      leave: (used) =>
        Effect.map(Clock.currentTimeMillis, (now) => {
          line.delete(turn)
          release?.(used, now)
          first()?.unsafeOpen()
        })
    }
  }
}

const tooLarge = (tokens: number, limit: number): ProviderRateLimited =>
  new ProviderRateLimited({
    reason: "exhausted",
    message: `The request needs about ${tokens} tokens, and the rate limit allows ${limit} in a whole span.`,
    remedy: "Shorten the request, lower maxOutputTokens, or raise the limit on tokens.",
    retryable: false
  })
