import { Effect, Schema, Stream } from "effect"
import { Agent, type Errors, type Json, Router, Run } from "surefoot"
import * as Model from "surefoot/providers/Model"
import { z } from "zod"
import { type Four, same } from "./same.js"

declare const partialOf: <O, I, E, R>(stream: Stream.Stream<Run.OutputUpdate<O, I>, E, R>) => [Run.PartialOutput<I>]
declare const outputOf: <O, I, E, R>(stream: Stream.Stream<Run.OutputUpdate<O, I>, E, R>) => [O]

const Line = Schema.Struct({ kind: Schema.Literal("item", "tax"), cents: Schema.NumberFromString })
const Invoice = Schema.Struct({ due: Schema.Date, lines: Schema.Array(Line) })
const typed = Agent.make({ name: "a", output: Invoice })
const updates = Run.streamOutput(typed, "go")

// A partial value is JSON that has not been decoded, and the output has been.
same<
  [
    {
      readonly due?: string
      readonly lines?: ReadonlyArray<{ readonly kind?: "item" | "tax"; readonly cents?: string }>
    }
  ]
>()(partialOf(updates))
same<[typeof Invoice.Type]>()(outputOf(updates))
same<Effect.Effect<void, Errors.RunError | Errors.OutputMismatch, Four>>()(Stream.runDrain(updates))
same<Effect.Effect<void, Errors.RunError | Errors.OutputMismatch | Errors.NoSuchSession, Four>>()(
  Stream.runDrain(Run.streamOutputResume(typed, "s"))
)

Stream.map(updates, (update) => {
  if (update._tag === "Output") return update.output.due.getTime()
  // @ts-expect-error It may not have come yet.
  return update.partial.lines.length
})

const zod = Agent.make({ name: "a", output: z.object({ n: z.string().transform(Number) }) })
same<[{ readonly n?: string }]>()(partialOf(Run.streamOutput(zod, "go")))
same<[string]>()(partialOf(Run.streamOutput(Agent.make({ name: "a" }), "go")))

// A pattern does not hold for the beginning of a text.
const Id = z.object({ id: z.templateLiteral([z.string(), "-id"]) })
same<[{ readonly id?: string }]>()(partialOf(Run.streamOutput(Agent.make({ name: "a", output: Id }), "go")))

// An agent whose type was written without its JSON's is the same agent, and its partial values are any JSON.
const annotated: Agent.Agent<typeof Invoice.Type, Errors.OutputMismatch> = typed
same<typeof annotated>()(typed)
same<[Json]>()(partialOf(Run.streamOutput(annotated, "go")))

// What is not JSON itself has the type that it is sent as.
declare const unencoded: [Run.PartialOutput<{ at: Date; count: bigint; names: ReadonlySet<string> }>]
same<[{ readonly at?: string; readonly count?: string; readonly names?: Json }]>()(unencoded)

// A route's name has the type that `route` gives.
Router.layer({
  route: ({ step }) => Effect.succeed(step === 1 ? ("fast" as const) : undefined),
  provider: (name) => (same<"fast">()(name), Model.layer("ollama/qwen3"))
})
