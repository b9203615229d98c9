import { Context, Data, Effect, Schema } from "effect"
import { type Errors, Tool } from "surefoot"
import * as RunCode from "surefoot/tools/RunCode"
import { same } from "./same.js"

class Fraud extends Data.TaggedError("Fraud") {}
class Payments extends Context.Tag("Payments")<Payments, { readonly pay: Effect.Effect<string, Fraud> }>() {}

const input = Schema.Struct({})
const pay = Tool.make({ name: "pay", description: "", input, run: () => Effect.flatMap(Payments, ({ pay }) => pay) })
const ping = Tool.make({ name: "ping", description: "", input, run: () => Effect.succeed("pong") })

type Made<E, R> = Effect.Effect<Tool.Tool<E | Errors.RunError, R>, Errors.InvalidConfig>

same<Made<Fraud, Payments>>()(RunCode.make({ tools: [pay, ping] }))
same<Made<never, never>>()(RunCode.make())
