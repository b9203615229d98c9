// Recall by words on LoCoMo (github.com/snap-research/locomo), and its time among 100,000 facts.
// node test/bench/recall.js FOLDER [DIST…]
// FOLDER has the ten conversations of locomo10.zip. Each DIST is a build to measure: by default, this one.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"

const [folder, ...given] = process.argv.slice(2)
const builds = given.length > 0 ? given : [join(import.meta.dirname, "../../dist")]
const turnsIn = (evidence) => String(evidence).match(/D\d+:\d+/g) ?? []

// A fact is one of the data set's observations. A question counts if some fact was drawn from a turn that answers it.
const conversations = readdirSync(folder).map((name) => {
  const data = JSON.parse(readFileSync(join(folder, name), "utf8"))
  const facts = Object.entries(data)
    .filter(([key]) => /^session_\d+_observation$/.test(key))
    .flatMap(([, speakers]) => Object.values(speakers).flat())
    .map(([text, evidence]) => ({ text, turns: turnsIn(evidence) }))
  const questions = data.qa
    .filter(({ category }) => category !== 5)
    .map(({ question, evidence }) => ({
      question,
      wanted: facts
        .filter(({ turns }) => turnsIn(evidence).some((turn) => turns.includes(turn)))
        .map(({ text }) => text)
    }))
    .filter(({ wanted }) => wanted.length > 0)
  return { scope: { user: name }, facts, questions }
})
const everyFact = conversations.flatMap(({ facts }) => facts)
const everyQuestion = conversations.flatMap(({ questions }) => questions)
const large = { user: "large" }

const measure = (directory) =>
  Effect.gen(function* () {
    const rows = []
    for (const [index, build] of builds.entries()) {
      const load = (file) => Effect.promise(() => import(resolve(build, file)))
      const [Memory, Sqlite] = [yield* load("memory/Memory.js"), yield* load("stores/Sqlite.js")]
      const layer = Layer.provide(Memory.layer(), Sqlite.layer({ path: join(directory, `${index}.db`) }))
      const memory = yield* Effect.provide(Memory.Memory, yield* Layer.build(layer))
      const places = []
      for (const { scope, facts, questions } of conversations) {
        yield* memory.rememberAll(scope, facts)
        for (const { question, wanted } of questions) {
          places.push((yield* memory.recall(scope, question)).findIndex(({ text }) => wanted.includes(text)))
        }
      }
      const within = (count) => (100 * places.filter((place) => place >= 0 && place < count).length) / places.length
      for (let from = 0; from < (process.env.QUALITY_ONLY ? 0 : 100_000); from += 5000) {
        const numbered = (_, n) => ({ text: `${everyFact[(from + n) % everyFact.length].text} ${from + n}` })
        yield* memory.rememberAll(large, Array.from({ length: 5000 }, numbered))
      }
      rows.push({ build, memory, found: [1, 5, 10].map((count) => within(count).toFixed(1)).join(" / "), micros: 0 })
    }
    // Taking turns spreads the machine's other work evenly.
    const sample = everyQuestion.filter((_, index) => index % 10 === 0)
    for (const { question } of sample) {
      for (const row of rows) {
        const before = process.cpuUsage()
        yield* row.memory.recall(large, question)
        const { user, system } = process.cpuUsage(before)
        row.micros += user + system
      }
    }
    console.log(`${everyFact.length} facts, ${everyQuestion.length} questions`)
    for (const { build, found, micros } of rows) {
      console.log(
        `${build}: ${found}% in the first 1 / 5 / 10; ${(micros / sample.length / 1000).toFixed(1)} ms of CPU among 100,000`
      )
    }
  })

const directory = mkdtempSync(join(tmpdir(), "surefoot-bench-"))
await Effect.runPromise(Effect.scoped(measure(directory))).finally(() => rmSync(directory, { recursive: true }))
