import type * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SurefootError } from "../../domain/Errors.js"
import type { group } from "../Api.js"
import type { AuthenticatorService } from "../Authenticator.js"
import type { Access, Opened } from "../authority/Access.js"
import type { Host } from "../Host.js"
import { type AccessOptions, authenticate, checkOrigin, failure, type Request, type Response } from "./exchange.js"

/** The actor that the request is from, and its way to the store. A route that anyone may call has none. */
export class CurrentAccess extends Context.Tag("surefoot/server/CurrentAccess")<CurrentAccess, Access>() {}

/** The session in the request's path. */
export class CurrentSession extends Context.Tag("surefoot/server/CurrentSession")<CurrentSession, Opened>() {}

export type Guarded = CurrentAccess | CurrentSession

type RouteName = HttpApiGroup.HttpApiGroup.Endpoints<typeof group>["name"]

/**
 * Who gets as far as each route's handler: anyone, any actor, or one who may read the session in its path. The handler
 * asks the policy about the action itself, since that depends on the body.
 */
const callers: Record<RouteName, "anyone" | "actor" | "reader"> = {
  health: "anyone",
  ready: "anyone",
  agents: "actor",
  list: "actor",
  spending: "actor",
  prompt: "actor",
  agUi: "actor",
  aiSdk: "actor",
  events: "reader",
  get: "reader",
  remove: "reader",
  resume: "reader",
  steer: "reader",
  signal: "reader",
  cancel: "reader",
  reconcile: "reader",
  revoke: "reader",
  fork: "reader",
  export: "reader"
}

export interface GuardedRequest {
  readonly request: Request
  readonly path?: { readonly session?: string; readonly agent?: string }
}

/** Runs `respond` if the caller may use the route. A refusal or a failure becomes its response. */
export type Guard = (
  route: RouteName,
  given: GuardedRequest,
  respond: Effect.Effect<Response, SurefootError, Guarded | Scope.Scope>
) => Effect.Effect<Response, never, Scope.Scope>

export const makeGuard =
  (host: Host, authenticator: AuthenticatorService, options: AccessOptions): Guard =>
  (route, { request, path }, respond) => {
    // A handler asks only for what its row provides.
    const handle = respond as Effect.Effect<Response, SurefootError, Scope.Scope>
    if (callers[route] === "anyone") return Effect.merge(Effect.mapError(handle, failure))
    return Effect.gen(function* () {
      yield* Effect.mapError(checkOrigin(request, options), failure)
      const access = host.accessOf(yield* authenticate(request, authenticator, options))
      const handled: Effect.Effect<Response, SurefootError, Scope.Scope> =
        callers[route] === "reader"
          ? Effect.provideServiceEffect(handle, CurrentSession, access.open(path?.session ?? ""))
          : handle
      return yield* handled.pipe(
        Effect.provideService(CurrentAccess, access),
        Effect.mapError((error) => failure(error, access.view.error))
      )
    }).pipe(Effect.merge)
  }
