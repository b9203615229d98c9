import { describe, expect, it } from "@effect/vitest"
import { Cause, Clock, Context, Effect, Exit, Fiber, Layer, Logger, TestClock } from "effect"
import { Errors } from "surefoot"
import * as RateLimit from "surefoot/providers/RateLimit"
import { ask, providerOf, says } from "./asking.js"

const instant = providerOf(() => Effect.succeed(says("ok")))
const slow = providerOf(() => Effect.as(Effect.sleep("1 second"), says("ok")))
const timed = (text?: string, rest = {}) => Effect.zipRight(ask(text, rest), Clock.currentTimeMillis)
const start = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.tap(Effect.fork(effect), TestClock.adjust(0))
const inAnHour = <A, E>(fibers: Array<Fiber.RuntimeFiber<A, E>>) =>
  Effect.zipRight(TestClock.adjust("1 hour"), Effect.forEach(fibers, Fiber.join))

describe("RateLimit", () => {
  it.effect("no span holds more requests than the limit, and they go in the order that they came", () =>
    Effect.gen(function* () {
      const first = yield* start(timed())
      yield* TestClock.adjust(400)
      const rest = yield* Effect.replicateEffect(start(timed()), 4)
      expect(yield* inAnHour([first, ...rest])).toEqual([0, 400, 1000, 1400, 2000])
    }).pipe(Effect.provide(instant.pipe(RateLimit.wrap({ requests: { limit: 2, per: "1 second" } }))))
  )

  it.effect("concurrency is bounded, a full queue refuses, and an interrupted wait gives up its place", () =>
    Effect.gen(function* () {
      const running = yield* start(timed())
      const leaver = yield* start(timed())
      const second = yield* start(timed())
      expect(yield* Effect.flip(ask())).toMatchObject({ _tag: "ProviderRateLimited", reason: "queue-full" })
      yield* Fiber.interrupt(leaver)
      const third = yield* start(timed())
      expect(yield* inAnHour([running, second, third])).toEqual([1000, 2000, 3000])
    }).pipe(Effect.provide(slow.pipe(RateLimit.wrap({ concurrency: 1, queue: 2 }))))
  )

  it.effect("without waiting, a taken slot is busy and a spent rate is exhausted, with the wait", () =>
    Effect.gen(function* () {
      yield* start(ask())
      expect(yield* Effect.flip(ask())).toMatchObject({ reason: "busy" })
      yield* TestClock.adjust("1 second")
      yield* start(ask())
      yield* TestClock.adjust("1 second")
      expect(yield* Effect.flip(ask())).toMatchObject({ reason: "exhausted", retryAfterMs: 58_000, retryable: true })
    }).pipe(
      Effect.provide(
        slow.pipe(RateLimit.wrap({ concurrency: 1, requests: { limit: 2, per: "1 minute" }, wait: false }))
      )
    )
  )

  it.effect("tokens are reserved by estimate and corrected by usage, both down and up", () =>
    Effect.gen(function* () {
      const used = [10, 10, 990, 10]
      const provider = providerOf(() =>
        Effect.as(Effect.sleep(100), says("ok", { usage: { outputTokens: used.shift() } }))
      )
      const times = yield* Effect.replicateEffect(start(timed("Hi", { maxOutputTokens: 600 })), 4).pipe(
        Effect.flatMap(inAnHour),
        Effect.provide(provider.pipe(RateLimit.wrap({ tokens: { limit: 1000, per: "1 minute" } })))
      )
      expect(times).toEqual([100, 200, 300, 60_300])
    })
  )

  it.effect("a request that could never fit is refused at once", () =>
    Effect.gen(function* () {
      expect(yield* Effect.flip(ask("word ".repeat(1000)))).toMatchObject({ reason: "exhausted", retryable: false })
      yield* ask()
    }).pipe(Effect.provide(instant.pipe(RateLimit.wrap({ tokens: { limit: 100, per: "1 minute" } }))))
  )

  it.effect("a retry counts as a request, and does not wait behind one that waits for its slot", () =>
    Effect.gen(function* () {
      let restarts = 1
      const error = new Errors.ProviderUnavailable({ reason: "reset" })
      const provider = providerOf((_, emit) =>
        Effect.sleep(1).pipe(
          Effect.andThen(() => (restarts-- > 0 ? emit([{ _tag: "Restart", error }]) : Effect.void)),
          Effect.as(says("ok"))
        )
      )
      const times = yield* Effect.replicateEffect(start(timed()), 2).pipe(
        Effect.flatMap(inAnHour),
        Effect.provide(provider.pipe(RateLimit.wrap({ concurrency: 1, requests: { limit: 1, per: "1 second" } })))
      )
      expect(times).toEqual([1000, 2001])
    })
  )

  it.effect("tenants' layers share one limiter, and each keeps its own provider and other services", () =>
    Effect.gen(function* () {
      class Tenant extends Context.Tag("Tenant")<Tenant, string>() {}
      const limiter = yield* RateLimit.make({ requests: { limit: 2, per: "1 minute" }, wait: false })
      const as = (name: string) =>
        Effect.provide(
          Effect.zipWith(ask(), Tenant, (reply, tenant) => `${reply.text} ${tenant}`),
          limiter.wrap(
            Layer.merge(
              providerOf(() => Effect.succeed(says(name))),
              Layer.succeed(Tenant, name)
            )
          )
        )
      expect([yield* as("a"), yield* as("b")]).toEqual(["a a", "b b"])
      expect(yield* Effect.flip(as("c"))).toMatchObject({ reason: "exhausted" })
    })
  )

  it.effect("a veto gives back the slot and the rate", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(ask("Hi", { session: "banned" }))
      expect(error).toMatchObject({ _tag: "ProviderRateLimited", reason: "vetoed", cause: "no" })
      expect((yield* ask()).text).toBe("ok")
    }).pipe(
      Effect.provide(
        instant.pipe(
          RateLimit.wrap({
            concurrency: 1,
            requests: { limit: 1, per: "1 hour" },
            wait: false,
            admit: ({ session }) => (session === "banned" ? Effect.fail("no") : Effect.void)
          })
        )
      )
    )
  )

  it.effect("an observer sees every event, and its failures are logged and change nothing", () =>
    Effect.gen(function* () {
      const events: Array<string> = []
      const logs: Array<unknown> = []
      const observer = ({ _tag, session }: RateLimit.Event) => {
        events.push(`${_tag} ${session}`)
        if (session === "b") throw new Error("broken")
        return Effect.fail("broken")
      }
      const replies = yield* Effect.forEach(["a", "b", "c"], (session) =>
        start(Effect.isSuccess(ask("Hi", { session })))
      ).pipe(
        Effect.flatMap(inAnHour),
        Effect.provide(slow.pipe(RateLimit.wrap({ concurrency: 1, queue: 1, observer }))),
        Effect.provide(Logger.add(Logger.make(({ message }) => logs.push(message))))
      )
      expect(replies).toEqual([true, true, false])
      expect(events).toEqual(["Admitted a", "Queued b", "Refused c", "Released a", "Admitted b", "Released b"])
      expect(logs).toHaveLength(events.length)
    })
  )

  it.effect("after a defect, a failure or an interruption in one run, the limiter serves the next", () =>
    Effect.gen(function* () {
      const outcomes = [
        Effect.die("bug"),
        Effect.fail(new Errors.QuotaExceeded()),
        Effect.never,
        Effect.succeed(says("ok"))
      ]
      const layer = providerOf(() => outcomes.shift()!).pipe(RateLimit.wrap({ concurrency: 1, wait: false }))
      yield* Effect.gen(function* () {
        expect(Cause.squash(yield* Effect.cause(ask()))).toBe("bug")
        expect((yield* Effect.flip(ask()))._tag).toBe("QuotaExceeded")
        expect(Exit.isInterrupted(yield* Fiber.interrupt(yield* start(ask())))).toBe(true)
        expect((yield* ask()).text).toBe("ok")
      }).pipe(Effect.provide(layer))
    })
  )

  it.effect.each([
    ["requests.limit", { requests: { limit: 0, per: 1 } }],
    ["requests.per", { requests: { limit: 1, per: 0 } }],
    ["tokens.limit", { tokens: { limit: NaN, per: 1 } }],
    ["tokens.per", { tokens: { limit: 1, per: Infinity } }],
    ["concurrency", { concurrency: Infinity }],
    ["queue", { queue: 0 }]
  ] as const)("a wrong %s is InvalidConfig when the layer is built", ([field, options]) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Effect.provide(Effect.void, instant.pipe(RateLimit.wrap(options))))
      expect(error).toMatchObject({ _tag: "InvalidConfig", field })
    })
  )
})
