import * as Legacy from "@effect/schema/Schema"
import { Effect, FastCheck as fc, Layer, Redacted, Schema } from "effect"
import { Agent, Answer, Hooks, Run, Sandbox, Tool } from "surefoot"
import * as JsonSchema from "surefoot/JsonSchema"
import * as Model from "surefoot/providers/Model"
import * as InMemory from "surefoot/stores/InMemory"
import * as Mcp from "surefoot/tools/Mcp"
import { expect, it } from "vitest"
import { z } from "zod"
import { serve } from "../server/serving.js"
import { mcpEndpoint, overStreams } from "../support/mcp.js"
import { scopedModelServer } from "../support/ModelServer.js"

// Nothing is altered or dropped in silence. A model makes generated calls, and each must either reach its tool with
// every key and digit that the model wrote, or be refused with the reason before anyone is asked.

const effectSchema = (S) =>
  S.rename(
    S.Struct({
      order_id: S.Number,
      lines: S.Array(S.Struct({ sku: S.Union(S.String, S.Number) })),
      meta: S.Record({ key: S.String, value: S.Unknown })
    }),
    { order_id: "orderId" }
  )

const line = z.object({ sku: z.union([z.string(), z.number()]) })
const zodSchema = z.object({ order_id: z.number(), lines: z.array(line), meta: z.record(z.string(), z.unknown()) })
const jsonSchema = (additionalProperties) => ({
  type: "object",
  properties: {
    order_id: { type: "number" },
    lines: { type: "array", items: { type: "object", properties: { sku: {} }, additionalProperties } },
    meta: { type: "object" }
  },
  additionalProperties
})

/** `passesOn` says whether the tool gets a key that the schema does not declare. */
const libraries = {
  effect: { input: effectSchema(Schema) },
  legacy: { input: effectSchema(Legacy) },
  zod: { input: zodSchema },
  zodRenamed: { input: zodSchema.transform(({ order_id, ...rest }) => ({ ...rest, orderId: order_id })) },
  zodLoose: { input: zodSchema.extend({ lines: z.array(line.loose()) }).loose(), passesOn: true },
  closedJson: { input: JsonSchema.make(jsonSchema(false)) },
  openJson: { input: JsonSchema.make(jsonSchema(undefined)), passesOn: true },
  mcp: { input: zodSchema }
}

