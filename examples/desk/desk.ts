import { Context, type Duration, Effect, Layer, Redacted, Schema } from "effect"
import { randomUUID } from "node:crypto"
import { Agent, Tool } from "surefoot"
import * as Server from "surefoot/server"
import * as Pool from "surefoot/team/Pool"

/** Who is at the desk. The server derives it from the token, so no client can claim another company. */
export class Desk extends Context.Tag("Desk")<Desk, { readonly company: string; readonly clerk: string }>() {}

export class Bank extends Context.Tag("Bank")<Bank, { readonly pay: (line: string) => Effect.Effect<void> }>() {}

export const agentOf = (approvalTimeout: Duration.DurationInput) =>
  Agent.make({
    name: "desk",
    context: Agent.context(Desk, Schema.Struct({ company: Schema.String, clerk: Schema.String })),
    instructions: Effect.map(Desk, ({ company }) => `You refund the orders of ${company}.`),
    maxOutputTokens: 200,
    tools: [
      Tool.make({
        name: "refund",
        description: "Refund an order",
        input: Schema.Struct({ order: Schema.String, euros: Schema.Int.pipe(Schema.positive()) }),
        approval: true,
        approvalTimeout,
        run: ({ order, euros }) =>
          Effect.gen(function* () {
            const { company, clerk } = yield* Desk
            yield* (yield* Bank).pay(`${company} pays ${euros} euros for order ${order}, asked by ${clerk}`)
            return "refunded"
          })
      })
    ]
  })

export const context: Server.ContextOptions = { derive: ({ id, tenant = "" }) => ({ company: tenant, clerk: id }) }

/** Both companies have a user named clerk and one named manager. */
export const staff = ["acme", "globex"].flatMap((tenant) =>
  ["clerk", "manager"].map((id) => ({ id, tenant, roles: [id], token: Redacted.make(randomUUID()) }))
)

/** A manager approves refunds of up to 500 euros. No role may edit one, reconcile one or remove a session. */
const policy = Server.Policy.byRole(
  { approve: ["manager"] },
  (attempt) => attempt.action !== "approve" || attempt.answer._tag === "Deny" || Number(attempt.input.euros) <= 500
)

const tokenLimits: Record<string, number> = { acme: 100_000, globex: 2000 }

const budgets = Pool.byTenant((tenant = "") => Effect.succeed({ name: "desk", tokens: tokenLimits[tenant] ?? 0 }))

export const authority = Layer.mergeAll(Server.Authenticator.tokens(staff), policy, budgets)
