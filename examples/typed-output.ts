import { Console, Effect, Schema } from "effect"
import { Agent, Errors, Run, Tool } from "surefoot"
import { Scripted } from "surefoot/testing"

// A tool and a typed answer. The model is scripted, so it runs with no key: for a real one, provide
// Surefoot.layer({ model: "provider/id" }) in place of model.layer.

const stock = new Map([["bolt", 12]])

const inStock = Tool.make({
  name: "in_stock",
  description: "How many of a part are in stock",
  input: Schema.Struct({ part: Schema.NonEmptyString }),
  sideEffect: "none",
  run: ({ part }) =>
    Effect.mapError(Effect.fromNullable(stock.get(part)), () => new Errors.ToolFailure({ message: `Unknown: ${part}` }))
})

const clerk = Agent.make({
  name: "clerk",
  instructions: "Say whether an order can be filled.",
  tools: [inStock],
  output: Schema.Struct({ canFill: Schema.Boolean, missing: Schema.NonNegativeInt })
})

const model = Scripted.make([
  Scripted.call("in_stock", { part: "bolt" }),
  '{"canFill": false, "missing": "eight"}',
  '{"canFill": false, "missing": 8}'
])

await Run.prompt(clerk, "Can we ship 20 bolts?").pipe(
  Effect.andThen(({ output, steps }) => Console.log(`${output.missing} missing, after ${steps} steps`)),
  Effect.catchTag("OutputMismatch", ({ issues }) => Console.error(issues)),
  Effect.provide(model.layer),
  Effect.runPromise
)
