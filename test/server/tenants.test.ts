import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { join } from "node:path"
import { Agent, Answer, Hooks, Run } from "surefoot"
import * as Memory from "surefoot/memory/Memory"
import * as Sqlite from "surefoot/stores/Sqlite"
import * as Pool from "surefoot/team/Pool"
import { Scripted } from "surefoot/testing"
import { given, resultsIn, textIn, tool } from "../support/agents.js"
import { scopedDirectory } from "../support/directory.js"
import { serve } from "./serving.js"

const stored = Layer.unwrapScoped(Effect.map(scopedDirectory, (folder) => Sqlite.layer({ path: join(folder, "s.db") })))
const spentBy = (name) =>
  Effect.flatMap(Pool.stored({ name }), ({ balance }) => Effect.map(balance, ({ spent }) => spent))
const usage = { inputTokens: 10, outputTokens: 10 }

it.scopedLive("a served turn has its owner's memory and pool, in a subagent too, and whoever resumes it", () => {
  const mine = ({ owner }) => Effect.succeed({ user: owner })
  const whose = tool("whose", (_, call) => Effect.succeed(call.owner), { approval: true })
  const clerk = Agent.make({ name: "clerk", tools: [whose, ...Memory.tools(mine)] })
  const desk = Agent.make({ name: "desk", tools: [Agent.asTool(clerk, { description: "Files things" })] })
  const script = [
    Scripted.call("clerk", { task: "File it" }),
    Scripted.call("whose"),
    Scripted.call("remember", { text: "The cat is Tom" }),
    ...["Filed.", "Done.", "Tom.", "Which cat?"].map((text) => ({ text }))
  ].map((step) => ({ ...step, usage }))
  const tenants = Layer.merge(
    Layer.provideMerge(Hooks.layer([Memory.hook(mine)]), Memory.layer()),
    Pool.byOwner((owner) => Effect.succeed({ name: `tenant/${owner}`, tokens: owner === "root" ? 0 : 100_000 }))
  )
  const model = Scripted.make(script)
  return Effect.gen(function* () {
    const { as } = yield* serve([desk])
    const { requests } = yield* Effect.flip(as("ann").prompt(desk, "Go", { session: "s" }))
    yield* as("root").resume(desk, "s", { answers: { [requests[0].request]: Answer.allow() } })
    expect(resultsIn(model.requests[2])).toEqual([{ text: "ann", isError: false }])

    for (const actor of ["ann", "bob"]) yield* as(actor).prompt(desk, "My cat?")
    const recalled = model.requests.slice(-2).map(({ messages }) => textIn(messages[0]).includes("Tom"))
    expect(recalled).toEqual([true, false])
    expect(yield* spentBy("tenant/ann")).toMatchObject({ tokens: 120, toolCalls: 3 })
    expect(yield* spentBy("tenant/bob")).toMatchObject({ tokens: 20, toolCalls: 0 })
    expect(yield* Effect.flip(as("root").prompt(desk, "Go"))).toMatchObject({ _tag: "BudgetExhausted", limit: 0 })
  }).pipe(Effect.scoped, Effect.provide(Layer.provideMerge(tenants, stored)), Effect.provide(model.layer))
})

it.scopedLive("owners' pools nest in another, hold under concurrency, and refuse a wrong limit", () =>
  given(
    () => Effect.as(Effect.sleep(1), { text: "ok", usage }),
    function* (model) {
      const all = yield* Pool.make({ name: "all" })
      const agent = Agent.make({ name: "a", maxOutputTokens: 10 })
      const limits = { ann: 100, bob: -1 }
      const pools = Pool.byOwner((owner) => Effect.succeed({ name: owner, tokens: limits[owner] }))
      const ask = (owner) => Effect.either(Run.prompt(agent, "go", { owner }))
      const [wrong, ...rest] = yield* Effect.forEach(["bob", ...Array(10).fill("ann")], ask, { concurrency: 11 }).pipe(
        Effect.provide(Layer.provide(pools, [stored, Pool.layer(all)]))
      )
      expect(wrong.left).toMatchObject({ _tag: "StoreUnavailable", retryable: false, cause: { field: "tokens" } })
      expect(rest.filter(({ left }) => left?._tag === "BudgetExhausted")).toHaveLength(10 - model.requests.length)
      // Each reserves about 50 and uses 20, so the last that fits starts at 40.
      expect((yield* all.balance).spent.tokens).toBe(60)
    }
  )
)
