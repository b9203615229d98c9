import { Console, Effect, Layer, Schedule } from "effect"
import { Answer, Hooks, Sandbox } from "surefoot"
import * as Client from "surefoot/client"
import * as Audit from "surefoot/hooks/Audit"
import * as Server from "surefoot/server"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import { agentOf, authority, Bank, context, staff } from "./desk.js"

// It stands in for a model, so that no API key is needed: it asks for the refund, and then reports the result.
const model = Scripted.make(({ messages }) => {
  const last = messages.at(-1)
  const text = last?.content.map((part) => (part.type === "text" ? part.text : "")).join("") ?? ""
  const [, euros, order = ""] = /(\d+) euros for order (\w+)/.exec(text) ?? []
  const reply =
    last?.role === "user" ? { calls: [{ name: "refund", input: { order, euros: Number(euros) } }] } : { text }
  return { ...reply, usage: { inputTokens: 900, outputTokens: 50 } }
})

/** Prints how an attempt came out: the agent's reply, or the error's tag. */
const attempt = (what: string, work: Effect.Effect<{ readonly text: string } | void, { readonly _tag: string }>) =>
  Effect.matchEffect(work, {
    onSuccess: (report) => Console.log(`${what}: ${report?.text ?? "done"}`),
    onFailure: ({ _tag }) => Console.log(`${what}: ${_tag}`)
  })

const day = Effect.gen(function* () {
  // A real desk would give its managers a day or two.
  const { url } = yield* Server.listen([agentOf(`${Number(process.argv[2] ?? 3)} seconds`)], { port: 0, context })
  const as = (tenant: string, id: string) =>
    Client.make({ url, token: staff.find((one) => one.tenant === tenant && one.id === id)?.token })
  const [clerk, manager] = [as("acme", "clerk"), as("acme", "manager")]
  const [otherClerk, otherManager] = [as("globex", "clerk"), as("globex", "manager")]

  const ask = (who: Client.ClientService, session: string, input: string) => who.prompt("desk", input, { session })
  const approve = (who: Client.ClientService, session: string) =>
    Effect.flatMap(who.session.get(session), ({ requests }) =>
      who.resume("desk", session, {
        answers: Object.fromEntries(requests.map(({ request }) => [request, Answer.allow()]))
      })
    )

  yield* attempt("acme's clerk asks for 40 euros", ask(clerk, "ticket-1", "Refund 40 euros for order A1"))
  yield* attempt("globex's manager approves it", approve(otherManager, "ticket-1"))
  yield* attempt("acme's clerk approves it", approve(clerk, "ticket-1"))
  yield* attempt("acme's manager approves it", approve(manager, "ticket-1"))
  yield* attempt("acme's clerk removes the session", clerk.session.remove("ticket-1"))

  yield* attempt(
    "globex's clerk asks for 25 euros, with the same id",
    ask(otherClerk, "ticket-1", "Refund 25 euros for order G1")
  )
  yield* attempt("globex's manager approves it", approve(otherManager, "ticket-1"))
  yield* attempt("globex's clerk asks again", ask(otherClerk, "ticket-2", "Refund 30 euros for order G2"))

  yield* attempt("acme's clerk asks for 900 euros", ask(clerk, "ticket-2", "Refund 900 euros for order A2"))
  for (const [tenant, who] of Object.entries({ acme: manager, globex: otherManager })) {
    const { items } = yield* who.session.list({ needsPerson: true })
    yield* Console.log(`${tenant}'s inbox: ${items.map(({ title }) => title).join(", ") || "empty"}`)
  }
  yield* attempt("acme's manager approves it", approve(manager, "ticket-2"))
  yield* Effect.repeat(clerk.session.get("ticket-2"), {
    until: ({ status }) => status === "completed",
    schedule: Schedule.spaced("200 millis")
  })

  for (const session of ["ticket-1", "ticket-2"]) {
    for (const one of yield* Audit.approvals(Server.namespaced("acme", session))) {
      const outcome = one.status === "answered" ? `${one.answer._tag} by ${one.actor ?? `the ${one.by}`}` : one.status
      yield* Console.log(`acme's audit: ${session} ${JSON.stringify(one.request.input)} ${outcome}`)
    }
  }
})

const services = Layer.mergeAll(
  Layer.provideMerge(authority, Sqlite.layer({ path: "desk.db" })),
  Layer.succeed(Bank, { pay: (line) => Console.log(`The bank: ${line}`) }),
  model.providerLayer,
  Sandbox.none,
  Hooks.none
)

await Effect.runPromise(Effect.provide(Effect.scoped(day), services))
