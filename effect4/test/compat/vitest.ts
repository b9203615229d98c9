// @effect/vitest 4 needs a later vitest than the project's, and has no `scoped`.
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import * as vitest from "vitest"

export { describe, expect } from "vitest"

const optionsOf = (given = {}) => (typeof given === "number" ? { timeout: given } : given)

const testerOf = (around) => {
  const run = (body, context, ...args) =>
    Effect.runPromise(around(Effect.suspend(() => body(...args, context))), { signal: context.signal })
  const using = (it) => (name, body, options) => it(name, optionsOf(options), (context) => run(body, context))
  return Object.assign(using(vitest.it), {
    runIf: (condition) => using(vitest.it.runIf(condition)),
    each: (cases) => (name, body, options) =>
      vitest.it.for(cases)(name, optionsOf(options), (one, context) => run(body, context, one))
  })
}

const onTestClock = Effect.provide(TestClock.layer(), { local: true })

const testers = {
  effect: testerOf(onTestClock),
  live: testerOf((effect) => effect),
  scoped: testerOf((effect) => onTestClock(Effect.scoped(effect))),
  scopedLive: testerOf(Effect.scoped)
}

export const it = Object.assign(vitest.it, testers)
