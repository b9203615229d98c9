import { Context, Data, Effect, Schema, type Stream } from "effect"
import { Agent, type Errors, type Report, Run, type RunEvent, Tool } from "surefoot"
import * as Team from "surefoot/team/Team"
import { type Four, same } from "./same.js"

class Customer extends Context.Tag("Customer")<Customer, { id: string; locale: string }>() {}
class Limits extends Context.Tag("Limits")<Limits, { readonly of: (id: string) => Effect.Effect<number, Down> }>() {}
class Down extends Data.TaggedError("Down") {}

const refund = Tool.make({
  name: "refund",
  description: "",
  input: Schema.Struct({ amount: Schema.Number }),
  approval: ({ amount }) =>
    Effect.flatMap(Effect.zip(Customer, Limits), ([{ id }, limits]) =>
      Effect.map(limits.of(id), (limit) => amount > limit)
    ),
  run: () => Effect.map(Customer, ({ id }) => id)
})
same<Tool.Tool<Down, Customer | Limits>>()(refund)

const context = Agent.context(Customer, Schema.Struct({ id: Schema.String, locale: Schema.String }))
const support = Agent.make({
  name: "support",
  context,
  instructions: Effect.map(Customer, ({ locale }) => `Answer in ${locale}.`),
  tools: [refund]
})
const given = { context: { id: "c7", locale: "fr" } }

type Failure = Errors.RunError | Down

// With its value, and on a resume, the context is not in R.
same<Effect.Effect<Report, Failure, Four | Limits>>()(Run.prompt(support, "Hi", given))
same<Stream.Stream<RunEvent, Failure, Four | Limits>>()(Run.stream(support, "Hi", given))
same<Effect.Effect<Report, Failure | Errors.NoSuchSession, Four | Limits>>()(Run.resume(support, "s"))
same<Effect.Effect<never, Errors.InvalidAgent | Errors.InvalidConfig, Four | Limits>>()(Run.wake([support]))
same<string | undefined>()(support.instructions)

declare const runnable: (effect: Effect.Effect<unknown, unknown, Four | Limits>) => void
// @ts-expect-error The context is missing.
runnable(Run.prompt(support, "Hi"))
runnable(Effect.provideService(Run.prompt(support, "Hi"), Customer, given.context))
// @ts-expect-error It lacks a field.
void Run.prompt(support, "Hi", { context: { id: "c7" } })
// @ts-expect-error This agent has none.
void Run.prompt(Agent.make({ name: "plain" }), "Hi", given)
// @ts-expect-error The schema does not give the service's type.
Agent.context(Customer, Schema.Struct({ id: Schema.String }))

// A parent's context serves its subagents, and a member's its team.
const parent = Agent.make({ name: "parent", context, tools: [Agent.asTool(support, { description: "" })] })
same<Effect.Effect<Report, Failure, Four | Limits>>()(Run.prompt(parent, "Hi", given))
const team = Team.make([support, Agent.make({ name: "other", tools: [refund] })])
same<Effect.Effect<Report, Failure, Four | Limits>>()(Run.prompt(team, "Hi", given))

// Code that is generic in an agent keeps its plain types.
export const resumeAny = <E, R>(agent: Agent.Agent<string, E, R>): Effect.Effect<Report, unknown, Four | R> =>
  Run.resume(agent, "s")
export const withTool = <E, R>(tool: Tool.Tool<E, R>): Agent.Agent<string, unknown, R> =>
  Agent.make({ name: "a", tools: [tool] })
