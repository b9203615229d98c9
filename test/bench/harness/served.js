// The agent that the server's benchmark serves. A prompt is the number of turns that must be streaming before any goes
// on, or "flood".
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Agent, Provider } from "../../../dist/index.js"

export const words = Array.from({ length: 50 }, (_, index) => `${index} `)

let waiting = 0
let gate = Effect.unsafeMakeLatch()

const respond = ({ messages }, emit) =>
  Effect.gen(function* () {
    const prompt = messages[0].content[0].text
    const mine = gate
    if (prompt === "flood" || ++waiting === Number(prompt)) {
      waiting = 0
      gate = Effect.unsafeMakeLatch()
      yield* mine.open
    }
    yield* mine.await
    const said = prompt === "flood" ? Array(160).fill("x".repeat(100_000)) : words
    for (const text of said) yield* Effect.zipRight(emit([{ _tag: "TextDelta", text }]), Effect.sleep(10))
    return { content: [{ type: "text", text: prompt === "flood" ? "x" : said.join("") }], finish: "stop" }
  })

export const layer = Layer.succeed(Provider, { model: { provider: "bench", id: "bench" }, respond })

export default Agent.make({ name: "bench" })
