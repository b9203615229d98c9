import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Random from "effect/Random"
import type { InvalidConfig, ProviderError } from "../../domain/Errors.js"
import { countSetting, durationSetting } from "../../domain/Settings.js"
import type { Emit } from "../../services/Provider.js"
import type { Options } from "./Options.js"

export type RetryOptions = Pick<Options, "retries" | "maxRetryDelay" | "stallTimeout">

/** How long a provider waits, and how often it tries again. */
export interface RetryPolicy {
  readonly retries: number
  readonly maxDelayMillis: number
  readonly stallMillis: number
}

export const retryPolicyOf = (options: RetryOptions): Effect.Effect<RetryPolicy, InvalidConfig> =>
  Effect.all({
    retries: countSetting("retries", options.retries ?? 3, 0),
    maxDelayMillis: durationSetting("maxRetryDelay", options.maxRetryDelay ?? 60_000),
    stallMillis: durationSetting("stallTimeout", options.stallTimeout ?? 120_000)
  })

const firstDelayMillis = 500

/** Repeats an attempt while its failure is retryable. What `emit` fails with is never retried, whatever it is. */
export const retrying = <A, E>(
  attempt: Effect.Effect<Either.Either<A, ProviderError>, E>,
  emit: Emit<E>,
  retryPolicy: RetryPolicy,
  made = 0
): Effect.Effect<A, ProviderError | E> =>
  Effect.flatMap(attempt, (outcome) => {
    if (Either.isRight(outcome)) return Effect.succeed(outcome.right)
    const error = outcome.left
    const asked = ("retryAfterMs" in error ? error.retryAfterMs : undefined) ?? 0
    if (!error.retryable || made >= retryPolicy.retries || asked > retryPolicy.maxDelayMillis) return Effect.fail(error)
    return Effect.gen(function* () {
      const backoff = Math.min(firstDelayMillis * 2 ** made, retryPolicy.maxDelayMillis)
      const delayMs = Math.max(asked, Math.ceil(backoff * (yield* Random.nextRange(0.5, 1))))
      yield* emit([{ _tag: "Restart", error, delayMs }])
      yield* Effect.sleep(delayMs)
      return yield* retrying(attempt, emit, retryPolicy, made + 1)
    })
  })
