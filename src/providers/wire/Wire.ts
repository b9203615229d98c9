import type * as Effect from "effect/Effect"
import type * as Either from "effect/Either"
import type { ProviderError, RequestRejected } from "../../domain/Errors.js"
import type { JsonObject } from "../../domain/Json.js"
import type { ModelInfo, ModelRequest } from "../../domain/Model.js"
import type { Family } from "../families/Families.js"
import type { Credentials } from "./Endpoint.js"
import type { ReplyBuilder } from "./ReplyBuilder.js"
import type { Preset } from "./Presets.js"
import type { HttpRequest } from "./Transport.js"

/** The model that a wire is set up for. */
export interface Target {
  readonly provider: string
  readonly id: string
  readonly preset: Preset
  readonly family: Family
  /** The key of this server's own `providerData`. */
  readonly signer: string
}

export interface Encoded {
  readonly body: Uint8Array
  /** Turns an answer to the fitted output schema back into an answer to the original. */
  readonly restore?: ((text: string) => string) | undefined
  /** Stands for everything before the reply, where the reply's signatures are bound to that. */
  readonly history?: number | undefined
  readonly longCache?: boolean | undefined
}

/** Fills one builder from one response. */
export interface Reader {
  /** Reads one event of a stream. */
  readonly frame: (frame: JsonObject) => void
  /** Reads the body from a server that ignored `stream`. */
  readonly whole: (body: JsonObject) => void
  /** Hears the `[DONE]` that some streams end with. */
  readonly done?: () => void
}

/** A vendor's protocol as pure functions. Sockets, time and retries are the client's. */
export interface Wire {
  /** Follows the base URL, and may have a query. */
  readonly path: string
  readonly headers?: Readonly<Record<string, string>>
  /** The header that takes the key as it is. Without one, the key is a bearer token. */
  readonly keyHeader?: string
  /** Sent with an access token that takes the key's place. */
  readonly bearerHeaders?: Readonly<Record<string, string>>
  /** Gives the headers that a cloud's own credentials add to a request, in place of a key. */
  readonly authorize?: ((request: HttpRequest) => Effect.Effect<Credentials, ProviderError>) | undefined
  /** Turns one response's binary frames into an event stream. It gives nothing for bytes that are damaged. */
  readonly unframe?: () => (bytes: Uint8Array) => Uint8Array | undefined
  /** It keeps signed thinking to the history that it was made after. */
  readonly bindsThinking?: boolean
  /** What this model enforces, where that depends on the model and not on the server. */
  readonly nativeOutput?: ModelInfo["nativeOutput"]
  readonly encode: (request: ModelRequest) => Either.Either<Encoded, RequestRejected>
  readonly reader: (builder: ReplyBuilder, request: Encoded) => Reader
}
