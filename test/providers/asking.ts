import { Effect, Layer } from "effect"
import { type Delta, type ModelInfo, type ModelRequest, Provider, type ProviderService } from "surefoot"

export const requestOf = (text: string, rest: Partial<ModelRequest> = {}): ModelRequest => ({
  session: "s",
  step: 1,
  instructions: "",
  messages: [{ role: "user", content: [{ type: "text", text }] }],
  tools: [],
  ...rest
})

/** Asks the `Provider` once, and gives the reply with the deltas that came before it. */
export const ask = (text = "Hi", rest: Partial<ModelRequest> = {}) =>
  Effect.gen(function* () {
    const deltas: Array<Delta> = []
    const provider = yield* Provider
    const reply = yield* provider.respond(requestOf(text, rest), (chunk) => Effect.sync(() => deltas.push(...chunk)))
    const said = reply.content.map((part) => (part.type === "text" ? part.text : "")).join("")
    return { ...reply, deltas, text: said }
  })

export const says = (text: string, rest = {}) => ({
  content: [{ type: "text" as const, text }],
  finish: "stop",
  ...rest
})

export const providerOf = (respond: ProviderService["respond"], model: Partial<ModelInfo> = {}) =>
  Layer.succeed(Provider, { model: { provider: "test", id: "model", ...model }, respond })
