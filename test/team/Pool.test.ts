import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Redacted, Schedule, Scope } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { Agent, Errors, Run, Session } from "surefoot"
import * as Location from "surefoot/stores/Location"
import * as Pool from "surefoot/team/Pool"
import { Scripted } from "surefoot/testing"
import { given, tool } from "../support/agents.js"
import { bundle } from "../support/bundle.js"
import { scopedDirectory, testDirectory } from "../support/directory.js"
import { modelServer } from "../support/ModelServer.js"
import { describePostgres } from "../support/postgres.js"

const agent = Agent.make({ name: "a", maxOutputTokens: 100 })
const reply = { text: "ok", usage: { inputTokens: 20, outputTokens: 30 } }
const price = { input: 1000, output: 1000 }
const under =
  (...pools) =>
  (effect) =>
    pools.reduce((inner, pool) => Effect.provide(inner, Pool.layer(pool)), effect)

const contract = (make, layer) => {
  const test = (title, script, body, info?) =>
    it.scopedLive(title, () => Effect.provide(given(script, body, info), layer))

  test(
    "concurrent runs spend up to the limit and never past it, and a refused one leaves no trace",
    () => Effect.as(Effect.sleep(1), reply),
    function* (model) {
      const pool = yield* make({ name: "p", tokens: 1000 })
      const runs = Array.from({ length: 40 }, (_, n) => Effect.either(Run.prompt(agent, "go", { session: `s${n}` })))
      const refused = (yield* under(pool)(Effect.all(runs, { concurrency: "unbounded" }))).flatMap(
        ({ left }) => left ?? []
      )
      // Each reserves about 140 and uses 50, so the last that fits starts at 850.
      expect(model.requests).toHaveLength(18)
      expect(yield* pool.balance).toMatchObject({ spent: { tokens: 900 }, reserved: { tokens: 0 } })
      expect(refused[0]).toMatchObject({ _tag: "BudgetExhausted", reason: "tokens", limit: 1000 })
      expect((yield* Session.list()).items).toHaveLength(18)
    }
  )

  test(
    "money is counted, and a refused prompt leaves its session as it was",
    () => reply,
    function* () {
      const pool = yield* make({ name: "p", cost: 0.18 })
      const prompt = under(pool)(Run.prompt(agent, "go", { session: "s" }))
      yield* prompt
      const before = yield* Session.get("s")
      expect(yield* Effect.flip(prompt)).toMatchObject({ reason: "cost", limit: 0.18, spent: 0.05 })
      expect(yield* Session.get("s")).toEqual(before)
    },
    { price }
  )

  test(
    "a call past the limit does not run, and the turn goes on under a larger pool",
    ({ step }) => (step < 4 ? Scripted.call("t") : "done"),
    function* () {
      let ran = 0
      const worker = Agent.make({ name: "a", tools: [tool("t", () => Effect.sync(() => ++ran))] })
      const error = yield* Effect.flip(
        under(yield* make({ name: "p", toolCalls: 2 }))(Run.prompt(worker, "go", { session: "s" }))
      )
      expect([error.reason, ran]).toEqual(["tool-calls", 2])
      yield* under(yield* make({ name: "more", toolCalls: 1 }))(Run.resume(worker, "s"))
      expect(ran).toBe(3)
    }
  )

  test(
    "a failure, a defect and an interruption each give their reservation back",
    [new Errors.QuotaExceeded(), () => Effect.die("bug"), () => Effect.interrupt, reply],
    function* () {
      const pool = yield* make({ name: "p", tokens: 150 })
      for (let count = 0; count < 4; count++)
        yield* Fiber.await(yield* Effect.fork(under(pool)(Run.prompt(agent, "go"))))
      expect(yield* pool.balance).toMatchObject({ spent: { tokens: 50 }, reserved: { tokens: 0 } })
    }
  )
}

