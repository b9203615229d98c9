import { Cause, Effect, Logger } from "effect"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { Errors, Session } from "surefoot"
import { describe, expect, it } from "vitest"
import { echo } from "../durable/support/scene.js"
import { resultsIn } from "../support/agents.js"
import { root } from "../support/bundle.js"
import { errorClasses } from "../support/errors.js"
import { cited } from "./cited.js"
import { others } from "./others.js"
import { page } from "./page.js"
import { session } from "./provoke.js"
import { runtimes } from "./runtimes.js"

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
  },
  *cites({ error = "", file, title }) {
    const source = cited(file, title)
    const [tag, reason] = error.split(" ")
    if (tag) expect(source).toMatch(new RegExp(`"(${error}|${reason ?? tag})"`))
  }
}

const keeps = (promise) =>
  it([promise.error, promise.note].filter(Boolean).join(": "), () => {
    const scene = { model: echo(), logs: [] }
    const logger = Logger.make(({ message, cause }) => scene.logs.push(`${message} ${Cause.pretty(cause)}`))
    return Effect.gen(() => checks[promise.kind](promise, scene)).pipe(
      Effect.scoped,
      Effect.provide([scene.model.layer, Logger.replace(Logger.defaultLogger, logger)]),
      Effect.runPromise
    )
  })

for (const [runtime, rows] of Object.entries(runtimes))
  for (const { theirs, promises } of rows) describe(`${runtime}'s ${theirs}`, () => promises.forEach(keeps))

describe("an error that only Surefoot has", () => others.forEach(keeps))

const known = errorClasses.flatMap(([tag, { definition }]) =>
  definition.reasons ? Object.keys(definition.reasons).map((reason) => `${tag} ${reason}`) : tag
)

it("every tag and reason is provoked, and none is provoked that the reference lacks", () => {
  const promises = [...Object.values(runtimes).flatMap((rows) => rows.flatMap(({ promises }) => promises)), ...others]
  const provoked = new Set(promises.flatMap(({ error }) => error ?? []))
  expect(Array.from(provoked).sort()).toEqual(known.toSorted())
})

it("docs/coming-from.md says what the table says", async () => {
  await expect(page()).toMatchFileSnapshot("../../docs/coming-from.md")
})

const survey = join(root, "../shared/failure-modes.md")

it.runIf(existsSync(survey))("the table has each row of the survey, with the errors that it asks for", () => {
  const missing = []
  for (const section of readFileSync(survey, "utf8").split(/^## /m).slice(1)) {
    const runtime = /\w+/.exec(section)![0]
    for (const line of section.match(/^\| .*/gm)!.slice(1)) {
      const [, name, , ours] = line.split("|").map((cell) => cell.trim())
      const found = runtimes[runtime].find(({ theirs }) => theirs === name)
      const asked = Array.from(ours.matchAll(/`(\w+)[^`]*`(?: \((.*?)\))?/g)).flatMap(([, tag, reasons = ""]) => [
        ...(Errors[tag] ? [tag] : []),
        ...reasons.split(", ").flatMap((reason) => known.filter((error) => error === `${tag} ${reason}`))
      ])
      const has = (wanted) => found.promises.some(({ error }) => `${error} `.startsWith(`${wanted} `))
      missing.push(...(found ? asked.filter((wanted) => !has(wanted)) : ["the row"]).map((what) => `${name}: ${what}`))
    }
  }
  expect(missing).toEqual([])
})
