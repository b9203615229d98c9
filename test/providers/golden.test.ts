import { expect, it } from "@effect/vitest"
import { Effect, Redacted, Schema } from "effect"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { Agent, Run, Surefoot, Tool } from "surefoot"
import * as Cache from "surefoot/providers/Cache"
import * as Model from "surefoot/providers/Model"
import * as Recording from "surefoot/providers/Recording"
import * as InMemory from "surefoot/stores/InMemory"
import { scopedModelServer } from "../support/ModelServer.js"

// The files of a released version never change. SUREFOOT_GOLDEN=1 writes those of the last version, if it has none yet.
// Both kinds find a reply by its request's digest, so these also fail when a run words the same request differently.
const versions = [1]
const golden = (name: string) => fileURLToPath(new URL(`golden/${name}`, import.meta.url))

const look = Tool.make({
  name: "look",
  description: "Looks an order up",
  input: Schema.Struct({ order: Schema.Positive.annotations({ description: "Its number" }) }),
  run: ({ order }) => Effect.succeed({ order, note: "café" })
})
const agent = Agent.make({
  name: "clerk",
  instructions: "Help.",
  tools: [look],
  output: Schema.Struct({ late: Schema.Boolean })
})

const turnWith = (provider) =>
  Run.prompt(agent, "Is order 42 late?").pipe(
    Effect.provide(provider),
    Effect.provide(Surefoot.layer({ model: "ollama/unused", store: InMemory.layer }))
  )

const newCache = Cache.make({ capacity: 10, ttl: "1 hour" })
const sourceAt = (baseUrl) => ({
  apiKey: Redacted.make("golden"),
  provider: (apiKey) => Model.layer("compatible/test", { baseUrl, apiKey, price: { input: 1, output: 2 } })
})

const isWanted = process.env.SUREFOOT_GOLDEN && !existsSync(golden(`recording-${versions.at(-1)}.jsonl`))

it.scoped.runIf(isWanted)("is written", () =>
  Effect.gen(function* () {
    const [version, usage] = [versions.at(-1), { input: 10, output: 5 }]
    const server = yield* scopedModelServer([
      { reasoning: "Look first.", text: ["One ", "moment."], calls: [{ name: "look", input: { order: 42 } }], usage },
      { calls: [{ name: "final_answer", input: { late: true } }], usage }
    ])
    const cache = yield* newCache
    yield* turnWith(cache.layer(sourceAt(server.url)).pipe(Recording.record(golden(`recording-${version}.jsonl`))))
    writeFileSync(golden(`cache-${version}.json`), yield* cache.snapshot)
  })
)

it.effect.each(versions)("a recording of version %i replays its turn", (version) =>
  Effect.gen(function* () {
    expect(yield* turnWith(Recording.replay(golden(`recording-${version}.jsonl`)))).toMatchObject({
      output: { late: true },
      steps: 2,
      usage: { inputTokens: 20, outputTokens: 10 }
    })
  })
)

it.scoped.each(versions)("a cache's snapshot of version %i answers its turn", (version) =>
  Effect.gen(function* () {
    const server = yield* scopedModelServer(() => ({ status: 400, body: { error: { message: "Not cached" } } }))
    const cache = yield* newCache
    yield* cache.restore(readFileSync(golden(`cache-${version}.json`), "utf8"))
    expect(yield* turnWith(cache.layer(sourceAt(server.url)))).toMatchObject({ output: { late: true }, steps: 2 })
  })
)
