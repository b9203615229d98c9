import { Context, Data, Effect, Schema } from "effect"
import { Agent, type Errors, type Report, Run, Tool } from "surefoot"
import * as Team from "surefoot/team/Team"
import { type Four, same } from "./same.js"

class Declined extends Data.TaggedError("Declined") {}
class Bank extends Context.Tag("Bank")<Bank, { readonly pay: Effect.Effect<void, Declined> }>() {}

const pay = Tool.make({
  name: "pay",
  description: "",
  input: Schema.Struct({}),
  run: () => Effect.flatMap(Bank, (bank) => bank.pay)
})
const grandchild = Agent.make({ name: "grandchild", tools: [pay] })
const child = Agent.make({ name: "child", tools: [Agent.asTool(grandchild, { description: "" })] })
const root = Agent.make({ name: "root", tools: [Agent.asTool(child, { description: "" })] })

// A grandchild's error and service reach the root.
same<Effect.Effect<Report<string>, Errors.RunError | Declined, Four | Bank>>()(Run.prompt(root, "go"))

// A team's type is the union of its members'.
const counter = Agent.make({ name: "counter", tools: [Team.handoff("root", "")], output: Schema.Number })
same<Effect.Effect<Report<string | number>, Errors.RunError | Errors.OutputMismatch | Declined, Four | Bank>>()(
  Run.prompt(Team.make([counter, root]), "go")
)
