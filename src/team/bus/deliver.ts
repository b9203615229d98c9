import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import { type BusFailed, encode, isSurefootError } from "../../domain/Errors.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import type { Log, Member, Pending } from "./Log.js"

/** Leases expire by the database's clock, so these waits are real ones too. */
export const sleep = (millis: number): Effect.Effect<void> => Effect.withClock(Effect.sleep(millis), Clock.make())

const maxBackoffMs = 5 * 60_000

/** Most messages are handled sooner than this, and cost no look at whether they were skipped. */
const watchAfterMs = 200

/** One subscriber of a group. */
export interface Subscriber<E, R> {
  readonly topic: string
  readonly log: Log
  readonly member: Member
  readonly notified: Effect.Effect<void>
  readonly attempts: number
  readonly backoffMs: number
  readonly stopOn: ((error: E) => boolean) | undefined
  /** Gives the reply, if there is one. The outer failure is the bus's own: the message or its reply does not fit. */
  readonly handle: (
    message: Pending,
    attempt: number
  ) => Effect.Effect<Either.Either<string | undefined, E>, BusFailed, R>
}

/** What a user's error holds beside its message: what `Effect.tryPromise` caught, or the plain fields of a tagged error. */
const detailOf = (error: unknown): string => {
  if (!(error instanceof Error) || isSurefootError(error)) return ""
  if (error.cause !== undefined) return ` Cause: ${messageOf(error.cause)}`
  const fields = Object.entries(error).filter(
    ([key, value]) => key !== "_tag" && /string|number|boolean/.test(typeof value)
  )
  return error.message === "" && fields.length > 0 ? ` ${JSON.stringify(Object.fromEntries(fields))}` : ""
}

const describe = (error: unknown): string => {
  const { _tag, tag = _tag, message, requests } = encode(error)
  const more = requests === undefined ? detailOf(error) : ` Requests: ${JSON.stringify(requests)}`
  return excerpt(`${String(tag)}: ${message}${more}`, 2000).toWellFormed()
}

const attempt = <E, R>(subscriber: Subscriber<E, R>, message: Pending): Effect.Effect<void, BusFailed | E, R> =>
  Effect.gen(function* () {
    const { topic, log, member, attempts, backoffMs } = subscriber
    const giveUp = (why: string) =>
      Effect.zipRight(
        log.giveUp(member.group, message, why),
        Effect.logWarning(`${topic}#${message.seq} is now a dead letter of the group ${member.group}. ${why}`)
      )
    if (message.attempts >= attempts) return yield* giveUp(message.error ?? "Its subscriber died while it handled it.")
    if (message.wait > 0) yield* sleep(Math.min(message.wait, maxBackoffMs))
    // An attempt counts before it starts, since it may kill the process. One that is stopped in good order does not.
    const made = message.attempts + 1
    const uncount = log.count(member.group, message, message.attempts, message.error)
    const exit = yield* Effect.zipRight(
      log.count(member.group, message, made, null),
      Effect.exit(subscriber.handle(message, made))
    ).pipe(Effect.onInterrupt(() => Effect.ignore(uncount)))

    const outcome = Exit.isSuccess(exit) ? exit.value : undefined
    if (outcome && Either.isRight(outcome)) return yield* log.acknowledge(member, message, outcome.right)
    if (outcome && subscriber.stopOn?.(outcome.left)) return yield* Effect.zipRight(uncount, Effect.fail(outcome.left))
    const error = Exit.isFailure(exit) ? Cause.squash(exit.cause) : outcome?.left
    if (made >= attempts || (isSurefootError(error) && !error.retryable)) return yield* giveUp(describe(error))
    yield* log.count(member.group, message, made, describe(error), Math.min(backoffMs * 2 ** (made - 1), maxBackoffMs))
  })

/** Makes one attempt at the group's next message, or waits for there to be one. */
export const deliverNext = <E, R>(subscriber: Subscriber<E, R>): Effect.Effect<void, BusFailed | E, R> =>
  Effect.gen(function* () {
    const { log, member, notified } = subscriber
    const message = yield* log.next(member)
    if (message === undefined) return yield* notified
    const skipped = Effect.gen(function* () {
      yield* sleep(watchAfterMs)
      while (yield* log.isPending(member.group, message)) yield* notified
    })
    yield* Effect.raceFirst(attempt(subscriber, message), skipped)
  })
