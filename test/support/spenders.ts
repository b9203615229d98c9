// It uses only what the first release has, so that a process of that release can run it too.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Agent, Answer, Hooks, Run, Sandbox, Session, Tool } from "surefoot"
import * as Team from "surefoot/team/Team"
import * as Scripted from "surefoot/testing/Scripted"

const tool = (name, run, extra = {}) => Tool.make({ name, description: name, input: Schema.Struct({}), run, ...extra })
const named = (name, ...tools) => Agent.make({ name, instructions: name, tools })

const pay = tool("pay", () => Effect.succeed("paid"), { approval: true })
const junior = named("junior", pay)
const hire = tool("hire", (_, call) => Effect.map(call.delegate(junior, "Go"), ({ text }) => text))
const team = Team.make([
  named("desk", pay, hire, Team.handoff("billing", "Money")),
  named("billing", hire, Team.handoff("desk", "The rest"))
])

/**
 * A team that does things at random: it delegates, hands off, pauses, is refused and is compacted. `bill` is the
 * vendor's record of each reply. Prices are multiples of 1/8, so that sums are exact in any order.
 */
export const spenders = (seed: number) => {
  const below = (count: number) => Math.floor(((seed = (seed * 48271) % 2147483647) / 2147483647) * count)
  const pick = (items) => items[below(items.length)]
  const bill = []
  const model = Scripted.make(
    ({ session, instructions, tools }) =>
      Effect.clockWith((clock) => {
        const isSummary = instructions.includes(" ")
        const model = isSummary ? "small" : pick(["large", "small", "unpriced"])
        const [inputTokens, outputTokens] = [10 + below(900), 5 + below(50)]
        const usage = { inputTokens, outputTokens, cachedTokens: below(5), cacheWriteTokens: 1, reasoningTokens: 2 }
        const cost = model === "unpriced" ? null : below(40) / 8
        const line = { session, at: clock.unsafeCurrentTimeMillis(), model, usage, cost, isSummary }
        bill.push({ ...line, agent: isSummary ? undefined : instructions })
        const name = tools.length > 0 && below(2) === 0 ? pick(tools).name : undefined
        const does = name && Scripted.call(name, name.startsWith("transfer") ? { reason: "Yours" } : {})
        const text = !isSummary && below(6) === 0 ? "Rude" : "word ".repeat(isSummary ? 5 : 250)
        return Effect.succeed({ ...(does ?? { text }), model, usage, cost })
      }),
    { contextWindow: 1200 }
  )
  const hooks = Hooks.layer([
    { name: "polite", afterStep: ({ text }) => Effect.succeed(text === "Rude" ? { refuse: "Rude" } : undefined) }
  ])

  const prompt = (session, options = {}) => Effect.ignore(Run.prompt(team, "Help", { session, ...options }))
  /** Takes a session one move further. */
  const goOn = (session) =>
    Effect.flatMap(Session.get(session), ({ requests }) => {
      const answers = Object.fromEntries(requests.map(({ request }) => [request, Answer.allow()]))
      return requests.length > 0 ? Effect.ignore(Run.resume(team, session, { answers })) : prompt(session)
    })

  return { bill, below, pick, prompt, goOn, layer: Layer.mergeAll(model.providerLayer, Sandbox.none, hooks) }
}
