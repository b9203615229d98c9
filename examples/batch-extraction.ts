import { Console, Effect, Layer, Schema } from "effect"
import { Agent, Hooks, Run, Sandbox } from "surefoot"
import * as RateLimit from "surefoot/providers/RateLimit"
import * as Sqlite from "surefoot/stores/Sqlite"
import * as Pool from "surefoot/team/Pool"
import { Scripted } from "surefoot/testing"

// Extracts a field from 1,000 documents under one budget and one rate limit. Kill it and start it again with the same
// database: each document's key gives the result that is stored, so no finished document is paid for twice.
// Usage: batch-extraction [DATABASE]

const documents = Array.from({ length: 1000 }, (_, n) => ({ id: `invoice-${n}`, text: `Amount due: ${n + 1} euros` }))

const extractor = Agent.make({
  name: "extractor",
  instructions: "Give the amount that the invoice asks for.",
  output: Schema.Struct({ euros: Schema.Positive }),
  maxOutputTokens: 50
})

// For a real model, use Model.layer("provider/id") from surefoot/providers/Model.
const model = Scripted.make(
  ({ messages }) => ({
    text: `{"euros": ${/\d+/.exec(JSON.stringify(messages))?.[0]}}`,
    usage: { inputTokens: 40, outputTokens: 10 }
  }),
  { price: { input: 1, output: 5 }, nativeOutput: "always" }
)
const limited = model.providerLayer.pipe(
  RateLimit.wrap({ requests: { limit: 2000, per: "1 minute" }, concurrency: 20 })
)

await Effect.gen(function* () {
  const pool = yield* Pool.stored({ name: "invoices", cost: 1, expiry: "5 seconds" })
  let done = 0
  const extract = ({ id, text }: (typeof documents)[number]) =>
    Effect.tap(Run.prompt(extractor, text, { key: id }), () =>
      ++done % 100 === 0 ? Console.log(`${done} done`) : Effect.void
    )

  const reports = yield* Effect.forEach(documents, extract, { concurrency: 50 }).pipe(Effect.provide(Pool.layer(pool)))
  const total = reports.reduce((sum, { output }) => sum + output.euros, 0)
  yield* Console.log(`${total} euros in all, with ${model.requests.length} requests from this process`)
}).pipe(
  Effect.catchTag("BudgetExhausted", ({ message }) => Console.error(message)),
  Effect.scoped,
  Effect.provide(
    Layer.mergeAll(limited, Sqlite.layer({ path: process.argv[2] ?? "batch.db" }), Sandbox.none, Hooks.none)
  ),
  Effect.runPromise
)
