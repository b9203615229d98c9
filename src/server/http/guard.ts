import type * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SurefootError } from "../../domain/Errors.js"
import type { group } from "../Api.js"
import type { Actor, AuthenticatorService } from "../Authenticator.js"
import type { Host } from "../Host.js"
import { type AccessOptions, authenticate, checkOrigin, failure, type Request, type Response } from "./exchange.js"

/** Who the request is from. A route that anyone may call has none. */
export class CurrentActor extends Context.Tag("surefoot/server/CurrentActor")<CurrentActor, Actor>() {}

type RouteName = HttpApiGroup.HttpApiGroup.Endpoints<typeof group>["name"]

/** Who may call each route: anyone, any actor with a token, or the owner of the session in its path. */
const callers: Record<RouteName, "anyone" | "actor" | "owner"> = {
  health: "anyone",
  ready: "anyone",
  agents: "actor",
  list: "actor",
  // For these four, the host checks the session's owner.
  prompt: "actor",
  agUi: "actor",
  aiSdk: "actor",
  events: "actor",
  get: "owner",
  remove: "owner",
  resume: "owner",
  steer: "owner",
  signal: "owner",
  cancel: "owner",
  reconcile: "owner",
  fork: "owner",
  export: "owner"
}

export interface GuardedRequest {
  readonly request: Request
  readonly path?: { readonly session?: string; readonly agent?: string }
}

/** Runs `respond` if the caller may use the route. A refusal or a failure becomes its response. */
export type Guard = (
  route: RouteName,
  given: GuardedRequest,
  respond: Effect.Effect<Response, SurefootError, CurrentActor | Scope.Scope>
) => Effect.Effect<Response, never, Scope.Scope>

export const makeGuard =
  (host: Host, authenticator: AuthenticatorService, access: AccessOptions): Guard =>
  (route, { request, path }, respond) => {
    const response = Effect.mapError(respond, failure)
    // The probes' handlers do not ask for an actor.
    if (callers[route] === "anyone") return Effect.merge(response as Effect.Effect<Response, Response, Scope.Scope>)
    return Effect.gen(function* () {
      yield* Effect.mapError(checkOrigin(request, access), failure)
      const actor = yield* authenticate(request, authenticator)
      if (callers[route] === "owner") yield* Effect.mapError(host.authorize(actor, path?.session ?? ""), failure)
      return yield* Effect.provideService(response, CurrentActor, actor)
    }).pipe(Effect.merge)
  }
