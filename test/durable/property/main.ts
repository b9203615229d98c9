// Runs the property in memory for the seeds FROM to TO, with every kind of crash at every point or at one in STRIDE.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as InMemory from "surefoot/stores/InMemory"
import { crashEverywhere } from "./Operator.js"

const [from = 0, to = from, stride] = process.argv.slice(2).map(Number)

for (let seed = from; seed <= to; seed++) {
  const exit = await Effect.runPromiseExit(Effect.provide(crashEverywhere(seed, stride ?? "thorough"), InMemory.layer))
  if (exit._tag === "Failure") {
    console.error(Cause.pretty(exit.cause))
    process.exit(1)
  }
  console.log(`seed ${seed}: ${exit.value} runs`)
}
