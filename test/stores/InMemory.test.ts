import { Effect, TestContext } from "effect"
import * as InMemory from "surefoot/stores/InMemory"
import { expect, it } from "vitest"
import { run, summary } from "./support/harness.js"

/** Appends 20 times, keeping the processor for a while before each, and gives how often the event loop turned. */
const turnsDuring = Effect.gen(function* () {
  const { append } = yield* (yield* InMemory.make).open("s")
  let turns = 0
  const count = () => (turns++, (next = setImmediate(count)))
  let next = setImmediate(count)
  for (let seq = 1; seq <= 20; seq++) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6)
    yield* append([{ seq }], { summary })
  }
  clearImmediate(next)
  return turns
}).pipe(Effect.scoped)

it("busy runs on the store in memory let timers and sockets have their turn", async () => {
  expect(await run(turnsDuring)).toBeGreaterThanOrEqual(9)
})

it("under a test's clock, and under runSync, it never waits for the event loop", async () => {
  expect(await run(Effect.provide(turnsDuring, TestContext.TestContext))).toBe(0)
  expect(Effect.runSync(turnsDuring)).toBe(0)
})
