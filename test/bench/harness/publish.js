import { readFileSync, writeFileSync } from "node:fs"
import { format } from "prettier"
import { chartOf } from "./chart.js"
import { tablesOf } from "./tables.js"

/** Redraws the manual's chart, and replaces each of its tables that follows a comment with that table's name. */
export const publish = async (results) => {
  const page = new URL("../../../docs/performance.md", import.meta.url)
  const tables = tablesOf(results)
  const text = readFileSync(page, "utf8").replace(/(<!-- (\w+) -->\n\n)(?:\|.*\n)*/g, (old, mark, name) =>
    tables[name] ? `${mark}${tables[name]}\n\n` : old
  )
  writeFileSync(page, await format(text, { parser: "markdown" }))
  writeFileSync(new URL("performance.svg", page), chartOf(results))
}
