import { Console, Effect, Schema } from "effect"
import { Agent, Run, Session } from "surefoot"
import { Scripted } from "surefoot/testing"

// A lead gives three questions to subagents, which work at once in sessions of their own. The model is scripted, so it
// runs with no key; a real researcher would also have web tools.

const researcher = Agent.make({
  name: "researcher",
  instructions: "Answer one question.",
  output: Schema.Struct({ finding: Schema.String })
})

const lead = Agent.make({
  name: "lead",
  instructions: "Split the topic into questions, and sum up the findings.",
  tools: [Agent.asTool(researcher, { description: "Researches one question" })],
  concurrency: 3
})

const usage = { inputTokens: 100, outputTokens: 20 }
const model = Scripted.make(({ instructions, messages }) => {
  if (instructions === researcher.instructions)
    return Effect.delay(Effect.succeed({ text: '{"finding":"…"}', usage }), 50)
  const findings = messages.filter(({ role }) => role === "tool").length
  const calls = ["cost", "safety", "lifetime"].map((task) => ({ name: "researcher", input: { task } }))
  return findings === 0 ? { calls, usage } : { text: `A summary of ${findings} findings.`, usage }
})

await Effect.gen(function* () {
  const report = yield* Run.prompt(lead, "Compare two kinds of battery")
  const children = yield* Session.list({ parent: report.session })
  yield* Console.log(report.output, `${children.items.length} subagents, ${report.usage.inputTokens} input tokens.`)
}).pipe(Effect.provide(model.layer), Effect.runPromise)
