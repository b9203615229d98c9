import * as Effect from "effect/Effect"
import { type Amounts, type Account, nothing, plus } from "./Account.js"

export const inMemory = (): Account => {
  let spent = nothing
  let reserved = nothing
  const holds = new Map<string, Amounts>()
  const changed = Effect.unsafeMakeLatch()
  return {
    balance: Effect.sync(() => ({ spent, reserved })),
    hold: (id, amounts, fits) =>
      Effect.suspend(() => {
        changed.unsafeClose()
        return Effect.tap(fits({ spent, reserved }), (yes) => {
          if (!yes) return
          holds.set(id, amounts)
          reserved = plus(reserved, amounts)
        })
      }),
    close: (id, used) =>
      Effect.sync(() => {
        const { tokens, cost, toolCalls } = holds.get(id) ?? nothing
        holds.delete(id)
        // Sums of fractions drift, so an idle pool starts again from exactly nothing.
        reserved = holds.size === 0 ? nothing : plus(reserved, { tokens: -tokens, cost: -cost, toolCalls: -toolCalls })
        spent = plus(spent, used)
        changed.unsafeOpen()
      }),
    watch: Effect.succeed(changed.await)
  }
}
