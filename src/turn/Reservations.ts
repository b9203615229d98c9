import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import { Buffer } from "node:buffer"
import type { BudgetExhausted, ProviderError, StoreUnavailable } from "../domain/Errors.js"
import type { Delta, ModelReply } from "../domain/Model.js"
import { addUsage, costOf, noUsage } from "../domain/Usage.js"
import type { BudgetService, Reservation, Spending } from "../services/Budget.js"
import type { Attempt, Meter, Received, Sending } from "../services/Meter.js"
import { hadBegun, mostOf, usedByCut } from "./estimates.js"

export type Refusal = BudgetExhausted | StoreUnavailable

/** What is known of a whole reply's use. */
export type Billed = Pick<ModelReply, "usage" | "cost">

interface Hold {
  readonly most: Spending
  readonly reservation: Reservation
  readonly scope: Scope.CloseableScope
}

/** A reservation that none of our own providers has taken. It stands for a user's own, of which only deltas are seen. */
interface Spare {
  readonly hold: Hold
  bytes: number
  /** When the request goes out, which for a retry is after its delay. */
  sentAt: number
}

const nothing: Spending = { tokens: 0, cost: 0, toolCalls: 0 }

/** A provider that waits for the budget may hold what the budget's holders wait for, such as a rate limit's slot. */
const maxWaitInside = "5 seconds"

const covers = (held: Spending, wanted: Spending): boolean =>
  held.tokens >= wanted.tokens && (held.cost ?? 0) >= (wanted.cost ?? 0)

const usedBy = ({ usage, cost = null }: Billed, most: Spending): Spending => {
  const tokens = (usage?.inputTokens ?? 0) + (usage?.outputTokens ?? 0)
  // A server that reports no usage must not make its replies free.
  return tokens > 0 || cost === 0 ? { tokens, cost, toolCalls: 0 } : most
}

/** The reservations of one request: one for each attempt, and never one that is held while another is waited for. */
export class Reservations implements Meter {
  /** Why the provider was interrupted: the budget refused an attempt, or kept it waiting for this much. */
  stopped: Either.Either<Spending, Refusal> | undefined
  private spare: Spare | undefined
  /** Attempts that gave a reply. They are settled late, since a layer may still put its own price on one. */
  private answered: Array<{ readonly hold: Hold; readonly reply: Billed }> = []
  private replies = 0
  /** A layer may make several attempts at once. These count those that have a reservation, and those that wait for one. */
  private running = 0
  private waiting = 0

  constructor(
    private readonly reserve: (estimate: Spending) => ReturnType<BudgetService["reserve"]>,
    private readonly scope: Scope.Scope,
    /** The request as the turn sent it. */
    private readonly asked: Sending
  ) {}

  /** Reserves for the first attempt, before the provider is asked. */
  open(most: Spending): Effect.Effect<void, Refusal> {
    return Effect.map(this.hold(most), (hold) => {
      this.spare = { hold, bytes: 0, sentAt: -Infinity }
    })
  }

  readonly unsent = (): void => {
    if (this.spare) this.spare.sentAt = Infinity
  }

  readonly attempt = <E>(given: Sending, run: Attempt<E>): ReturnType<Attempt<E>> =>
    Effect.uninterruptibleMask((restore) =>
      Effect.gen(this, function* () {
        // A layer may have given a price to a model that has none.
        const price = given.model.price ?? this.asked.model.price
        const sending = { ...given, model: { price, contextWindow: given.model.contextWindow } }
        const hold = yield* restore(this.take(mostOf(sending)))
        let received = (): Received => ({ bytes: 0 })
        this.running++
        const exit = yield* Effect.exit(restore(run((reply) => (received = () => reply.received()))))
        this.running--
        const outcome = Exit.isSuccess(exit) ? exit.value : undefined
        if (outcome?._tag === "Right") {
          const { usage, cost } = outcome.right
          const billed = { usage, cost: cost ?? (usage ? costOf(price, addUsage(noUsage, usage)) : null) }
          this.answered.push({ hold, reply: billed })
          this.replies++
          if (this.waiting > 0) yield* this.settleAnswered
        } else if (outcome === undefined || hadBegun(received(), outcome.left)) {
          yield* this.settle(hold, usedByCut(sending, received()))
        } else if (this.spare === undefined && this.waiting === 0) this.spare = { hold, bytes: 0, sentAt: Infinity }
        else yield* Scope.close(hold.scope, Exit.void)
        return yield* exit
      })
    )

