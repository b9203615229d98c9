import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Option, Redacted, Schedule, Schema, TestClock } from "effect"
import { Agent, Budget, Errors, Hooks, Provider, Router, Run, Session } from "surefoot"
import * as Client from "surefoot/client"
import * as Model from "surefoot/providers/Model"
import * as Server from "surefoot/server"
import { Scripted } from "surefoot/testing"
import { tool } from "../support/agents.js"
import { scopedModelServer } from "../support/ModelServer.js"

class Plan extends Context.Tag("Plan")<Plan, { tier: string }>() {}

const usage = { inputTokens: 1e6, outputTokens: 0 }

it.effect("it picks by agent, step and context, and each reply has its own model's price", () => {
  const script = [Scripted.call("child", { task: "Go" }), "Inner.", "Outer."].map((one) => ({
    ...(typeof one === "string" ? { text: one } : one),
    usage
  }))
  const priced = (id: string, input: number) =>
    Scripted.make(() => script.shift()!, { id, price: { input, output: 0 } })
  const models = { own: priced("own", 1), "gold 1": priced("first", 10), "gold 2": priced("second", 100) }
  const context = Agent.context(Plan, Schema.Struct({ tier: Schema.String }))
  const agent = Agent.make({
    name: "a",
    context,
    tools: [Agent.asTool(Agent.make({ name: "child" }), { description: "" })]
  })
  const router = Router.layer({
    route: ({ agent, step }) =>
      Effect.map(Hooks.turnContext(Plan), (plan) =>
        agent === "a" ? `${Option.getOrThrow(plan).tier} ${step}` : undefined
      ),
    provider: (name) => models[name].providerLayer
  })
  return Effect.gen(function* () {
    expect(yield* Run.prompt(agent, "Go", { context: { tier: "gold" } })).toMatchObject({ text: "Outer.", cost: 111 })
    expect(Object.values(models).map(({ requests }) => requests.length)).toEqual([1, 1, 1])
  }).pipe(Effect.provide([router, models.own.layer]))
})

it.effect("the request is composed for the routed model's window and output, and reserved at its price", () => {
  const large = Scripted.make(() => "Noted.", { id: "large", contextWindow: 1e6 })
  const small = Scripted.make((request) => (request.output ? '{"value":1}' : "A summary."), {
    id: "small",
    contextWindow: 4000,
    nativeOutput: "always",
    price: { input: 0, output: 1e6 }
  })
  const router = Router.layer({
    route: ({ turn }) => Effect.succeed(turn > 1 ? "small" : undefined),
    provider: () => small.providerLayer
  })
  const reserved: Array<number | null> = []
  const budget = Layer.succeed(Budget, {
    reserve: ({ cost }) => Effect.sync(() => (reserved.push(cost), { settle: () => Effect.void }))
  })
  return Effect.gen(function* () {
    yield* Run.prompt(Agent.make({ name: "a" }), "word ".repeat(4000), { session: "s" })
    const typed = Agent.make({ name: "a", output: Schema.Number, maxOutputTokens: 7 })
    expect((yield* Run.prompt(typed, "Count", { session: "s" })).output).toBe(1)
    expect(JSON.stringify(small.requests.at(-1)!.messages)).toContain("A summary of the conversation")
    expect([large.requests.length, reserved.at(-1)]).toEqual([1, 7])
  }).pipe(Effect.provide([router, budget, large.layer]))
})

it.effect("a route is built once, again after a failure, and released when it is idle", () => {
  const model = Scripted.make(() => "Hi")
  const log: Array<string> = []
  const build = Effect.suspend(() =>
    log.push("build") === 1
      ? new Errors.InvalidConfig({ reason: "missing", field: "apiKey", message: "No key." })
      : Effect.succeed(model.provider)
  )
  const provider = () =>
    Layer.scoped(
      Provider,
      Effect.acquireRelease(build, () => Effect.sync(() => log.push("release")))
    )
  const turn = Run.prompt(Agent.make({ name: "a" }), "Go")
  return Effect.gen(function* () {
    expect(yield* Effect.flip(turn)).toMatchObject({
      _tag: "ModelUnavailable",
      reason: "load",
      message: expect.stringContaining("No key.")
    })
    yield* Effect.all([turn, turn, turn], { concurrency: 3 })
    yield* turn
    expect(log).toEqual(["build", "build"])
    yield* TestClock.adjust("11 minutes")
    expect(log).toEqual(["build", "build", "release"])
  }).pipe(Effect.provide([Router.layer({ route: () => Effect.succeed("one"), provider }), model.layer]))
})

it.scopedLive("two tenants on one server use different vendors and keys, also in a turn that the server wakes", () =>
  Effect.gen(function* () {
    const vendor = yield* scopedModelServer(({ messages }) =>
      messages.length === 1 ? { calls: [{ name: "nap" }] } : "Done."
    )
    const accounts = { acme: ["anthropic/claude-haiku-4-5", "key-of-acme"], zeta: ["openai/gpt-5.1", "key-of-zeta"] }
    const router = Router.layer({
      route: ({ tenant }) => Effect.succeed(tenant),
      provider: (tenant) =>
        Model.layer(accounts[tenant][0], { baseUrl: vendor.url, apiKey: Redacted.make(accounts[tenant][1]) })
    })
    const tokenOf = (tenant: string) => Redacted.make(`token-of-${tenant}-0123456789`)
    const people = Server.Authenticator.tokens(
      Object.keys(accounts).map((tenant) => ({ id: "ann", tenant, token: tokenOf(tenant) }))
    )
    const agent = Agent.make({
      name: "a",
      tools: [tool("nap", (_, call) => call.sleep("50 millis"), { sideEffect: "none" })]
    })
    const own = Scripted.make([])
    const services = yield* Layer.build(Layer.mergeAll(router, people, Server.Policy.byRole({}), own.layer))
    const { url } = yield* Effect.provide(Server.listen([agent], { port: 0, drain: 50 }), services)

    for (const tenant of Object.keys(accounts)) {
      yield* Effect.ignore(Client.make({ url, token: tokenOf(tenant) }).prompt(agent, "Go", { session: "s" }))
    }
    const done = Effect.map(Session.list({ status: "completed" }), ({ items }) => items)
    const sessions = yield* Effect.provide(
      Effect.repeat(Effect.delay(done, 20), {
        until: (items) => items.length === 2,
        schedule: Schedule.spaced(1)
      }).pipe(Effect.zipRight(done)),
      services
    )
    const sent = vendor.requests.map(({ wire, headers }) => `${wire} ${headers["x-api-key"] ?? headers.authorization}`)
    expect(sent.sort()).toEqual([
      ...Array(2).fill("messages key-of-acme"),
      ...Array(2).fill("responses Bearer key-of-zeta")
    ])
    expect(new Set(sessions.map(({ cost }) => cost)).size).toBe(2)
    expect(own.requests).toEqual([])
  })
)
