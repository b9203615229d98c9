import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Undici from "undici"
import { readAtMost } from "../../domain/BoundedBuffer.js"
import { ToolFailure } from "../../domain/Errors.js"
import { excerpt, messageOf } from "../../domain/Text.js"

export const refuse = (message: string): ToolFailure => new ToolFailure({ message })

export const unreadable = ({ essence }: { readonly essence: string }): ToolFailure =>
  refuse(`The page is ${excerpt(essence, 100)}, and only text, HTML and PDF can be read.`)

/** `fetch` says "fetch failed", and keeps the reason in the cause. */
const reasonOf = (error: unknown): unknown =>
  error instanceof AggregateError ? error.errors[0] : error instanceof Error && error.cause ? error.cause : error

const attempt = <A>(peer: string, work: () => Promise<A>): Effect.Effect<A, ToolFailure> =>
  Effect.tryPromise({
    try: work,
    catch: (error) => {
      const cause = reasonOf(error)
      return cause instanceof ToolFailure
        ? cause
        : new ToolFailure({ message: `The request to ${peer} failed: ${excerpt(messageOf(cause))}`, cause })
    }
  })

/** Sends one request, on connections that close with the scope. It follows no redirect. `peer` is for messages. */
export const send = (
  peer: string,
  url: URL,
  request: { readonly headers: Readonly<Record<string, string>>; readonly body?: string | undefined },
  connections: (undici: typeof Undici) => Effect.Effect<Undici.Dispatcher, ToolFailure>
): Effect.Effect<Undici.Response, ToolFailure, Scope.Scope> =>
  Effect.gen(function* () {
    const undici = yield* Effect.promise(() => import("undici"))
    const dispatcher = yield* Effect.acquireRelease(connections(undici), (dispatcher) =>
      Effect.promise(() => dispatcher.destroy())
    )
    const { body } = request
    const headers = { "user-agent": "surefoot", ...request.headers }
    return yield* attempt(peer, () =>
      undici.fetch(url, { dispatcher, headers, redirect: "manual", ...(body && { method: "POST", body }) })
    )
  })

/** Reads a body, counting its bytes after decompression, and stops as soon as there are too many. */
export const bodyOf = (peer: string, response: Undici.Response, maxBytes: number): Effect.Effect<Buffer, ToolFailure> =>
  attempt(peer, () => readAtMost(response.body, maxBytes)).pipe(
    Effect.filterOrFail(
      (body) => body !== undefined,
      () => refuse(`The reply of ${peer} is larger than the limit of ${maxBytes} bytes.`)
    )
  )

/** Puts a limit on the time of a whole call. */
export const within =
  (millis: number) =>
  <A>(call: Effect.Effect<A, ToolFailure, Scope.Scope>): Effect.Effect<A, ToolFailure> =>
    Effect.timeoutFail(Effect.scoped(call), {
      duration: millis,
      onTimeout: () => refuse(`Stopped at the time limit of ${millis} ms.`)
    })
