// An expense claim from receipt to payment. README.md says how to run it. The model is scripted, so it needs no key.
import { Console, Context, Effect, Layer, Option, Schedule, Schema } from "effect"
import { appendFileSync, existsSync, readFileSync } from "node:fs"
import { Agent, Answer, Hooks, Run, Sandbox, Session, Workflow } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"

class BankDown extends Schema.TaggedError<BankDown>()("BankDown", {}) {}

class Books extends Context.Tag("Books")<
  Books,
  {
    readonly post: (entry: string, key: string) => Effect.Effect<string, BankDown>
    readonly find: (key: string) => Effect.Effect<Option.Option<string>>
  }
>() {}

const extractor = Agent.make({
  name: "extractor",
  instructions: "Read the receipt.",
  output: Schema.Struct({ merchant: Schema.String, amount: Schema.Positive })
})

const expense = Workflow.make({
  name: "expense",
  input: Schema.Struct({ employee: Schema.String, receipt: Schema.String }),
  output: Schema.String,
  run: ({ employee, receipt }, flow) =>
    Effect.gen(function* () {
      const books = yield* Books
      const entry = { success: Schema.String, error: BankDown, lookup: books.find }
      const { merchant, amount } = (yield* flow.delegate(extractor, receipt)).output

      const compensate = (_: string, key: string) => books.post(`released ${amount}`, key)
      yield* flow.step("reserve", { ...entry, compensate }, (key) => books.post(`reserved ${amount}`, key))

      if (amount > 100)
        yield* flow.approve(`Pay ${employee} ${amount} for ${merchant}?`, { input: { amount }, timeout: "3 days" })

      const retry = Schedule.intersect(Schedule.exponential("1 minute"), Schedule.recurs(5))
      return yield* flow.step("pay", { ...entry, retry }, (key) => books.post(`paid ${employee} ${amount}`, key))
    })
})

const lines = () => (existsSync("books.txt") ? readFileSync("books.txt", "utf8").split("\n") : [])

const books = Layer.succeed(Books, {
  post: (entry, key) =>
    Effect.as(
      Effect.sync(() => appendFileSync("books.txt", `${key} ${entry}\n`)),
      entry
    ),
  find: (key) =>
    Effect.sync(() =>
      Option.fromNullable(
        lines()
          .find((line) => line.startsWith(key))
          ?.slice(key.length + 1)
      )
    )
})

const model = Scripted.make(() => '{"merchant":"Hotel Adler","amount":240}', { nativeOutput: "always" })

const [command, session = "claim-7"] = process.argv.slice(2)

const answer = (given: Answer) =>
  Effect.flatMap(Session.get(session), ({ requests }) =>
    Run.resume(expense, session, { answers: Object.fromEntries(requests.map(({ request }) => [request, given])) })
  )

const submit = Workflow.run(expense, { employee: "ann", receipt: "Hotel Adler, two nights, 240.00" }, { session })

await (
  command === "submit" ? submit : answer(command === "approve" ? Answer.allow() : Answer.deny("Over the limit."))
).pipe(
  Effect.flatMap(({ output }) => Console.log(`Done: ${output}`)),
  Effect.catchTags({
    Suspended: ({ requests }) => Console.log(`Waiting: ${requests[0]?.message}`),
    ToolFailure: ({ message }) => Console.log(`Refused: ${message}`),
    BankDown: () => Console.log("The bank stayed down, and the reservation was released.")
  }),
  Effect.provide([books, model.providerLayer, Sqlite.layer({ path: "sessions.db" }), Sandbox.none, Hooks.none]),
  Effect.runPromise
)
