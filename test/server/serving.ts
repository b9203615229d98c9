import { Effect, Layer, Redacted } from "effect"
import * as Client from "surefoot/client"
import * as Server from "surefoot/server"

export const tokens = {
  ann: "token-of-ann-0123456789",
  bob: "token-of-bob-0123456789",
  root: "token-of-root-0123456789"
}

const known = Server.Authenticator.tokens(
  Object.entries(tokens).map(([id, token]) => ({ id, token: Redacted.make(token), operator: id === "root" }))
)

/** It names no actor, so that no test logs the warning of a server with no policy. */
export const authenticator = Layer.provide(
  Layer.effect(
    Server.Authenticator,
    Effect.map(Server.Authenticator, (service) => ({ ...service, actors: [] }))
  ),
  known
)

/** Serves agents on the services in context, until the scope closes. `client` and `call` act as ann unless told. */
export const serve = (agents, options = {}) =>
  Effect.map(Effect.provide(Server.listen(agents, { port: 0, drain: 50, ...options }), authenticator), ({ url }) => {
    const as = (actor, extra = {}) => Client.make({ url, token: Redacted.make(tokens[actor]), ...extra })
    const call = (method, path, body?, headers = {}) =>
      Effect.promise(() =>
        fetch(url + path, {
          method,
          headers: { authorization: `Bearer ${tokens.ann}`, ...headers },
          body: typeof body === "object" ? JSON.stringify(body) : body
        })
      )
    return { url, as, call, client: as("ann") }
  })
