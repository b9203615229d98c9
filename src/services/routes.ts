import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RcMap from "effect/RcMap"
import type * as Scope from "effect/Scope"
import { type InvalidConfig, ModelUnavailable, type ProviderError } from "../domain/Errors.js"
import { durationSetting } from "../domain/Settings.js"
import { Provider } from "./Provider.js"
import type { RouterOptions, RouterService } from "./Router.js"

/** A run cannot fail with `InvalidConfig`. The route's name is left out, since it may be made from a key. */
const toProviderError = (error: InvalidConfig | ProviderError): ProviderError =>
  error._tag === "InvalidConfig"
    ? new ModelUnavailable({
        reason: "load",
        message: `The model that the router chose could not be set up: ${error.message}`,
        remedy: error.remedy,
        cause: error
      })
    : error

/** Builds each route's layer once, and keeps it while it is in use. */
export const make = <Name extends string, R, R2>(
  options: RouterOptions<Name, R, R2>
): Effect.Effect<RouterService, InvalidConfig, R | R2 | Scope.Scope> =>
  Effect.gen(function* () {
    const services = yield* Effect.context<R | R2>()
    const providers = yield* RcMap.make({
      idleTimeToLive: yield* durationSetting("idleTimeout", options.idleTimeout ?? "10 minutes"),
      // A route is shared, so it is built with the router's services alone, and never with one turn's.
      lookup: (name: Name) =>
        Effect.scopeWith((scope) =>
          Layer.buildWithScope(options.provider(name), scope).pipe(
            Effect.mapBoth({ onSuccess: (built) => Context.get(built, Provider), onFailure: toProviderError }),
            Effect.mapInputContext((_: Context.Context<never>) => services)
          )
        )
    })
    return {
      route: (step) =>
        Effect.suspend(() => options.route(step)).pipe(
          Effect.mapInputContext((current: Context.Context<never>) => Context.merge(services, current)),
          Effect.flatMap((name) =>
            name === undefined
              ? Effect.succeed(undefined)
              : Effect.onError(RcMap.get(providers, name), (cause) =>
                  // One that failed is built again by the next step that takes it.
                  Cause.isInterruptedOnly(cause) ? Effect.void : RcMap.invalidate(providers, name)
                )
          )
        )
    }
  })
