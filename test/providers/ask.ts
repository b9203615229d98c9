import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type Delta, type Message, type ModelRequest, Provider } from "surefoot"
import * as Model from "surefoot/providers/Model"
import { type HttpRequest, Transport } from "surefoot/providers/Transport"

/** A model for each wire. */
export const wires = {
  chat: "compatible/test",
  responses: "openai/gpt-5.1",
  messages: "anthropic/claude-haiku-4-5",
  gemini: "gemini/gemini-3-pro-preview"
} as const

export const user = (text: string): Message => ({ role: "user", content: [{ type: "text", text }] })

export const requestOf = (request: Partial<ModelRequest> = {}): ModelRequest => ({
  session: "test",
  step: 1,
  instructions: "",
  messages: [user("Hello")],
  tools: [],
  ...request
})

/** Asks the provider once, and keeps what it emitted in `deltas`. */
export const respond = (request: Partial<ModelRequest> = {}, deltas: Array<Delta> = []) =>
  Effect.flatMap(Provider, (provider) =>
    provider.respond(requestOf(request), (emitted) => Effect.sync(() => emitted.forEach((delta) => deltas.push(delta))))
  )

/** A model that is not retried, unless the options say so. */
export const modelAt = (server: { url: string }, model: string = wires.chat, options: Model.Options = {}) =>
  Model.layer(model, { baseUrl: server.url, retries: 0, ...options })

/** A model whose response arrives in exactly these chunks, which a socket cannot promise. */
export const replaying = (model: string, chunks: () => ReadonlyArray<Uint8Array | string>) =>
  modelAt({ url: "http://127.0.0.1/v1" }, model).pipe(
    Layer.provide(
      Layer.succeed(Transport, {
        send: (_, listener) =>
          Effect.sync(() => {
            let open = true
            void (async () => {
              listener.head(200, { "content-type": "text/event-stream" })
              for (const chunk of chunks()) if (open) await listener.data(Buffer.from(chunk))
              listener.end()
            })()
            return { resume: () => {}, close: () => void (open = false) }
          })
      })
    )
  )

export const textIn = (items: ReadonlyArray<object>, kind: string) =>
  items.map((item) => ("text" in item && Object.values(item)[0] === kind ? item.text : "")).join("")

export const run = <A, E, E2>(effect: Effect.Effect<A, E, Provider>, layer: Layer.Layer<Provider, E2>) =>
  Effect.runPromise(Effect.provide(effect, layer))

/** The error of one request. */
export const failure = <E>(layer: Layer.Layer<Provider, E>, request: Partial<ModelRequest> = {}) =>
  Effect.runPromise(Effect.flip(Effect.provide(respond(request), layer)))

export const eachWire = Object.entries(wires)

/** Settings that come from these variables alone. */
export const withVariables = <A, E>(layer: Layer.Layer<A, E>, variables: Record<string, string> = {}) =>
  Layer.provide(layer, Layer.setConfigProvider(ConfigProvider.fromMap(new Map(Object.entries(variables)))))

/** A transport that keeps what a model at a vendor's own address would be sent, and answers 400. */
export const intercepted = <E>(layer: Layer.Layer<Provider, E>, sent: Array<HttpRequest> = []) =>
  Layer.provide(
    layer,
    Layer.succeed(Transport, {
      send: (request, listener) =>
        Effect.sync(() => {
          sent.push(request)
          listener.head(400, {})
          listener.end()
          return { resume: () => {}, close: () => {} }
        })
    })
  )
