import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Errors, Provider } from "surefoot"
import * as Fallback from "surefoot/providers/Fallback"
import { ask, providerOf, requestOf, says } from "./asking.js"

const down = new Errors.ProviderUnavailable({ reason: "overloaded" })
const failing = (error: Errors.ProviderError) =>
  providerOf((_, emit) => Effect.zipRight(emit([{ _tag: "TextDelta", text: "Hel" }]), Effect.fail(error)), {
    id: "first",
    price: { input: 100, output: 100 }
  })
const answering = (model = {}) =>
  providerOf(
    (_, emit) =>
      Effect.as(
        emit([{ _tag: "TextDelta", text: "Hello" }]),
        says("Hello", { usage: { inputTokens: 1e6, outputTokens: 1e6 } })
      ),
    { id: "second", ...model }
  )

describe("Fallback", () => {
  it.effect("it voids the failed deltas, and the reply has the name and cost of the model that answered", () =>
    Effect.gen(function* () {
      const layer = failing(down).pipe(Fallback.to(answering({ price: { input: 1, output: 2 } })))
      const reply = yield* Effect.provide(ask(), layer)
      expect(reply.deltas.map(({ _tag }) => _tag)).toEqual(["TextDelta", "Restart", "TextDelta"])
      expect(reply).toMatchObject({ text: "Hello", model: "second", cost: 3, deltas: { 1: { error: down } } })
    })
  )

  it.effect("an unpriced backup is not given the first model's price", () =>
    Effect.gen(function* () {
      expect((yield* Effect.provide(ask(), failing(down).pipe(Fallback.to(answering())))).cost).toBeNull()
    })
  )

  it.effect("a chain goes on until one answers, or fails with the last error", () =>
    Effect.gen(function* () {
      const quota = new Errors.QuotaExceeded()
      const two = failing(down).pipe(Fallback.to(failing(quota)))
      expect(yield* Effect.flip(Effect.provide(ask(), two))).toBe(quota)
      expect((yield* Effect.provide(ask(), two.pipe(Fallback.to(answering())))).model).toBe("second")
    })
  )

  it.effect.each([
    new Errors.ProviderUnauthorized({ reason: "credentials" }),
    new Errors.RequestRejected({ reason: "content-filter" }),
    new Errors.ContextOverflow(),
    new Errors.ProviderRateLimited({ reason: "vetoed" })
  ])("$_tag moves on only when asked for", (error) =>
    Effect.gen(function* () {
      const using = (options?: Fallback.Options) =>
        Effect.provide(ask(), failing(error).pipe(Fallback.to(answering(), options)))
      expect(yield* Effect.flip(using())).toBe(error)
      expect(yield* Effect.flip(using({ on: ["QuotaExceeded"] }))).toBe(error)
      expect((yield* using({ on: [error._tag] })).text).toBe("Hello")
      expect((yield* using({ on: (seen) => seen === error })).text).toBe("Hello")
    })
  )

  it.effect("the consumer's failure is not the provider's, even with a provider's tag", () =>
    Effect.gen(function* () {
      let emits = 0
      const provider = yield* Provider
      const error = yield* Effect.flip(provider.respond(requestOf("Hi"), () => (emits++, Effect.fail(down))))
      expect([error, emits]).toEqual([down, 1])
    }).pipe(Effect.provide(answering().pipe(Fallback.to(answering()))))
  )

  it.effect("a request is shaped to suit both models, and priced at the dearer", () =>
    Effect.gen(function* () {
      const a = answering({
        contextWindow: 100,
        nativeOutput: "always",
        price: { input: 1, output: 9 },
        sunset: "2020-01-01"
      })
      const b = answering({ contextWindow: 900, nativeOutput: "without-tools", price: { input: 2, output: 3 } })
      expect((yield* Effect.provide(Provider, a.pipe(Fallback.to(b)))).model).toMatchObject({
        contextWindow: 100,
        nativeOutput: "without-tools",
        price: { input: 2, output: 9 },
        sunset: undefined
      })
      const roomy = a.pipe(Fallback.to(b, { on: ["ContextOverflow"] }))
      expect((yield* Effect.provide(Provider, roomy)).model.contextWindow).toBe(900)
    })
  )
})
