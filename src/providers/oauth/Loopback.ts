import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import { createServer } from "node:http"
import type { ProviderUnauthorized } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import { oauthFailed } from "./TokenEndpoint.js"

export interface Listener {
  /** With the port that was given, where it was asked for as 0. */
  readonly redirectUri: string
  /** The first request that brings `state` back. Any page may call a loopback port, so no other ends the wait. */
  readonly callback: Effect.Effect<URL>
}

/** Listens on a loopback address for the browser's return. */
export const listen = (
  redirectUri: string,
  state: string
): Effect.Effect<Listener, ProviderUnauthorized, Scope.Scope> =>
  Effect.gen(function* () {
    const url = new URL(redirectUri)
    const callback = yield* Deferred.make<URL>()
    const server = createServer((request, response) => {
      const asked = URL.parse(request.url ?? "", url.origin)
      const isOurs = asked?.pathname === url.pathname && asked.searchParams.get("state") === state
      response.writeHead(isOurs ? 200 : 404, { "content-type": "text/plain", "cache-control": "no-store" })
      if (isOurs) response.once("close", () => Deferred.unsafeDone(callback, Exit.succeed(asked)))
      response.end(isOurs ? "You can close this window." : "Not found.")
    })
    yield* Effect.acquireRelease(
      Effect.async<void, ProviderUnauthorized>((resume) => {
        server.on("error", (cause) =>
          resume(oauthFailed(`Cannot listen at ${url.origin}: ${messageOf(cause)}`, { cause }))
        )
        server.listen(Number(url.port || 80), url.hostname.replace(/[[\]]/g, ""), () => resume(Effect.void))
      }),
      () => Effect.async((resume) => server.close(() => resume(Effect.void)).closeAllConnections())
    )
    const address = server.address()
    const port = typeof address === "object" ? address?.port : url.port
    // A server compares the text, so it is kept as the user wrote it.
    return { redirectUri: redirectUri.replace(/:0(?=\/|$)/, `:${port}`), callback: Deferred.await(callback) }
  })
