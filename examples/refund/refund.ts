import { Console, Effect, Layer, Option, Schema } from "effect"
import { appendFile, readFile } from "node:fs/promises"
import { Agent, Answer, Approver, Hooks, Run, Sandbox, Session, Tool } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"

// The bank is a file, with a line for each refund.
const bank = "bank.txt"

const refund = Tool.make({
  name: "refund",
  description: "Refund an order",
  input: Schema.Struct({ orderId: Schema.String }),
  output: Schema.String,
  approval: true,
  run: ({ orderId }, call) =>
    Effect.as(
      Effect.tryPromise(() => appendFile(bank, `${call.idempotencyKey} ${orderId}\n`)),
      "refunded"
    ),
  // After a crash in the middle of the call, this says whether the money moved.
  lookup: (_, key) =>
    Effect.tryPromise(() => readFile(bank, { encoding: "utf8", flag: "a+" })).pipe(
      Effect.map((lines) => (lines.includes(key) ? Option.some("refunded") : Option.none()))
    )
})

const support = Agent.make({ name: "support", instructions: "Help with orders.", tools: [refund] })
const session = "ticket-7"

// The first process waits for a person who never comes.
const request = Run.prompt(support, "Refund order 42", { session }).pipe(
  Effect.provideService(Approver, {
    ask: ({ name, input }) =>
      Effect.zipRight(
        Console.log(`Waiting for approval of ${name} ${JSON.stringify(input)}. Kill me: kill -9 ${process.pid}`),
        Effect.never
      )
  })
)

// The second knows only the session's id.
const approve = Effect.gen(function* () {
  const { status, requests } = yield* Session.get(session)
  yield* Console.log(`The session is ${status}, with ${requests.length} open request(s).`)
  const answers = Object.fromEntries(requests.map(({ request }) => [request, Answer.allow()]))
  return yield* Run.resume(support, session, { answers })
})

// A scripted model needs no key. For a real one, provide Surefoot.layer({ model, store: "sessions.db" }).
const model = Scripted.make(({ step }) =>
  step === 1 ? Scripted.call("refund", { orderId: "42" }) : "Order 42 is refunded."
)

await Effect.gen(function* () {
  const report = yield* process.argv[2] === "approve" ? approve : request
  yield* Console.log(report.output)
}).pipe(
  Effect.catchTag("InvalidState", ({ message }) => Console.log(message)),
  Effect.provide(Layer.mergeAll(model.providerLayer, Sqlite.layer({ path: "sessions.db" }), Sandbox.none, Hooks.none)),
  Effect.runPromise
)