const models = ["compatible/test", "openai/gpt-5", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"]

const number = fc.oneof(
  { weight: 8, arbitrary: fc.maxSafeInteger().map(String) },
  fc.constantFrom("9007199254740991", "0.3333333333333331", "-1.5e-7"),
  fc.constantFrom("9007199254740993", "-1234567890123456789", "10000000000000001", "1234567890123456789.0"),
  fc.bigInt({ min: 2n ** 53n, max: 2n ** 90n }).map(String)
)
const value = fc.oneof(number, fc.constantFrom('"1234567890123456789"', '"a \\" 1234567890123456789 \\\\"'))
const stray = fc.constantFrom("", "", "", "", "cwd", "toString")

const call = fc.record({ id: number, sku: value, meta: value, outer: stray, inner: stray })

const cases = fc.record({
  library: fc.constantFrom(...Object.keys(libraries)),
  model: fc.constantFrom(...models),
  host: fc.constantFrom("library", "http", "mcp"),
  inChild: fc.boolean(),
  approval: fc.boolean(),
  calls: fc.array(call, { minLength: 1, maxLength: 4 })
})

const textOf = ({ id, sku, meta, outer, inner }, index) => {
  const extra = (key) => key && `,"${key}":"x"`
  return `{"order_id":${id},"lines":[{"sku":${sku}${extra(inner)}}],"meta":{"index":${index},"a":[${meta}]}${extra(outer)}}`
}

const isHuge = (literal) => Math.abs(Number(literal)) > Number.MAX_SAFE_INTEGER
const wholeOf = (literal) => BigInt(literal.replace(/\.0$/, ""))

/** The integer that JavaScript prints for a number, even where it would use an exponent. */
const printed = (number) => BigInt(number.toLocaleString("en", { useGrouping: false }))

/** Runs the turn to its end, allows every request, and gives the inputs that a person was shown. */
const hosts = {
  *library(agent) {
    return yield* converse(Run, agent)
  },
  *http(agent) {
    return yield* converse((yield* serve([agent])).client, agent.name)
  },
  *mcp(agent) {
    const shown = []
    const client = yield* overStreams("legacy")({ agents: [agent] }, ({ message }) => {
      shown.push(JSON.parse(/\{.*\}/s.exec(message)[0]))
      return { action: "accept", content: {} }
    })
    const result = yield* Effect.promise(() => client.callTool({ name: agent.name, arguments: { prompt: "Go" } }))
    expect(result.content[0].text).toBe("Done.")
    return shown
  }
}

const converse = (runner, agent) =>
  Effect.gen(function* () {
    const shown = []
    let outcome = yield* Effect.either(runner.prompt(agent, "Go", { session: "s" }))
    while (outcome.left?._tag === "Suspended") {
      const { requests } = outcome.left
      shown.push(...requests.map(({ input }) => input))
      const answers = Object.fromEntries(requests.map(({ request }) => [request, Answer.allow()]))
      outcome = yield* Effect.either(runner.resume(agent, "s", { answers }))
    }
    expect((yield* outcome).output).toBe("Done.")
    return shown
  })

const check = ({ library, model, host, inChild, approval, calls }) =>
  Effect.gen(function* () {
    const { input, passesOn } = libraries[library]
    const ran = []
    const run = (input) => Effect.sync(() => (ran.push(input), "Paid."))
    let tool = Tool.make({ name: "pay", description: "Pays", input, approval: approval && library !== "mcp", run })
    if (library === "mcp") {
      const url = yield* mcpEndpoint({ tools: [tool] })
      tool = (yield* (yield* Mcp.connect({ name: "bank", url, approval })).tools)[0]
    }
    const clerk = Agent.make({ name: "clerk", tools: [tool] })
    const agent = inChild ? Agent.make({ name: "boss", tools: [Agent.asTool(clerk, { description: "Pays" })] }) : clerk

    let results
    const server = yield* scopedModelServer(({ tools: [{ name, input }], messages }) => {
      const ended = messages.filter(({ role }) => role === "tool").map(({ text }) => text)
      if (name === tool.name) results = ended
      if (ended.length > 0) return "Done."
      if (name !== tool.name) return { calls: [{ name, input: { [input.required[0]]: "Go" } }] }
      return { calls: calls.map((call, index) => ({ name, arguments: textOf(call, index) })) }
    })
    const provider = Model.layer(model, { baseUrl: server.url, apiKey: Redacted.make("key") })
    const shown = yield* Effect.provide(
      Effect.gen(() => hosts[host](agent)),
      provider
    )

    for (const [index, call] of calls.entries()) {
      const written = JSON.parse(textOf(call, index))
      const own = (inputs) => inputs.filter(({ meta }) => meta.index === index)
      const strays = passesOn ? [] : [call.outer, call.inner].filter(Boolean)
      const huge = [call.id, call.sku, call.meta].filter(isHuge)
      if (results[index] === "Paid.") {
        const got = own(ran).map(({ orderId, ...rest }) => ({ order_id: orderId, ...rest }))
        expect(got).toEqual([written])
        expect(own(shown)).toEqual(approval ? [written] : [])
        for (const literal of huge) expect(printed(Number(literal))).toBe(wholeOf(literal))
      } else {
        expect([...own(ran), ...own(shown)]).toEqual([])
        if (huge.length > 0 && /round/.test(results[index])) continue
        expect(strays, results[index]).not.toEqual([])
        for (const key of strays) expect(results[index]).toContain(key)
      }
    }
  }).pipe(Effect.scoped, Effect.provide(Layer.mergeAll(InMemory.layer, Sandbox.none, Hooks.none)), Effect.runPromise)

it("a call reaches its tool with every key and digit, or is refused with the reason before anyone is asked", () =>
  fc.assert(fc.asyncProperty(cases, check), { seed: 2, numRuns: 100, endOnFailure: true, errorWithCause: true }))