  /** Counts deltas, and charges the attempt that a `Restart` voids. */
  count(deltas: ReadonlyArray<Delta>): Effect.Effect<void> {
    let charged: Effect.Effect<void> = Effect.void
    for (const delta of deltas) {
      if (delta._tag === "Restart") charged = Effect.zipRight(charged, this.failed(delta.error))
      else if (delta._tag !== "Notice" && this.spare) this.spare.bytes += Buffer.byteLength(delta.text)
    }
    return charged
  }

  /** Reserves for the attempt that follows a `Restart`, unless the last one has left its reservation unused. */
  retry(delayMs = 0): Effect.Effect<void> {
    return Effect.zipWith(this.take(mostOf(this.asked)), Clock.currentTimeMillis, (hold, now) => {
      this.spare = { hold, bytes: 0, sentAt: now + delayMs }
    })
  }

  /** Charges an attempt of a user's own provider that has failed, if it had begun. */
  failed(error: ProviderError | undefined): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (this.spare && hadBegun(this.spare, error)) return this.cutSpare(this.spare)
      this.unsent()
      return Effect.void
    })
  }

  /** Charges the reply that the turn got. */
  replied(reply: Billed): Effect.Effect<void> {
    return Effect.suspend(() => {
      const hold = this.spare?.hold
      this.spare = undefined
      const [only] = this.answered
      if (only && this.replies === 1 && usedBy(reply, nothing).tokens > 0) this.answered = [{ hold: only.hold, reply }]
      if (hold) return this.settle(hold, usedBy(reply, hold.most))
      const used = usedBy(reply, nothing)
      if (this.replies > 0 || covers(nothing, used)) return Effect.void
      return Effect.ignoreLogged(Effect.flatMap(this.hold(nothing), (late) => this.settle(late, used)))
    })
  }

  /** Charges all that is still open, however the request has ended. */
  get close(): Effect.Effect<void> {
    return Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const { spare } = this
      const wasSent = spare !== undefined && (spare.bytes > 0 || spare.sentAt <= now)
      return Effect.zipRight(wasSent ? this.cutSpare(spare) : Effect.void, this.settleAnswered)
    })
  }

  private hold(most: Spending): Effect.Effect<Hold, Refusal> {
    return Effect.flatMap(Scope.fork(this.scope, ExecutionStrategy.sequential), (scope) =>
      Scope.extend(this.reserve(most), scope).pipe(
        Effect.map((reservation) => ({ most, reservation, scope })),
        Effect.onError(() => Scope.close(scope, Exit.void))
      )
    )
  }

  /** A reservation for an attempt, from inside the provider, whose failures cannot carry a refusal. */
  private take(most: Spending): Effect.Effect<Hold> {
    return Effect.gen(this, function* () {
      const spare = this.spare?.hold
      this.spare = undefined
      if (spare && covers(spare.most, most)) return spare
      if (spare) yield* Scope.close(spare.scope, Exit.void)
      yield* this.settleAnswered
      this.waiting++
      const held = yield* Effect.timeoutOption(this.hold(most), maxWaitInside).pipe(
        Effect.repeat({ while: (hold) => Option.isNone(hold) && this.running > 0 }),
        Effect.ensuring(Effect.sync(() => this.waiting--)),
        Effect.either
      )
      if (Either.isRight(held) && Option.isSome(held.right)) return held.right.value
      this.stopped = Either.map(held, () => most)
      return yield* Effect.interrupt
    })
  }

  private cutSpare(spare: Spare): Effect.Effect<void> {
    this.spare = undefined
    return this.settle(spare.hold, usedByCut(this.asked, spare))
  }

  private get settleAnswered(): Effect.Effect<void> {
    return Effect.suspend(() =>
      Effect.forEach(this.answered.splice(0), ({ hold, reply }) => this.settle(hold, usedBy(reply, hold.most)))
    ).pipe(Effect.asVoid, Effect.uninterruptible)
  }

  /** A reply is paid for, so it is kept even when the budget cannot be told. */
  private settle({ reservation, scope }: Hold, used: Spending): Effect.Effect<void> {
    return reservation.settle(used).pipe(
      Effect.catchAll((error) => Effect.logWarning("A reservation could not be settled.", error)),
      Effect.ensuring(Scope.close(scope, Exit.void)),
      Effect.uninterruptible
    )
  }
}
