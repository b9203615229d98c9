import { Cause, Effect, Logger } from "effect"
import { Errors, Session } from "surefoot"
import { expect, it } from "vitest"
import { echo } from "../durable/support/scene.js"
import { resultsIn } from "../support/agents.js"
import { others } from "./others.js"
import { session } from "./provoke.js"
import { runtimes } from "./runtimes.js"

/** Every promise, with the row that it comes from. */
export const promises = [
  ...Object.entries(runtimes).flatMap(([runtime, rows]) =>
    rows.flatMap(({ theirs, promises }) => promises.map((promise) => ({ ...promise, row: `${runtime}'s ${theirs}` })))
  ),
  ...others.map((promise) => ({ ...promise, row: "only in Surefoot" }))
]

const effectOf = (proof, ...given) =>
  Effect.suspend(() => {
    const result = proof(...given)
    return Effect.isEffect(result) ? result : Effect.gen(() => result)
  })

const checks = {
  *fails({ error: promised, provoke, also }, scene) {
    const [tag, reason] = promised.split(" ")
    const error = yield* Effect.merge(effectOf(provoke, scene))
    expect(error).toBeInstanceOf(Errors[tag])
    expect(error.reason, error.message).toBe(reason)
    expect(Errors.decode(Errors.encode(error))).toMatchObject({ _tag: tag, retryable: error.retryable })
    if (also) yield* effectOf(also, error, scene)
  },
  *tells({ provoke, words }, scene) {
    yield* effectOf(provoke, scene)
    const stored = yield* Session.get(session)
    expect([stored.status, resultsIn(stored)]).toEqual([
      "completed",
      [{ isError: true, text: expect.stringMatching(words) }]
    ])
  },
  *shows({ prove }, scene) {
    expect.hasAssertions()
    yield* effectOf(prove, scene)
  }
}

/** Makes a test of a promise. Its proof is given `extra` too. */
export const prove = (promise, extra = {}) =>
  it([promise.row, promise.error, promise.note].filter(Boolean).join(": "), () => {
    const scene = { model: echo(), logs: [], ...extra }
    const logger = Logger.make(({ message, cause }) => scene.logs.push(`${message} ${Cause.pretty(cause)}`))
    return Effect.gen(() => checks[promise.kind](promise, scene)).pipe(
      Effect.scoped,
      Effect.provide([scene.model.layer, Logger.replace(Logger.defaultLogger, logger)]),
      Effect.runPromise
    )
  })
