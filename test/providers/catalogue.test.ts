import { Effect, Redacted, TestClock, TestContext } from "effect"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { Agent, type Delta, Provider, Run } from "surefoot"
import * as Model from "surefoot/providers/Model"
import type { HttpRequest } from "surefoot/providers/Transport"
import { expect, it } from "vitest"
import { filesIn, pages } from "../docs/blocks.js"
import { root } from "../support/bundle.js"
import { modelServer, sse } from "../support/ModelServer.js"
import { intercepted, modelAt, respond, run, wires } from "./ask.js"
import { inTurn } from "./contract.js"

const apiKey = Redacted.make("key")
const infoOf = (model: string, options: Model.Options = {}) =>
  run(
    Effect.map(Provider, (provider) => ({ ...provider.model })),
    intercepted(Model.layer(model, { apiKey, ...options }))
  )

it("a model's window and price come from the catalogue, unless the options give them", async () => {
  const listed = { contextWindow: 200_000, price: { input: 1, output: 5, cached: 0.1, cacheWrite: 1.25 } }
  expect(await infoOf("anthropic/claude-haiku-4-5")).toMatchObject(listed)
  const own = { contextWindow: 9, price: { input: 2, output: 3 } }
  expect(await infoOf("anthropic/claude-haiku-4-5", own)).toMatchObject(own)
  expect((await infoOf("compatible/deepseek-chat", { baseUrl: "https://api.deepseek.com/v1" })).price).toBeDefined()
  expect(await infoOf("openai/unheard-of")).toMatchObject({ contextWindow: undefined, price: undefined })
})

it.each<[string, Model.Options, number, number | null]>([
  ["anthropic/claude-haiku-4-5", {}, 3000, (2000 * 1 + 1000 * 0.1 + 100 * 5) / 1e6],
  ["gemini/gemini-2.5-pro", {}, 3000, (2000 * 1.25 + 1000 * 0.125 + 100 * 10) / 1e6],
  ["gemini/gemini-2.5-pro", {}, 301_000, (300_000 * 2.5 + 1000 * 0.25 + 100 * 15) / 1e6],
  ["compatible/test", { price: { input: 2, output: 4 } }, 3000, (3000 * 2 + 100 * 4) / 1e6],
  ["compatible/test", {}, 3000, null]
])("a report of %s with %j and %i tokens in costs %s", async (model, options, input, cost) => {
  const server = await modelServer([{ text: "Hi", usage: { input, cached: 1000, output: 100 } }])
  const report = await inTurn(Run.prompt(Agent.make({ name: "a" }), "Hi"), modelAt(server, model, options))
  expect(report.cost).toEqual(cost && expect.closeTo(cost, 9))
})

it.each([
  ["5m", 1.25],
  ["1h", 2]
])("a million tokens written to a %s cache cost %d dollars", async (ttl, cost) => {
  const body = sse(
    { type: "message_start", message: { usage: { cache_creation_input_tokens: 1e6 } } },
    { type: "message_stop" }
  )
  const asked = respond({ providerOptions: { anthropic: { cache: { ttl } } } })
  expect((await run(asked, modelAt(await modelServer([{ body }]), wires.messages))).cost).toBe(cost)
})

const on = (day: string, model: string, options: Model.Options = {}, step = 1) =>
  Effect.gen(function* () {
    const deltas: Array<Delta> = []
    const sent: Array<HttpRequest> = []
    yield* TestClock.setTime(Date.parse(day))
    const error = yield* Effect.flip(
      Effect.provide(respond({ step }, deltas), intercepted(Model.layer(model, { apiKey, ...options }), sent))
    )
    return { error, deltas, asked: sent.map(({ body }) => JSON.parse(Buffer.from(body).toString()).model) }
  }).pipe(Effect.provide(TestContext.TestContext), Effect.runPromise)

it("a model is warned about before its sunset, once a turn, and fails after it with nothing sent", async () => {
  const model = "anthropic/claude-opus-4-5"
  const deltas = [{ _tag: "Notice", message: `${model} will be retired on 2027-01-22.` }]
  expect(await on("2026-06-01", model)).toMatchObject({ deltas: [], asked: ["claude-opus-4-5"] })
  expect(await on("2027-01-22T23:59Z", model)).toMatchObject({ deltas, asked: ["claude-opus-4-5"] })
  expect(await on("2027-01-22", model, {}, 2)).toMatchObject({ deltas: [] })
  const error = { _tag: "ModelUnavailable", reason: "sunset", since: "2027-01-22", retryable: false }
  expect(await on("2027-01-23", model)).toMatchObject({ error, asked: [] })
})

it("a vendor's date does not hold at a gateway, nor when a pin lifts it", async () => {
  for (const options of [{ baseUrl: "https://gateway.test/v1" }, { pins: { "openai/gpt-5": { sunset: null } } }]) {
    expect((await on("2030-01-01", "openai/gpt-5", options)).asked).toEqual(["gpt-5"])
  }
})

it("a pin chooses the exact model, and sets or inherits its sunset", async () => {
  const pins = { "openai/fast": { model: "openai/gpt-4o-2024-11-20" }, "openai/tuned": { sunset: "2026-03-01" } }
  expect((await on("2026-01-01", "openai/fast", { pins })).asked).toEqual(["gpt-4o-2024-11-20"])
  expect((await on("2030-01-01", "openai/fast", { pins })).error).toMatchObject({ since: "2027-01-14" })
  expect((await on("2030-01-01", "openai/tuned", { pins })).error).toMatchObject({ since: "2026-03-01" })
})

it("the manual, the examples and the source's comments name no model that has a sunset", async () => {
  const sources = readdirSync(join(root, "src"), { recursive: true, encoding: "utf8" }).map((file) => `src/${file}`)
  const files = [...pages, ...filesIn("examples", ".ts"), ...sources.filter((file) => file.endsWith(".ts"))]
  const text = files.map((file) => readFileSync(join(root, file), "utf8")).join("\n")
  const named = [...new Set(text.match(/(?<![\w@/.-])(anthropic|openai)\/\w[\w.-]*\w/g))]
  const sunsetOf = async (name: string) => (await infoOf(name)).sunset
  expect([named.length > 0, await sunsetOf("openai/o3")]).toEqual([true, "2026-12-11"])
  for (const name of named) expect(await sunsetOf(name), name).toBeUndefined()
})
