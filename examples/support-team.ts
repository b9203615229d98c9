import { Console, Effect, Schema } from "effect"
import { Agent, Answer, Run, Tool } from "surefoot"
import * as Team from "surefoot/team/Team"
import { Scripted } from "surefoot/testing"

// Triage hands a customer to billing, whose refund waits for approval. The model is scripted, so it runs with no key.

const refund = Tool.make({
  name: "refund",
  description: "Refund an order",
  input: Schema.Struct({ orderId: Schema.String }),
  approval: true,
  run: ({ orderId }) => Effect.as(Console.log(`Refunding order ${orderId}`), "refunded")
})

const triage = Agent.make({
  name: "triage",
  instructions: "Find out what the customer needs, and pass them on.",
  tools: [Team.handoff("billing", "For refunds and invoices")]
})
const billing = Agent.make({ name: "billing", instructions: "Settle questions of money.", tools: [refund] })
const support = Team.make([triage, billing])

const model = Scripted.make([
  Scripted.call("transfer_to_billing", { reason: "Order 42 arrived broken." }),
  Scripted.call("refund", { orderId: "42" }),
  "Your refund is on its way."
])

const session = "ticket-7"

await Run.prompt(support, "Order 42 arrived broken", { session }).pipe(
  // In a service, this half would run when an operator presses a button, in any process.
  Effect.catchTag("Suspended", ({ requests }) =>
    Effect.gen(function* () {
      for (const { name, input } of requests) yield* Console.log(`Approving ${name} ${JSON.stringify(input)}`)
      const answers = Object.fromEntries(requests.map(({ request }) => [request, Answer.allow()]))
      return yield* Run.resume(support, session, { answers })
    })
  ),
  Effect.andThen(({ output }) => Console.log(output)),
  Effect.provide(model.layer),
  Effect.runPromise
)
