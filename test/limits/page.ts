import { areas } from "./areas.js"
import { caps } from "./tryAll.js"

const { quick, thorough } = caps

const introduction = `# Limits

Each limit's value is allowed, and **Past it** says what one more does. A word in parentheses is the error's \`reason\`: see
the [reference](errors.md). An **error result** is no failure of the turn: the model is told of the limit, and goes on. A limit
with an option is that option's default. Characters are UTF-16 code units, and Ki, Mi and Gi are powers of 1,024.`

const ending = `## How the limits are tried

This page is generated from the table in \`test/limits\`, which tries each row through the public API, at its value and
just past it. To change the page, edit the table and run \`npx vitest run test/limits --update\`.

\`npm test\` gives the attempts a heap of ${quick.heapMiB} MiB, ${quick.peakMiB / 1024} GiB in all, and ${quick.silence / 1000} seconds each. It leaves the costly ones to a slow
run, which has ${thorough.heapMiB / 1024} GiB, ${thorough.peakMiB / 1024} GiB and ${thorough.silence / 60_000} minutes: \`npx vitest run --config test/limits/vitest.config.ts\`.

| Mark | \`npm test\` | The slow run |
| --- | --- | --- |
| none | At the value and past it | The same |
| ¹ | Past the value | At the value and past it |
| ² | With the option set lower | With the default |
| ³ | Not tried | At the value and past it |
| ⁴ | Work that never ends, on a clock that skips a wait of exactly the value | The same |
| ⁵ | Work that has no end but the limit | The same |`.replace("| Mark", "<!-- prettier-ignore -->\n| Mark")

const marksOf = ({ slow, lowered, wait, endless }) =>
  [slow === "at" && "¹", lowered !== undefined && "²", slow === "both" && "³", wait && "⁴", endless && "⁵"]
    .filter(Boolean)
    .map((mark) => ` ${mark}`)
    .join("")

const section = ({ title, about, rows }) => {
  const options = rows.some(({ option }) => option)
  const line = (what, value, option, past) => `| ${[what, value, ...(options ? [option] : []), past].join(" | ")} |`
  return [
    `## ${title}\n\n${about}\n\n<!-- prettier-ignore -->`,
    line("What", "Limit", "Option", "Past it"),
    line("---", "---", "---", "---"),
    ...rows.map((row) => line(row.what, row.value + marksOf(row), row.option ? `\`${row.option}\`` : "", row.past.text))
  ].join("\n")
}

/** The text of docs/limits.md. */
export const page = () => [introduction, ...areas.map(section), ending].join("\n\n") + "\n"
