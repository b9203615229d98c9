// The likeliest mistakes. After each directive come words that the compiler's message must hold, and it must be short.
import { Context, Effect, Schema } from "effect"
import { Agent, Hooks, Run, Tool } from "surefoot"
import { Scripted } from "surefoot/testing"

class Bank extends Context.Tag("Bank")<Bank, string>() {}
const about = { name: "t", description: "t", input: Schema.Struct({ order: Schema.String }) }
const turn = Run.prompt(Agent.make({ name: "a", tools: [Tool.make({ ...about, run: () => Bank })] }), "Go")

// @ts-expect-error Effect<Report<string>, RunError, Bank>
void Effect.runPromise(Effect.provide(turn, Scripted.make([]).layer))
// @ts-expect-error 'Promise<string>' is missing the following properties from type 'Effect
Tool.make({ ...about, run: async ({ order }) => order })
// @ts-expect-error 'string' is not assignable to type 'Effect
Tool.make({ ...about, run: ({ order }) => order })
// @ts-expect-error is not assignable to type 'never'
turn.pipe(Effect.catchTags({ Suspend: () => Effect.void }))
// @ts-expect-error 'string' is not assignable to type 'object'
Tool.make({ ...about, input: Schema.String, run: () => Effect.void })
// @ts-expect-error 'ordr' does not exist
Tool.make({ ...about, run: ({ ordr }) => Effect.succeed(ordr) })
// @ts-expect-error 'string' is not assignable to type 'number'
Tool.make({ ...about, output: Schema.Number, run: ({ order }) => Effect.succeed(order) })
// @ts-expect-error beforeTool cannot decide denied
Hooks.make({ name: "h", beforeTool: ({ name }) => Effect.succeed({ denied: name }) })
// @ts-expect-error deny has the wrong type
Hooks.make({ name: "h", beforeTool: ({ name }) => Effect.succeed({ deny: name === "pay" }) })
// @ts-expect-error beforeTool must give an object or nothing
Hooks.make({ name: "h", beforeTool: ({ name }) => Effect.succeed(name === "pay") })
// @ts-expect-error beforeTool must return an Effect
Hooks.make({ name: "h", beforeTool: async ({ name }) => ({ deny: name }) })
// @ts-expect-error beforeCall is not a stage
Hooks.make({ name: "h", beforeCall: () => Effect.void })
