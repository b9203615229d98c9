// Turns samples into Markdown tables, and judges the targets.
import { faults, verdictOf } from "./faults.js"
import { alone, compared, contenders, fours, ours, peers, wires } from "./plan.js"

const median = (values) => {
  const sorted = values.toSorted((a, b) => a - b)
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2
}

/** A measure's median and range. For a run that was stopped at the cap, what it had used is a lower bound. */
export const figureOf = (results, workload, id, measure) => {
  const samples = results.samples[workload]?.[id] ?? []
  const values = samples.flatMap((sample) => sample[measure] ?? [])
  const capped = samples.find((sample) => sample.capped !== undefined)
  if (values.length > 0) return { median: median(values), low: Math.min(...values), high: Math.max(...values) }
  return capped?.capped[measure] ? { median: capped.capped[measure], capped: true } : undefined
}

export const number = (value, digits = value < 10 ? 1 : 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })

const table = (head, rows) =>
  rows.length === 0 ? "" : [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n")

const cell = (results, workload, id, measure) => {
  const figure = figureOf(results, workload, id, measure)
  const [sample] = results.samples[workload]?.[id] ?? []
  if (figure === undefined) return sample === undefined ? "" : sample.failed ? "failed" : "stopped"
  if (figure.capped) return `over ${number(figure.median)}`
  const range = figure.low === figure.high ? "" : ` (${number(figure.low)}–${number(figure.high)})`
  return number(figure.median) + range
}

const grid = (results, workloads, ids, measure) =>
  table(
    ["", ...workloads.map((workload) => compared[workload].title)],
    ids
      .map((id) => [contenders[id].name, ...workloads.map((workload) => cell(results, workload, id, measure))])
      .filter((row) => row.slice(1).some(Boolean))
  )

/** What is asked of each figure: at most `limit` times the lowest of the same figure among `others`. */
const target = (workload, id, measure, others, limit) => ({ workload, id, measure, others, limit })

const storeless = peers.filter((id) => !contenders[id].stores)

const targets = [
  target("loop", "memory", "cpu", peers, 1 / 3),
  target("loop", "memory", "cpu", ["floor"], 3),
  target("loop", "sqlite", "cpu", storeless, 1),
  ...["memory", "sqlite"].flatMap((id) => [
    target("deltas", id, "cpu", peers, 1 / 3),
    target("deltas", id, "cpu", ["floor"], 2)
  ]),
  target("arguments", "memory", "cpu", peers, 1 / 3),
  target("arguments", "sqlite", "cpu", peers, 1 / 2),
  target("crowd", "memory", "cpu", peers, 1 / 3),
  target("crowd", "memory", "memory", peers, 1 / 2),
  target("crowd", "sqlite", "cpu", peers, 1),
  target("crowd", "sqlite", "memory", peers, 1),
  target("start", "cli", "wall", peers, 1)
]

const measures = { cpu: "CPU", wall: "time", memory: "memory" }

const targetRow = (results, { workload, id, measure, others, limit }) => {
  const of = (id) => figureOf(results, workload, id, measure)
  const [best] = others.filter(of).sort((a, b) => of(a).median - of(b).median)
  if (best === undefined || of(id) === undefined) return []
  const ratio = of(id).median / of(best).median
  const met = ratio <= limit && !of(id).capped
  const subject = `${compared[workload].title}, ${measures[measure]}`
  return [
    [
      subject,
      contenders[id].name,
      contenders[best].name + (of(best).capped ? ", stopped early" : ""),
      number(ratio, 2),
      number(limit, 2),
      met ? "met" : "**missed**"
    ]
  ]
}

const works = ["loop", "deltas", "arguments", "crowd"]

const ratioCell = (over, under) =>
  over && under ? `${over.capped ? "over " : ""}${number(over.median / under.median, 2)}` : ""

const ratios = (head, rows) =>
  table(
    head,
    rows.filter((row) => row.slice(1).some(Boolean))
  )

const limitRows = (results) =>
  [
    ["Delay of a delta among 1,000 runs, median (ms)", "delay", "p50"],
    ["The same, p99 (ms)", "delay", "p99"],
    ["Heap after 1,000 turns in sequence (MB)", "sequence", "early"],
    ["Heap after 10,000 (MB)", "sequence", "late"],
    ["A long reply's size (MB)", "slow-reader", "whole"],
    ["What the server could write while its reader paused for 2 s (MB)", "slow-reader", "sent"],
    ["What the process grew by meanwhile (MB)", "slow-reader", "grown"]
  ].map(([title, workload, measure]) => [title, ...ours.map((id) => cell(results, workload, id, measure))])

/** Every table that these results have a row for, by the name of its place in the manual. */
export const tablesOf = (results) => {
  const everyone = [...ours, "cli", ...fours, "cli4", ...peers]
  const cpu = (workload, id) => figureOf(results, workload, id, "cpu")
  const names = ours.map((id) => contenders[id].name)
  return {
    cpu: grid(results, works, everyone, "cpu"),
    wall: grid(results, [...works, "start"], everyone, "wall"),
    memory: grid(results, works, everyone, "memory"),
    targets: table(
      ["Figure", "Of", "Against", "Ratio", "Target", ""],
      targets.flatMap((one) => targetRow(results, one))
    ),
    growth: ratios(
      ["", ...names],
      works.map((workload) => [
        alone[`${workload}-x10`].title,
        ...ours.map((id) => ratioCell(cpu(`${workload}-x10`, id), cpu(workload, id)))
      ])
    ),
    limits: ratios(["", ...names], limitRows(results)),
    wires: ratios(
      ["", ...works.slice(0, 3).map((workload) => compared[workload].title)],
      wires.map((id) => [
        contenders[id].name,
        ...works.slice(0, 3).map((workload) => ratioCell(cpu(workload, id), cpu(workload, "memory")))
      ])
    ),
    faults: ratios(
      ["", ...Object.values(faults).map(({ title }) => title)],
      everyone.map((id) => [
        contenders[id].name,
        ...Object.keys(faults).map((name) =>
          results.faults[name]?.[id] ? verdictOf(name, results.faults[name][id]) : ""
        )
      ])
    ),
    versions: table(["Part", "Version"], Object.entries(results.versions))
  }
}
