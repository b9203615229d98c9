// Compares this checkout with another that has been built, or its Effect 4 package with its Effect 3 one.
// docs/performance.md has the method.
import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import { parseArgs } from "node:util"
import { compared, contenders } from "./harness/plan.js"
import { sample, startServer } from "./harness/processes.js"

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    workloads: { type: "string", default: Object.keys(compared).join() },
    contenders: { type: "string", default: "memory,sqlite" },
    effect4: { type: "boolean" },
    rounds: { type: "string", default: "10" }
  }
})
if (positionals.length !== (flags.effect4 ? 0 : 1)) {
  console.error(
    "node test/bench/paired.js OTHER_CHECKOUT|--effect4 [--workloads LIST] [--contenders LIST] [--rounds N]"
  )
  process.exit(2)
}
const other = flags.effect4
  ? { sample }
  : await import(pathToFileURL(resolve(positionals[0], "test/bench/harness/processes.js")).href)

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length

/** The geometric mean of ratios, with its 95% interval. Student's t is approximated, to 2% from five rounds up. */
const summary = (ratios) => {
  const logs = ratios.map(Math.log)
  const centre = mean(logs)
  const freedom = logs.length - 1
  const error = Math.sqrt(mean(logs.map((value) => (value - centre) ** 2)) / freedom)
  const margin = (1.96 + 2.37 / freedom + 2.82 / freedom ** 2) * error
  const [middle, low, high] = [centre, centre - margin, centre + margin].map((value) => Math.exp(value).toFixed(2))
  return `${middle} (${low} to ${high})`
}

const server = await startServer()
for (const name of flags.workloads.split(",")) {
  for (const id of flags.contenders.split(",").filter((id) => compared[name].by.includes(id))) {
    const pairs = []
    for (let round = 0; round < Number(flags.rounds); round++) {
      const pair = []
      // They take turns at going first.
      for (const side of round % 2 ? [0, 1] : [1, 0]) {
        const contender = contenders[flags.effect4 && side === 0 ? `${id}4` : id]
        pair[side] = await [sample, other.sample][side](server, contender, compared[name].job, 120)
        if (pair[side].wall === undefined) throw new Error(`${name} on ${id}: ${JSON.stringify(pair[side])}`)
      }
      pairs.push(pair)
    }
    const figures = Object.keys(pairs[0][0]).map(
      (figure) => `${figure} ${summary(pairs.map(([ours, theirs]) => ours[figure] / theirs[figure]))}`
    )
    console.log(`${name}, ${id}: ${figures.join(", ")}`)
  }
}
server.stop()
