import { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Context, Data, Effect, Schedule, Schema } from "effect"
import {
  Agent,
  type Errors,
  type Hooks,
  type Provider,
  type Report,
  Run,
  type Sandbox,
  type Store,
  Tool,
  Workflow
} from "surefoot"
import { errorOf, type Four, same, servicesOf } from "./same.js"

class BankDown extends Schema.TaggedError<BankDown>()("BankDown", {}) {}
class Declined extends Schema.TaggedError<Declined>()("Declined", {}) {}
class Fraud extends Data.TaggedError("Fraud") {}
class Bank extends Context.Tag("Bank")<
  Bank,
  { readonly pay: (key: string) => Effect.Effect<string, BankDown | Declined> }
>() {}
class Ledger extends Context.Tag("Ledger")<
  Ledger,
  { readonly undo: (receipt: string) => Effect.Effect<void, Fraud> }
>() {}
class Customer extends Context.Tag("Customer")<Customer, { readonly id: string }>() {}

type Three = Store | Sandbox | Hooks

const pay = (key: string) => Effect.flatMap(Bank, (bank) => bank.pay(key))

const payout = Workflow.make({
  name: "payout",
  input: Schema.Struct({ amount: Schema.Number }),
  output: Schema.String,
  run: (_, flow) =>
    flow.step(
      "pay",
      {
        success: Schema.String,
        error: Schema.Union(BankDown, Declined),
        retry: Schedule.recurs(3),
        compensate: (receipt) => Effect.flatMap(Ledger, (ledger) => ledger.undo(receipt))
      },
      pay
    )
})

// A step's errors and services reach the run, and so do its compensation's services. No model is needed.
const run = Workflow.run(payout, { amount: 1 })
same<Effect.Effect<Report<string>, Errors.RunError | BankDown | Declined, Three | Bank | Ledger>>()(run)
same<[Three | Bank | Ledger]>()(servicesOf(Run.resume(payout, "s")))
same<[Three | Bank | Ledger]>()(
  servicesOf(Run.wakeOnce([Run.scheduled(payout, { cron: "", input: () => ({ amount: 1 }) })]))
)
same<Effect.Effect<string, Errors.RunError, Three>>()(Run.enqueue(payout, { amount: 1 }))

// An exhaustive catchTags leaves nothing.
declare const ours: { readonly [Tag in Errors.RunError["_tag"]]: () => Effect.Effect<void> }
same<[never]>()(errorOf(Effect.catchTags(run, { ...ours, BankDown: () => Effect.void, Declined: () => Effect.void })))
same<[Declined]>()(errorOf(Effect.catchTags(run, { ...ours, BankDown: () => Effect.void })))

// @ts-expect-error The input has a type.
Workflow.run(payout, { amount: "1" })
// @ts-expect-error Also when it is enqueued.
Run.enqueue(payout, "text")

Workflow.make({
  name: "wrong",
  // @ts-expect-error A failure that its schema lacks could not be recorded.
  run: (_, flow) => flow.step("pay", { success: Schema.String, error: BankDown }, pay)
})

// A child's errors and services reach its parent, an agent brings the model, and a pause may be denied.
const clerk = Agent.make({
  name: "clerk",
  tools: [Tool.make({ name: "check", description: "", input: Schema.Struct({}), run: () => new Fraud() })]
})
const claim = Workflow.make({
  name: "claim",
  run: (_, flow) =>
    Effect.all([flow.delegate(clerk, "Check"), flow.approve("Sure?"), flow.delegate(payout, { amount: 1 })])
})
same<
  Effect.Effect<
    Report<void>,
    Errors.RunError | Errors.ToolFailure | Fraud | BankDown | Declined,
    Three | Provider | Bank | Ledger
  >
>()(Workflow.run(claim, undefined))

const desk = Agent.make({
  name: "desk",
  tools: [Workflow.asTool(payout, { description: "", approval: ({ amount }) => amount > 1 })]
})
same<Effect.Effect<Report<string>, Errors.RunError | BankDown | Declined, Four | Bank | Ledger>>()(
  Run.prompt(desk, "go")
)

// A context is given with the input, also to what is enqueued.
const greet = Workflow.make({
  name: "greet",
  context: Agent.context(Customer, Schema.Struct({ id: Schema.String })),
  run: () => Effect.map(Customer, ({ id }) => id)
})
same<[Three]>()(servicesOf(Workflow.run(greet, undefined, { context: { id: "c7" } })))
Run.enqueue(greet, undefined, { context: { id: "c7" } })
// @ts-expect-error No worker could give it.
Run.enqueue(greet, undefined)

// A transaction needs its client. A tool's SqlError ends its turn, and a step's is StoreUnavailable.
const insert = Effect.flatMap(SqlClient, (sql) => Effect.asVoid(sql`INSERT INTO transfers DEFAULT VALUES`))
same<Tool.Tool<SqlError, SqlClient>>()(
  Tool.transactional(SqlClient, { name: "book", description: "", input: Schema.Struct({}), run: () => insert })
)
const booking = Workflow.make({ name: "book", run: (_, flow) => flow.step("book", { transaction: SqlClient }, insert) })
same<Effect.Effect<Report<void>, Errors.RunError, Three | SqlClient>>()(Workflow.run(booking, undefined))