describe("a pool in memory", () => {
  contract(Pool.make, Layer.empty)

  it.effect("nests: a job spends its tenant's tokens too, once", () =>
    given(
      () => reply,
      function* () {
        const tenant = yield* Pool.make({ name: "tenant", tokens: 220 })
        const jobs = yield* Effect.forEach(["one", "two"], (name) => Pool.make({ name, tokens: 10_000 }))
        for (const job of jobs) yield* under(job, tenant, tenant)(Run.prompt(agent, "go"))
        const error = yield* Effect.flip(under(jobs[0], tenant)(Run.prompt(agent, "go")))
        expect(error).toMatchObject({ limit: 220, spent: 100, message: expect.stringContaining("tenant") })
        expect(yield* jobs[0].balance).toMatchObject({ spent: { tokens: 50 }, reserved: { tokens: 0 } })
      }
    )
  )

  it.effect("refuses an unpriced model, or counts it as free", () =>
    given(
      () => reply,
      function* () {
        const run = (options) =>
          Effect.flatMap(Pool.make({ name: "p", ...options }), (pool) => under(pool)(Run.prompt(agent, "go")))
        expect(yield* Effect.flip(run({ cost: 1 }))).toMatchObject({ _tag: "BudgetExhausted", reason: "unpriced" })
        expect((yield* run({ cost: 1, unpriced: "free" })).text).toBe("ok")
        expect((yield* run({ tokens: 1000 })).text).toBe("ok")
      }
    )
  )

  it.effect("that limits only calls leaves replies unbounded, unless a pool around it limits tokens", () =>
    given(["ok", "ok"], function* (model) {
      const calls = yield* Pool.make({ name: "calls", toolCalls: 5 })
      const prompt = Run.prompt(Agent.make({ name: "a" }), "go")
      yield* under(calls)(prompt)
      yield* under(calls, yield* Pool.make({ name: "tokens", tokens: 10_000 }))(prompt)
      expect(model.requests.map(({ maxOutputTokens }) => maxOutputTokens)).toEqual([undefined, 4096])
    })
  )

  it.effect("of 50,000 tokens takes 10,000 words, but not as many bytes of digits", () =>
    given([reply], function* () {
      const run = (unit) =>
        Effect.flatMap(Pool.make({ name: "p", tokens: 50_000 }), (pool) =>
          under(pool)(Run.prompt(Agent.make({ name: "a" }), unit.repeat(2000)))
        )
      expect((yield* run("Several ordinary words, written plainly. ")).text).toBe("ok")
      expect((yield* Effect.flip(run("1234567890".repeat(4))))._tag).toBe("BudgetExhausted")
    })
  )

  it.effect("bounds a reply that has no bound, and charges it in full when the server reports no usage", () =>
    given(["ok"], function* (model) {
      const pool = yield* Pool.make({ name: "p", tokens: 10_000 })
      yield* under(pool)(Run.prompt(Agent.make({ name: "a" }), "go"))
      expect(model.requests[0].maxOutputTokens).toBe(4096)
      expect((yield* pool.balance).spent.tokens).toBeGreaterThan(4096)
    })
  )

  it.effect.each([{ tokens: 0 }, { cost: NaN }, { toolCalls: Infinity }, { name: "" }, { name: '\u001f"acme"month' }])(
    "refuses the setting %o",
    (options) =>
      Effect.map(Effect.flip(Pool.make({ name: "p", ...options })), (error) =>
        expect(error).toMatchObject({ _tag: "InvalidConfig", field: Object.keys(options)[0] })
      )
  )
})

