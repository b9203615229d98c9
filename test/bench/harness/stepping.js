// The agent of postgres.js, and a module for `surefoot serve` that prints its live heap on SIGUSR2.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Agent, Provider, Tool } from "../../../dist/index.js"

const input = Schema.Struct({ step: Schema.Number })
const note = Tool.make({
  name: "note",
  description: "Notes",
  input,
  run: () => Effect.succeed("0123456789".repeat(10))
})
const nap = Tool.make({ name: "nap", description: "Waits", input, run: (_, call) => call.sleep("365 days") })

/** A prompt is a tool's name and how many steps call it. */
const respond = ({ messages, step }) => {
  const [name, steps] = messages[0].content[0].text.split(" ")
  return Effect.succeed(
    step <= Number(steps)
      ? { content: [{ type: "call", id: `id_${step}`, name, arguments: `{"step":${step}}` }], finish: "calls" }
      : { content: [{ type: "text", text: "Done." }], finish: "stop" }
  )
}

export const layer = Layer.succeed(Provider, { model: { provider: "bench", id: "bench" }, respond })

export default Agent.make({ name: "bench", tools: [note, nap], maxSteps: 10_000, compaction: false })

process.on("SIGUSR2", () => {
  globalThis.gc()
  process.stdout.write(`${process.memoryUsage().heapUsed}\n`)
})
