// Runs the property in memory for the seeds FROM to TO, with every kind of crash at every point or at one in STRIDE.
// With SUREFOOT_FLOWS=1 they are the seeds of workflows.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as InMemory from "surefoot/stores/InMemory"
import { crashFlowEverywhere } from "./Flows.js"
import { crashEverywhere } from "./Operator.js"

const [from = 0, to = from, stride] = process.argv.slice(2).map(Number)
const property = process.env.SUREFOOT_FLOWS ? crashFlowEverywhere : crashEverywhere

for (let seed = from; seed <= to; seed++) {
  const exit = await Effect.runPromiseExit(Effect.provide(property(seed, stride ?? "thorough"), InMemory.layer))
  if (exit._tag === "Failure") {
    console.error(Cause.pretty(exit.cause))
    process.exit(1)
  }
  console.log(`seed ${seed}: ${exit.value} runs`)
}
