import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { BudgetExhausted, type StoreUnavailable } from "../../domain/Errors.js"

/** An amount of each thing that a pool counts. `cost` is in US dollars. */
export interface Amounts {
  readonly tokens: number
  readonly cost: number
  readonly toolCalls: number
}

export const nothing: Amounts = { tokens: 0, cost: 0, toolCalls: 0 }

export const plus = (a: Amounts, b: Amounts): Amounts => ({
  tokens: a.tokens + b.tokens,
  cost: a.cost + b.cost,
  toolCalls: a.toolCalls + b.toolCalls
})

/** What a pool has spent, and what is reserved for requests in flight. */
export interface Balance {
  readonly spent: Amounts
  /** Held for requests that are in flight. */
  readonly reserved: Amounts
}

/** Where a pool keeps its balance. */
export interface Account {
  readonly balance: Effect.Effect<Balance, StoreUnavailable>
  /** Holds an amount under a new id if `fits` says so, with no other change to the balance in between. */
  readonly hold: (
    id: string,
    amounts: Amounts,
    fits: (balance: Balance) => Effect.Effect<boolean, BudgetExhausted>
  ) => Effect.Effect<boolean, BudgetExhausted | StoreUnavailable>
  /** Ends a hold, and counts what was used. */
  readonly close: (id: string, used: Amounts) => Effect.Effect<void, StoreUnavailable>
  /** Gives an effect that waits until the balance may have changed since this was called. */
  readonly watch: Effect.Effect<Effect.Effect<void>, never, Scope.Scope>
}

const reasons = { tokens: "tokens", cost: "cost", toolCalls: "tool-calls" } as const

export const kinds = ["tokens", "cost", "toolCalls"] as const

/** Whether an amount fits now. If it could not fit even when nothing else is in flight, it is refused. */
export const judge = (
  name: string,
  limits: Amounts,
  wanted: Amounts,
  { spent, reserved }: Balance
): boolean | BudgetExhausted => {
  const over = (held: Amounts) =>
    kinds.find((kind) => wanted[kind] > 0 && spent[kind] + held[kind] + wanted[kind] > limits[kind])
  const kind = over(nothing)
  if (kind === undefined) return over(reserved) === undefined
  const [limit, used, more] = [limits, spent, wanted].map((amounts) => Number(amounts[kind].toFixed(6)))
  return new BudgetExhausted({
    reason: reasons[kind],
    limit: limits[kind],
    spent: spent[kind],
    message: `The pool ${name} has spent ${used} of its ${limit} (${reasons[kind]}), and up to ${more} more is needed.`
  })
}
