import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"

/** Its headers hold credentials. */
export interface HttpRequest {
  /** It is a POST unless this is set, which it is only to ask Ollama for its window. The body is then empty. */
  readonly method?: "GET" | undefined
  readonly url: URL
  readonly headers: Readonly<Record<string, string>>
  readonly body: Uint8Array
}

/** Names are in lower case. */
export type ResponseHeaders = Readonly<Record<string, string | ReadonlyArray<string> | undefined>>

/** Hears one response: `head`, then `data` for each chunk, then `end`. `fail` can come at any point. */
export interface Listener {
  readonly head: (status: number, headers: ResponseHeaders) => void
  /** Gives `false` when the reader is behind: send no more until the connection's `resume`. */
  readonly data: (chunk: Uint8Array) => boolean
  readonly end: () => void
  readonly fail: (cause: unknown) => void
}

/** A request in flight. */
export interface Connection {
  readonly resume: () => void
  /** Called once. After a `whole` reply, what is left may be drained so that the socket can be used again. */
  readonly close: (whole: boolean) => void
}

/** What a transport implements. */
export interface TransportService {
  /** Starts a request. It follows no redirect, and leaves timeouts and retries to its caller. */
  readonly send: (request: HttpRequest, listener: Listener) => Effect.Effect<Connection>
}

/** Carries requests to a model's server. It is optional, and looked up when a provider's layer is built. */
export class Transport extends Context.Tag("surefoot/Transport")<Transport, TransportService>() {}
