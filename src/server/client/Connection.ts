import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { decode, EncodedError } from "../../domain/errors/codec.js"
import { ActorForbidden, InvalidInput, ServerUnavailable, type SurefootError } from "../../domain/Errors.js"
import { type Json, parseJson, toJson } from "../../domain/Json.js"
import { hasShape } from "../../domain/Shape.js"
import { excerpt, messageOf } from "../../domain/Text.js"

export interface ConnectionOptions {
  /** Where the routes are mounted, without `/v1`. */
  readonly url: string
  /** A token, or an Effect that yields one for each request. A page that signs in with a cookie has none. */
  readonly token?: Redacted.Redacted | Effect.Effect<Redacted.Redacted, ActorForbidden> | undefined
  /** In place of the global `fetch`. */
  readonly fetch?: typeof globalThis.fetch | undefined
}

export interface Call {
  readonly method: "GET" | "POST" | "DELETE"
  readonly path: string
  readonly query?: object
  readonly body?: object
}

export const unreachable = (cause: unknown): ServerUnavailable =>
  new ServerUnavailable({ reason: "connect", message: `The server could not be reached: ${messageOf(cause)}`, cause })

export const foreign = (text: string, status?: number): ServerUnavailable =>
  new ServerUnavailable({
    reason: status !== undefined && status >= 502 && status <= 504 ? "connect" : "protocol",
    status,
    message: `The answer${status === undefined ? "" : `, with status ${status},`} is not a Surefoot server's: ${excerpt(text, 200) || "it is empty."}`
  })

const isEncodedError = Schema.is(EncodedError)

const textOf = (response: Response) => Effect.tryPromise({ try: () => response.text(), catch: unreachable })

const bearer = (given: NonNullable<ConnectionOptions["token"]>): Effect.Effect<string, ActorForbidden> =>
  Effect.gen(function* () {
    const token = Redacted.value(Redacted.isRedacted(given) ? given : yield* given).trim()
    // fetch would quote it in its complaint.
    if (/^[\x21-\x7e]+$/.test(token)) return `Bearer ${token}`
    return yield* new ActorForbidden({ message: "The token is empty, or cannot be a header." })
  })

/** Sends a request, which is aborted when the scope closes. A failure comes back as the class that the server raised. */
export const send = (
  options: ConnectionOptions,
  { method, path, query = {}, body }: Call
): Effect.Effect<Response, SurefootError, Scope.Scope> =>
  Effect.gen(function* () {
    const authorization = options.token && (yield* bearer(options.token))
    const json = yield* Either.mapLeft(
      toJson(body),
      (why) => new InvalidInput({ reason: "content", message: `In the request, ${why}.` })
    )
    const given = Object.entries(query).flatMap(([name, value]): Array<[string, string]> =>
      value === undefined ? [] : [[name, String(value)]]
    )
    const { signal } = yield* Effect.acquireRelease(
      Effect.sync(() => new AbortController()),
      (controller) => Effect.sync(() => controller.abort())
    )
    const { fetch = globalThis.fetch } = options
    const response = yield* Effect.tryPromise({
      try: () =>
        fetch(
          `${options.url.replace(/\/+$/, "")}/v1${path}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`,
          {
            method,
            signal,
            redirect: "error",
            headers: { ...(authorization && { authorization }), ...(body && { "content-type": "application/json" }) },
            ...(body && { body: JSON.stringify(json) })
          }
        ),
      catch: unreachable
    })
    if (response.ok) return response
    const text = yield* textOf(response)
    const error = Option.filter(Either.getRight(parseJson(text)), isEncodedError)
    return yield* Option.isSome(error) ? decode(error.value) : foreign(text, response.status)
  })

export const sendForText = (options: ConnectionOptions, call: Call): Effect.Effect<string, SurefootError> =>
  Effect.scoped(Effect.flatMap(send(options, call), textOf))

/** Sends a request whose answer is JSON. Fields that a later release adds are kept. */
export const sendFor = <A>(
  options: ConnectionOptions,
  call: Call,
  schema: Schema.Schema<A>
): Effect.Effect<A, SurefootError> =>
  Effect.flatMap(sendForText(options, call), (text) => {
    const json: Json | undefined = Either.getOrUndefined(parseJson(text))
    return hasShape(schema)(json) ? Effect.succeed(json) : foreign(text)
  })

export const sessionPath = (session: string, action = ""): string =>
  `/sessions/${encodeURIComponent(session.toWellFormed())}${action}`
