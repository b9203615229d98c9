// What default redaction changes in ordinary files, and how many planted secrets it finds among them.
// node test/bench/redactionRates.js FILE…   It prints each distinct match, for a reader to judge.
import * as Effect from "effect/Effect"
import { readFileSync } from "node:fs"
import * as Redaction from "../../dist/hooks/Redaction.js"
import { plantedSecrets, randomFrom } from "../hooks/planted.js"

const hook = await Effect.runPromise(Redaction.make({ maxMatches: 1e6 }))
const redact = (output) => Effect.runSync(hook.afterTool({ output })).output
const texts = process.argv.slice(2).map((file) => readFileSync(file, "utf8"))

const matches = new Map()
const before = process.cpuUsage()
for (const text of texts) {
  const pieces = redact(text).split(/\[redacted:(\w+)\]/)
  for (let index = 1, at = pieces[0].length; index < pieces.length; index += 2) {
    const end = text.indexOf(pieces[index + 1].slice(0, 30), at + 1)
    const match = `${pieces[index]} ${JSON.stringify(text.slice(at, Math.min(end, at + 80)))}`
    matches.set(match, (matches.get(match) ?? 0) + 1)
    at = end + pieces[index + 1].length
  }
}
const { user, system } = process.cpuUsage(before)
for (const [match, count] of [...matches].sort()) console.log(count, match)
const megabytes = texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0) / 1e6
const count = [...matches.values()].reduce((sum, more) => sum + more, 0)
console.log(`${count} matches in ${megabytes.toFixed(1)} MB, in ${((user + system) / 1e6).toFixed(1)} s of CPU`)

const random = randomFrom(20)
const planted = Array.from({ length: 30 }, () => plantedSecrets(random)).flat()
const missed = planted.filter(({ text, secret }) => {
  const host = texts[Math.floor(random() * texts.length)]
  const from = Math.floor(random() * host.length)
  const [head, tail] = [host.slice(from, from + random() * 9000), host.slice(from, from + 500)]
  return redact(`${head}\n${text}\n${tail}`).includes(secret)
})
console.log(
  `${planted.length - missed.length} of ${planted.length} planted secrets hidden`,
  ...missed.map(({ text }) => text)
)
