import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Runtime from "effect/Runtime"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { InvalidInput, type SurefootError } from "../../domain/Errors.js"
import { decodeShape } from "../../domain/Shape.js"
import { issuesOf } from "../../domain/Text.js"
import type { Store } from "../../services/Store.js"
import type { AuthenticatorService } from "../Authenticator.js"
import type { Access, Opened } from "../authority/Access.js"
import type { Host } from "../Host.js"
import { endpoints, type Given, routeList, type RouteName } from "./endpoints.js"
import {
  type AccessOptions,
  authenticate,
  checkOrigin,
  failure,
  readJson,
  type Request,
  type Response
} from "./exchange.js"

/** The actor that the request is from, and its way to the store. A route that anyone may call has none. */
export class CurrentAccess extends Context.Tag("surefoot/server/CurrentAccess")<CurrentAccess, Access>() {}

/** The session in the request's path. */
export class CurrentSession extends Context.Tag("surefoot/server/CurrentSession")<CurrentSession, Opened>() {}

type Serving = Store | HttpServerRequest | Scope.Scope

export type Handlers = {
  readonly [Name in RouteName]: (
    given: Given<Name>
  ) => Effect.Effect<Response, SurefootError, CurrentAccess | CurrentSession | Serving>
}

/** What the router has decoded. It is all declared as text, so it cannot fail. */
interface Routed {
  readonly params?: { readonly session?: string } | undefined
  readonly query?: object | undefined
  readonly headers?: object | undefined
}

/** Answers a request to a route. A refusal or a failure becomes its response. */
export type Respond = (route: RouteName, request: Request, routed: Routed) => Effect.Effect<Response, never, Serving>

export interface Wiring {
  readonly host: Host
  readonly authenticator: AuthenticatorService
  readonly access: AccessOptions
  readonly maxBodyBytes: number
  /** The server's own, for work that outlives a request. */
  readonly runtime: Runtime.Runtime<never>
}

/** Refuses a field that the schema does not know, since it may be a typo. */
const decodeBody = (payload: Schema.Schema<unknown>) => {
  const decode = decodeShape(Schema.typeSchema(payload), { onExcessProperty: "error" })
  return (body: unknown) =>
    Either.mapLeft(
      decode(body),
      (error) => new InvalidInput({ reason: "content", message: `The body is not valid: ${issuesOf(error)[0]}.` })
    )
}

const bodyDecoders = new Map(routeList.map(([name, { payload }]) => [name, payload && decodeBody(payload)]))

/** Runs a route's handler if the caller may use it. Only then is the body read, as JSON whatever its content type. */
export const guard =
  (handlers: Handlers, { host, authenticator, access: options, maxBodyBytes }: Wiring): Respond =>
  (route, request, routed) => {
    // A handler is given what its row of the table declares, and asks only for what its `caller` provides.
    const handler = handlers[route] as (given: object) => Effect.Effect<Response, SurefootError, Serving>
    const decode = bodyDecoders.get(route)
    const handle = Effect.suspend(() =>
      decode === undefined
        ? handler(routed)
        : readJson(request, maxBodyBytes).pipe(
            Effect.flatMap(decode),
            Effect.flatMap((payload) => handler({ ...routed, payload }))
          )
    )
    const { caller } = endpoints[route]
    if (caller === "anyone") return Effect.merge(Effect.mapError(handle, failure))
    return Effect.gen(function* () {
      yield* Effect.mapError(checkOrigin(request, options), failure)
      const access = host.accessOf(yield* authenticate(request, authenticator, options))
      const handled: typeof handle =
        caller === "reader"
          ? Effect.provideServiceEffect(handle, CurrentSession, access.open(routed.params?.session ?? ""))
          : handle
      return yield* handled.pipe(
        Effect.provideService(CurrentAccess, access),
        Effect.mapError((error) => failure(error, access.view.error))
      )
    }).pipe(Effect.merge)
  }
