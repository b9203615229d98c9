// One server of the soak. It sends its address to its parent, and its live heap whenever it is asked.
import { Effect, Layer, Logger, LogLevel, Option, Redacted, Schema } from "effect"
import { appendFileSync, existsSync } from "node:fs"
import { join } from "node:path"
import { Agent, Hooks, Sandbox, Tool } from "surefoot"
import * as Server from "surefoot/server"
import * as Sqlite from "surefoot/stores/Sqlite"
import * as Pool from "surefoot/team/Pool"
import { Scripted } from "surefoot/testing"

const [directory, role, token] = process.argv.slice(2)

const tool = (name, sideEffect, run, extra) =>
  Tool.make({ name, description: name, input: Schema.Struct({}), sideEffect, run: (_, call) => run(call), ...extra })

/** Each run of an effect adds one byte to the file of its key. */
const fileOf = (key) => join(directory, "effects", key)
const pay = tool(
  "pay",
  "once",
  (call) => Effect.sync(() => appendFileSync(fileOf(call.idempotencyKey), "x")).pipe(Effect.zipRight(Effect.sleep(50))),
  { lookup: (_, key) => Effect.sync(() => (existsSync(fileOf(key)) ? Option.some("Paid.") : Option.none())) }
)
const nap = tool("nap", "idempotent", (call) => call.sleep(200))
const clerk = Agent.make({ name: "clerk", tools: [pay] })
const ask = tool("ask", "idempotent", (call) => Effect.asVoid(call.delegate(clerk, "Pay.")))
const kill = tool("kill", "idempotent", () =>
  Effect.sync(() => {
    appendFileSync(join(directory, "poisonings"), "x")
    process.kill(process.pid, "SIGKILL")
  })
)

const healthy = Agent.make({ name: "healthy", tools: [pay, nap, ask] })
const agents = role === "steady" ? [healthy] : [healthy, Agent.make({ name: "poison", tools: [kill] })]

// An agent calls each of its tools in turn, and then gives a long answer.
const model = Scripted.make(({ step, tools }) => {
  model.requests.length = 0
  const reply =
    step <= tools.length ? Scripted.call(tools[step - 1].name) : { text: Array(100).fill("word ".repeat(40)) }
  return Effect.delay(Effect.succeed({ ...reply, usage: { inputTokens: 9, outputTokens: 1 } }), 20)
})

process.on("disconnect", () => process.exit())
process.on("message", () => {
  globalThis.gc()
  process.send(process.memoryUsage().heapUsed)
})

Effect.gen(function* () {
  const pool = yield* Pool.stored({ name: "soak", tokens: 1e12, expiry: "5 seconds" })
  const { url } = yield* Effect.provide(Server.listen(agents, { port: 0 }), Pool.layer(pool))
  process.send(url)
  yield* Effect.never
}).pipe(
  Effect.scoped,
  Effect.provide(
    Layer.mergeAll(
      model.providerLayer,
      Sqlite.layer({ path: join(directory, "store.db") }),
      Server.Authenticator.tokens([{ id: "soak", token: Redacted.make(token) }]),
      Sandbox.none,
      Hooks.none
    )
  ),
  Logger.withMinimumLogLevel(LogLevel.Warning),
  Effect.runPromise
)
