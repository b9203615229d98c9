// CPU time as bars, one panel for each workload.
import { compared, contenders, ours, peers } from "./plan.js"
import { figureOf, number } from "./tables.js"

const [width, labelWidth, barWidth, rowHeight, headHeight] = [450, 150, 215, 21, 46]
const ids = [...ours, ...peers]
const height = headHeight + ids.length * rowHeight + 8

const colourOf = (id) => (id === "floor" ? "#24292f" : contenders[id].peer ? "#a8b1bb" : "#0969da")

const panel = (results, workload, index) => {
  const rows = ids
    .map((id) => ({ id, ...figureOf(results, workload, id, "cpu") }))
    .filter(({ median }) => median !== undefined)
    .sort((a, b) => Number(a.capped ?? 0) - Number(b.capped ?? 0) || a.median - b.median)
  const scale = barWidth / Math.max(...rows.map(({ median }) => median))
  const bars = rows.map(({ id, median, capped }, row) => {
    const y = headHeight + row * rowHeight
    const length = Math.max(1, Math.round(median * scale))
    const weight = colourOf(id) === "#0969da" ? ' font-weight="bold"' : ""
    return `<text x="${labelWidth - 8}" y="${y + 12}" text-anchor="end"${weight}>${contenders[id].name}</text>
<rect x="${labelWidth}" y="${y}" width="${length}" height="15" fill="${colourOf(id)}"${capped ? ' opacity="0.5"' : ""}/>
<text x="${labelWidth + length + 6}" y="${y + 12}"${weight}>${capped ? "over " : ""}${number(median / 1000, median < 9995 ? 2 : 1)} s</text>`
  })
  return `<g transform="translate(${(index % 2) * width} ${24 + (index >> 1) * height})">
<text x="${labelWidth}" y="34" font-size="14" font-weight="bold">${compared[workload].title}</text>
${bars.join("\n")}
</g>`
}

export const chartOf = (results) => {
  const size = `width="${2 * width}" height="${2 * height + 32}"`
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} viewBox="0 0 ${2 * width} ${2 * height + 32}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#24292f" role="img">
<title>CPU time of each contender on four workloads</title>
<rect ${size} fill="#fff"/>
<text x="${width}" y="22" text-anchor="middle" font-size="13">Median CPU time. Shorter is better, and each panel has its own scale.</text>
${["loop", "deltas", "arguments", "crowd"].map((workload, index) => panel(results, workload, index)).join("\n")}
</svg>
`
}
