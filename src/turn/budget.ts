import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import { isProviderError } from "../domain/Errors.js"
import type { ModelRequest } from "../domain/Model.js"
import type { WriteError } from "../journal/Writer.js"
import { Budget, type BudgetService, type Spending } from "../services/Budget.js"
import { currentMeter, type Sending } from "../services/Meter.js"
import { type Emit, Provider } from "../services/Provider.js"
import { mostOf } from "./estimates.js"
import { type Billed, type Refusal, Reservations } from "./Reservations.js"
import type { Turn } from "./Turn.js"

/** Under a budget the reply must have a bound, or no reservation could cover it. */
const budgetedOutputTokens = 4096

export const budgetOf = (turn: Turn): BudgetService | undefined =>
  Option.getOrUndefined(Context.getOption(turn.services, Budget))

const spenderOf = ({ journal: { state } }: Turn) => ({
  session: state.session,
  owner: state.owner,
  tenant: state.tenant
})

/** Counts one tool call against the budget, if there is one. */
export const chargeCall = (turn: Turn): Effect.Effect<void, Refusal> => {
  const budget = budgetOf(turn)
  if (budget === undefined) return Effect.void
  const one = { tokens: 0, cost: 0, toolCalls: 1 }
  return Effect.scoped(Effect.flatMap(budget.reserve(one, spenderOf(turn)), ({ settle }) => settle(one)))
}

/** One request to a model, in the parts that a budget comes between. */
interface Exchange<A, E, R> {
  readonly asked: Sending
  /** What to reserve before anything else is done. */
  readonly first: Spending | undefined
  readonly before: Effect.Effect<void, E>
  readonly ask: (reservations: Reservations) => Effect.Effect<A, E, R>
}

const within = <A extends Billed, E, R>(
  budget: BudgetService,
  turn: Turn,
  exchange: Exchange<A, E, R>
): Effect.Effect<A, E | Refusal, R> =>
  Effect.scopedWith((scope) =>
    Effect.gen(function* () {
      const reservations = new Reservations((most) => budget.reserve(most, spenderOf(turn)), scope, exchange.asked)
      if (exchange.first) yield* reservations.open(exchange.first)
      yield* exchange.before
      return yield* Effect.locally(exchange.ask(reservations), currentMeter, reservations).pipe(
        Effect.matchCauseEffect({
          onSuccess: (reply): Effect.Effect<Either.Either<A, Spending>> =>
            Effect.as(reservations.replied(reply), Either.right(reply)),
          onFailure: (cause): Effect.Effect<Either.Either<A, Spending>, E | Refusal> => {
            if (reservations.stopped) return Effect.map(reservations.stopped, Either.left)
            const error = Cause.squash(cause)
            return Effect.zipRight(
              reservations.failed(isProviderError(error) ? error : undefined),
              Effect.failCause(cause)
            )
          }
        }),
        Effect.ensuring(reservations.close)
      )
    })
  ).pipe(
    // An attempt that the budget kept waiting waits out here, where it holds nothing, and the provider is asked again.
    Effect.flatMap(
      Either.match({ onRight: Effect.succeed, onLeft: (first) => within(budget, turn, { ...exchange, first }) })
    )
  )

/** Asks the model under a budget. Nothing that is staged is stored until that has agreed, so a refusal leaves no trace. */
export const askWithin = <A extends Billed, E, E2>(
  budget: BudgetService,
  turn: Turn,
  given: ModelRequest,
  emit: Emit<E>,
  ask: (request: ModelRequest, emit: Emit<E>) => Effect.Effect<A, E2, Provider>
): Effect.Effect<A, E2 | Refusal | WriteError, Provider> =>
  Effect.flatMap(
    Effect.zip(Provider, budget.limitsReplies?.(spenderOf(turn)) ?? Effect.succeed(true)),
    ([{ model }, isLimited]) => {
      const request = isLimited ? { ...given, maxOutputTokens: given.maxOutputTokens ?? budgetedOutputTokens } : given
      const asked = { request, options: [request.providerOptions?.[model.provider]], model }
      return within<A, E2 | WriteError, Provider>(budget, turn, {
        asked,
        first: mostOf(asked),
        before: Effect.suspend(() => turn.journal.record()),
        ask: (reservations) =>
          ask(request, (deltas) =>
            Effect.suspend(() => {
              const restart = deltas.findLast((delta) => delta._tag === "Restart")
              const shown = Effect.zipRight(reservations.count(deltas), emit(deltas))
              return restart ? Effect.zipRight(shown, reservations.retry(restart.delayMs)) : shown
            })
          )
      })
    }
  )

/** Runs a user's `Compactor`. Its requests through our providers are reserved for, and any others are charged after. */
export const compactWithin = <A extends Billed, E>(
  budget: BudgetService,
  turn: Turn,
  compact: Effect.Effect<A, E>
): Effect.Effect<A, E | Refusal> => {
  const request = { session: turn.journal.state.session, step: 0, instructions: "", messages: [], tools: [] }
  const asked = { request, options: [], model: {} }
  return within(budget, turn, { asked, first: undefined, before: Effect.void, ask: () => compact })
}
