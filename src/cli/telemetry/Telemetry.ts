import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { InvalidConfig } from "../../domain/Errors.js"
import * as Settings from "./settings.js"

/** Sends an effect's spans and metrics where the `OTEL_*` variables say. With none set, it loads and changes nothing. */
export const exporting = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E | InvalidConfig> =>
  Effect.gen(function* () {
    const settings = yield* Settings.read
    if (settings === undefined) return yield* effect
    const { layer } = yield* Effect.promise(() => import("./exporters.js"))
    return yield* Effect.acquireUseRelease(
      Scope.make(),
      (scope) => Effect.flatMap(Layer.buildWithScope(layer(settings), scope), (built) => Effect.provide(effect, built)),
      // A signal stops a server by interrupting its fiber, where the last export would be given up at once.
      (scope) => Effect.flatMap(Effect.forkDaemon(Scope.close(scope, Exit.void)), Fiber.await)
    )
  })
