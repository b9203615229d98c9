import { Context, Effect, Schema } from "effect"
import { Agent, Answer, Errors, Hooks, Run, Session } from "surefoot"
import { Scripted } from "surefoot/testing"
import { agentOf, barrier, echo, tool } from "../support/scene.js"

const wire = tool("wire", undefined, { approval: true })
const child = Agent.make({ name: "child", tools: [wire] })
const hire = tool("hire", (call) => Effect.map(call.delegate(child, "+wire"), ({ output }) => output), { sideEffect: "none" })

/** The agent whose open call the stored session waits in. */
export const agent = agentOf(hire)

/** Makes the session `golden`: it holds every kind of entry, and ends with a child that waits for approval. */
export const makeSession = Effect.gen(function* () {
  const session = "origin"
  const stop = barrier()
  const busy = agentOf(
    tool("long", () => Effect.succeed("0123456789 ".repeat(300))),
    tool("pay", () => stop.wait, { sequential: true }),
    tool("mixed", (call) =>
      Effect.all([
        call.sandbox,
        call.once("count", Schema.Number, () => Effect.succeed(1)),
        call.invoke(tool("inner"), {}),
        call.waitFor("go", Schema.String)
      ]).pipe(Effect.map((values) => values.slice(1)))
    )
  )
  const history = [{ role: "user", content: "Grüße" }, { role: "assistant", content: "Hello." }] as const
  yield* stop.crash(Run.prompt(busy, "+long +pay +mixed", { session, history, owner: "owner", tenant: "acme", key: "first" }))
  yield* Session.reconcile(session, "call00002", { ran: false }, { actor: "finance" })
  yield* Session.signal(session, "go", "went")
  yield* Session.steer(session, "(steered)")
  const stateful = Hooks.layer([
    { name: "state", beforeStep: () => Effect.succeed({ state: { seen: true } }) },
    { name: "retry", afterTurn: ({ output }) => Effect.succeed(output === "Short." ? {} : { retry: "(shorter)" }) }
  ])
  yield* Effect.provide(Run.resume(busy, session), [stateful, Scripted.make(["Too long.", "Short."]).providerLayer])

  const context = Agent.context(Context.GenericTag<never, string>("Customer"), Schema.String)
  const timed = (name: string) => Agent.make({ name, context, tools: [{ ...wire, approvalTimeout: "1 day" }] })
  yield* Effect.flip(Run.prompt(timed("one"), "+wire", { session, context: "c7" }))
  yield* Effect.flip(Run.resume(timed("two"), session, { answers: { call00004: Answer.allow({ forSession: true }) }, actor: "boss" }))
  yield* Session.revoke(session, "wire", { actor: "boss" })
  yield* Session.cancel(session, { actor: "boss" })

  yield* Run.prompt(busy, "Hi", { session })
  const overflow = new Errors.ContextOverflow({ message: "Too long." })
  let requests = 0
  const cramped = Scripted.make(() => (++requests === 1 ? overflow : "Fine."))
  yield* Effect.provide(Run.prompt(busy, "More", { session }), cramped.providerLayer)

  yield* Session.fork(session, { as: "golden" })
  yield* Session.remove(session)
  yield* Effect.flip(Run.prompt(agent, "+hire", { session: "golden" }))
  yield* Session.steer("golden", "(unread)")
}).pipe(Effect.provide(echo().providerLayer))
