// What only Effect 4's own idioms can get wrong.
import { Cause, Effect, Exit, Fiber, Schema, Stream } from "effect"
import { TestClock } from "effect/testing"
import { Agent, Run, Tool } from "surefoot"
import { Scripted } from "surefoot/testing"
import { expect, it } from "vitest"

const agentWith = (options) =>
  Agent.make({ name: "a", tools: [Tool.make({ name: "t", description: "t", input: Schema.Struct({}), ...options })] })

const scripted = () => Effect.provide(Scripted.make([Scripted.call("t"), "Done."]).layer)

it("a stream does not succeed when a tool fails with Done, which to a stream means the end", async () => {
  const exit = await Stream.runDrain(Run.stream(agentWith({ run: () => Cause.done() }), "Go")).pipe(
    scripted(),
    Effect.runPromiseExit
  )
  expect(Exit.isFailure(exit) && Cause.pretty(exit.cause)).toContain("failed with Cause.Done")
})

it("a field's description reaches the model, wherever it was put", async () => {
  const input = Schema.Struct({
    before: Schema.BigInt.annotate({ description: "In cents" }).check(Schema.isGreaterThanBigInt(0n)),
    key: Schema.BigDecimal.annotateKey({ description: "In euros" }),
    transformed: Schema.FiniteFromString.annotateKey({ description: "In grams" }),
    optional: Schema.optional(Schema.Date.annotate({ description: "In UTC" }))
  })
  const { tools } = await Effect.runPromise(Agent.check(agentWith({ input, run: () => Effect.void })))
  const { properties } = tools[0].input
  expect(Object.values(properties).map(({ description }) => description)).toEqual([
    "In cents",
    "In euros",
    "In grams",
    "In UTC"
  ])
})

it("a tool's timeout passes on the test's clock", async () => {
  const report = await Effect.gen(function* () {
    const running = yield* Effect.forkChild(
      Run.prompt(agentWith({ timeout: "1 minute", sideEffect: "none", run: () => Effect.never }), "Go")
    )
    yield* TestClock.adjust("2 minutes")
    return yield* Fiber.join(running)
  }).pipe(scripted(), Effect.provide(TestClock.layer()), Effect.runPromise)
  expect(report.text).toBe("Done.")
})
