// Whether web_fetch keeps the numbers and code lines of real pages, and its cost at ten times their size.
// node --expose-gc test/bench/pages.js FOLDER
// Each folder in FOLDER has a page as source.html and its main content as expected.html, as mozilla/readability's tests do.
import * as Effect from "effect/Effect"
import { DomUtils, parseDocument } from "htmlparser2"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { MIMEType } from "node:util"
import { readable } from "../../dist/tools/web/readable.js"

const [folder] = process.argv.slice(2)
const type = new MIMEType("text/html; charset=utf-8")
const convert = (html) => Effect.runPromise(readable(Buffer.from(html), type, new URL("http://127.0.0.1/"), Infinity))

const inline = /^(a|b|i|em|strong|span|code|tt|u|font|abbr|var|kbd|samp|small|mark|time|cite|acronym|wbr)$/
const textOf = (node, inCode) => {
  if (node.type === "text") return node.data
  if (node.name === "br") return "\n"
  if (!node.children || /^(script|style|svg|noscript|template|annotation)$/.test(node.name)) return ""
  const edge = inline.test(node.name) || (inCode && !/^(div|p)$/.test(node.name)) ? "" : "\n"
  return edge + node.children.map((child) => textOf(child, inCode)).join("") + edge
}
const numbersIn = (text) => text.match(/\d+(?:[.,]\d+)*/g) ?? []
const squeezed = (line) => line.replace(/\s+/g, "")

const sources = []
const total = { pages: 0, whole: 0, numbers: 0, lostNumbers: 0, lines: 0, lostLines: 0 }
for (const name of readdirSync(folder)) {
  const [source, expected] = ["source", "expected"].map((file) =>
    readFileSync(join(folder, name, `${file}.html`), "utf8")
  )
  const main = parseDocument(expected)
  const markdown = await convert(source)
  const left = new Map()
  for (const number of numbersIn(markdown.replace(/\]\([^)\s]*\)/g, "]"))) left.set(number, (left.get(number) ?? 0) + 1)
  const numbers = numbersIn(textOf(main))
  const lostNumbers = numbers.filter((number) => left.set(number, (left.get(number) ?? 0) - 1).get(number) < 0)
  const kept = new Set(markdown.split("\n").flatMap((line) => [line, line.replace(/^\s*> /, "")].map(squeezed)))
  const blocks = DomUtils.getElementsByTagName("pre", main)
  const lines = blocks.flatMap((block) => textOf(block, true).split("\n").map(squeezed).filter(Boolean))
  const lostLines = lines.filter((line) => !kept.has(line))
  const lost = [...lostNumbers, ...lostLines]
  if (lost.length > 0) console.log(name, lost.length, lost.slice(0, 6))
  total.pages++
  total.whole += Number(lost.length === 0)
  for (const [key, { length }] of Object.entries({ numbers, lostNumbers, lines, lostLines })) total[key] += length
  sources.push(source)
}
console.log(total)

const costOf = async (times) => {
  const cost = { micros: 0, bytes: 0 }
  for (const source of sources) {
    const html = source.repeat(times)
    gc()
    const [before, heap] = [process.cpuUsage(), process.memoryUsage().heapUsed]
    await convert(html)
    const { user, system } = process.cpuUsage(before)
    cost.micros += user + system
    cost.bytes += process.memoryUsage().heapUsed - heap
  }
  return cost
}
const [small, large] = [await costOf(1), await costOf(10)]
console.log(
  `Ten times the size: ${(large.micros / small.micros).toFixed(1)} times the CPU, ${(large.bytes / small.bytes).toFixed(1)} times the heap`
)