const storedContract = (location) => {
  contract(Pool.stored, Layer.unwrapScoped(Effect.map(location, (found) => Location.layer(found))))

  it.scopedLive("no tenant spends another's, whatever its owners and pools are called", () =>
    Effect.gen(function* () {
      const budgets = Layer.provide(
        Pool.byOwner((owner) => Effect.succeed({ name: owner, tokens: 200 })),
        Pool.byTenant({ name: "month", tokens: 260 })
      )
      const test = function* () {
        const run = (tenant, owner) =>
          Effect.match(Run.prompt(agent, "go", { tenant, owner }), {
            onSuccess: ({ text }) => text,
            onFailure: ({ limit }) => limit
          })
        for (const tenant of ["acme", "acme/ann", undefined]) {
          const outcomes = yield* Effect.forEach(["ann", "ann", "ann", "bob", "bob"], (owner) => run(tenant, owner))
          expect(outcomes).toEqual(["ok", "ok", 200, "ok", 260])
          expect((yield* (yield* Pool.stored({ name: "month", tenant })).balance).spent.tokens).toBe(150)
        }
      }
      const store = Location.layer(yield* location)
      yield* given(() => reply, test).pipe(Effect.provide(budgets), Effect.scoped, Effect.provide(store))
    })
  )

  it.scopedLive("a reservation lasts while its process lives, and then expires by policy", () =>
    Effect.gen(function* () {
      const store = Location.layer(yield* location)
      const options = { name: "p", tokens: 100, expiry: 600 }
      // The scope that would give the reservation back is never closed, as if its process had died.
      const holder = Effect.gen(function* () {
        const pool = yield* Pool.stored(options)
        yield* Effect.provideService(
          pool.reserve({ tokens: 70, cost: 0, toolCalls: 0 }),
          Scope.Scope,
          yield* Scope.make()
        )
        yield* Effect.sleep(900)
        const live = Effect.filterOrFail(pool.balance, ({ reserved }) => reserved.tokens === 70)
        yield* Effect.retry(live, { schedule: Schedule.spaced(50), times: 100 })
      })
      yield* Effect.provide(Effect.scoped(holder), store)
      yield* Effect.gen(function* () {
        const wanted = { tokens: 50, cost: 0, toolCalls: 0 }
        expect(yield* Effect.flip((yield* Pool.stored(options)).reserve(wanted))).toMatchObject({ spent: 70 })
        const lenient = yield* Pool.stored({ ...options, expired: "free" })
        yield* lenient.reserve(wanted)
        expect(yield* lenient.balance).toMatchObject({ spent: { tokens: 0 } })
      }).pipe(Effect.scoped, Effect.provide(store))
    })
  )
}

describe("a pool in SQLite", () => storedContract(Effect.map(scopedDirectory, (directory) => join(directory, "s.db"))))
describePostgres("a pool in PostgreSQL", ({ freshUrl }) => storedContract(Effect.map(freshUrl, Redacted.value)))

it("500 runs in two processes never spend past a stored pool's limit, though one is killed", async () => {
  const store = join(testDirectory(), "s.db")
  const workers = {}
  const billed = { a: 0, b: 0 }
  const server = await modelServer(({ body }) => {
    // The first to get 40 replies dies with that one, and others, in flight.
    if (++billed[body.model] === 40 && !Object.values(workers).some((worker) => worker.killed))
      workers[body.model].kill("SIGKILL")
    return { text: "ok", usage: { input: 20, output: 80 } }
  })
  const program = bundle(new URL("fixtures/spender.ts", import.meta.url))
  const outputs = ["a", "b"].map(async (name) => {
    const worker = (workers[name] = spawn(process.execPath, [program, store, server.url, name], {
      stdio: ["ignore", "pipe", "inherit"]
    }))
    const [chunks] = await Promise.all([worker.stdout.toArray(), once(worker, "exit")])
    return Buffer.concat(chunks).toString()
  })
  const [survivor, ...killed] = (await Promise.all(outputs)).sort().reverse()
  expect(killed).toEqual([""])
  expect(100 * (billed.a + billed.b)).toBeLessThanOrEqual(20_000)
  const { refused, completed, stored } = JSON.parse(survivor)
  expect(refused).toBeGreaterThan(0)
  expect([completed + refused, stored]).toEqual([250, completed])
})
