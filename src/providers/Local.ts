import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as SynchronizedRef from "effect/SynchronizedRef"
import { basename } from "node:path"
import type { InvalidConfig, ProviderError } from "../domain/Errors.js"
import { Provider, type ProviderService } from "../services/Provider.js"
import { type Engine, start } from "./local/Engine.js"
import { locate, notLoaded } from "./local/Files.js"
import { free, generate } from "./local/Generate.js"
import { loadLibrary } from "./local/Library.js"
import { checkOptions, type Options } from "./local/Options.js"

export type { DownloadOptions, Options, Progress, Sampling } from "./local/Options.js"

const make = (options: Options): Effect.Effect<ProviderService, InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    yield* checkOptions(options)
    const main = yield* locate("", options, options.download)
    const draft = options.draft && (yield* locate("draft.", options.draft, options.download))
    const library = yield* loadLibrary
    const scope = yield* Effect.scope

    const load = Effect.gen(function* () {
      const paths = [yield* main, draft && (yield* draft)] as const
      // A load that fails part of the way frees its memory at once.
      const own = yield* Scope.fork(scope, ExecutionStrategy.sequential)
      return yield* Effect.onError(Scope.extend(start(library, options, ...paths), own), (cause) =>
        Scope.close(own, Exit.failCause(cause))
      )
    })
    const first = yield* Effect.either(load)
    if (Either.isLeft(first) && first.left._tag === "InvalidConfig") return yield* first.left

    const settled = Either.mapLeft((error: InvalidConfig | ProviderError) =>
      error._tag === "InvalidConfig" ? notLoaded(options.model, error.message, error) : error
    )
    const state = yield* SynchronizedRef.make<Either.Either<Engine, ProviderError>>(settled(first))
    // Only a download that broke off is worth another try, and it goes on from where it was.
    const engine = Effect.flatten(
      SynchronizedRef.updateAndGetEffect(state, (loaded) =>
        Either.isLeft(loaded) && loaded.left.retryable
          ? Effect.map(Effect.either(load), settled)
          : Effect.succeed(loaded)
      )
    )
    return {
      model: {
        provider: "local",
        id: options.model.startsWith("hf:") ? options.model : basename(options.model),
        contextWindow: Either.getOrUndefined(first)?.contextWindow ?? options.contextWindow,
        price: free,
        nativeOutput: "without-tools"
      },
      respond: (request, emit) => Effect.flatMap(engine, (loaded) => generate(loaded, options.sampling, request, emit))
    }
  })

/**
 * A GGUF model in this process. Building the layer downloads and loads it. A wrong option fails then, while a model
 * that cannot be had fails each request, as any provider's would, so that a fallback can take over.
 */
export const layer = (options: Options): Layer.Layer<Provider, InvalidConfig> => Layer.scoped(Provider, make(options))
