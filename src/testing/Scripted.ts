import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { conversationProblem } from "../domain/Conversation.js"
import { isSurefootError, type ProviderError, RequestRejected } from "../domain/Errors.js"
import type { Json } from "../domain/Json.js"
import type { Delta, ModelInfo, ModelReply, ModelRequest, ReplyPart } from "../domain/Model.js"
import { Hooks } from "../services/Hooks.js"
import { Provider, type ProviderService } from "../services/Provider.js"
import { Sandbox } from "../services/Sandbox.js"
import type { Store } from "../services/Store.js"
import * as InMemory from "../stores/InMemory.js"

/** A call for the model to make. A string as `input` is sent as the raw arguments. */
export interface Call {
  readonly name: string
  readonly input?: Json
  readonly id?: string
}

/** What the model does in one step: say a text, give a fuller reply, or fail. */
export type Reply =
  | string
  | ProviderError
  | (Partial<Omit<ModelReply, "content">> & {
      /** An array is streamed piece by piece. */
      readonly text?: string | ReadonlyArray<string>
      readonly reasoning?: string
      readonly calls?: ReadonlyArray<Call>
    })

/** A reply, or a way to work one out from the request. */
export type Step = Reply | ((request: ModelRequest) => Reply | Effect.Effect<Reply, ProviderError>)

/** A scripted model, the requests that it has had, and layers that provide it. */
export interface Model {
  /** Every request so far, in order. */
  readonly requests: ReadonlyArray<ModelRequest>
  readonly provider: ProviderService
  /** The `Provider` alone. */
  readonly providerLayer: Layer.Layer<Provider>
  /** All four services: this model, a store in memory, no sandbox and no hooks. Provide a layer inside it to swap one. */
  readonly layer: Layer.Layer<Provider | Store | Sandbox | Hooks>
}

/** A reply that makes one call. */
export const call = (name: string, input: Json = {}): Reply => ({ calls: [{ name, input }] })

const play = (reply: Exclude<Reply, ProviderError>): { deltas: Array<Delta>; reply: ModelReply } => {
  const { text = [], reasoning, calls = [], ...rest } = typeof reply === "string" ? { text: reply } : reply
  const pieces = typeof text === "string" ? [text] : text
  const deltas: Array<Delta> = pieces.map((text) => ({ _tag: "TextDelta", text }))
  const content: Array<ReplyPart> = pieces.length > 0 ? [{ type: "text", text: pieces.join("") }] : []
  if (reasoning !== undefined) {
    deltas.unshift({ _tag: "ReasoningDelta", text: reasoning })
    content.unshift({ type: "reasoning", text: reasoning })
  }
  for (const { id, name, input = {} } of calls) {
    content.push({ type: "call", id, name, arguments: typeof input === "string" ? input : JSON.stringify(input) })
  }
  return {
    deltas,
    reply: { ...rest, content, finish: ("finish" in rest && rest.finish) || (calls.length > 0 ? "calls" : "stop") }
  }
}

/**
 * A model that follows a script: a list with one step for each request, or one function for all. It refuses the
 * conversations that vendors refuse, and dies when asked past the end of its list.
 */
export const make = (script: ReadonlyArray<Step> | Exclude<Step, Reply>, info?: Partial<ModelInfo>): Model => {
  const requests: Array<ModelRequest> = []

  const next = (request: ModelRequest): Effect.Effect<Reply, ProviderError> => {
    const step = typeof script === "function" ? script : script[requests.length]
    requests.push(request)
    const problem = conversationProblem(request.messages)
    if (problem !== undefined)
      return new RequestRejected({ reason: "invalid", message: `A vendor would refuse this request: ${problem}.` })
    if (step === undefined) return Effect.dieMessage(`The script has no reply for request ${requests.length}.`)
    const reply = typeof step === "function" ? step(request) : step
    return Effect.isEffect(reply) ? reply : Effect.succeed(reply)
  }

  const provider: ProviderService = {
    model: { provider: "scripted", id: "scripted", ...info },
    respond: (request, emit) =>
      Effect.gen(function* () {
        const scripted = yield* next(request)
        if (isSurefootError(scripted)) return yield* scripted
        const { deltas, reply } = play(scripted)
        for (const delta of deltas) yield* emit([delta])
        return reply
      })
  }
  const providerLayer = Layer.succeed(Provider, provider)
  return {
    requests,
    provider,
    providerLayer,
    layer: Layer.mergeAll(providerLayer, InMemory.layer, Sandbox.none, Hooks.none)
  }
}
