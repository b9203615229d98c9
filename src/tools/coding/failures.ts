import * as Effect from "effect/Effect"
import { type SandboxFailed, type SandboxGone, ToolFailure } from "../../domain/Errors.js"
import type { FileError } from "../../services/Sandbox.js"

export const refuse = (message: string): ToolFailure => new ToolFailure({ message })

/** A wrong path is the model's to correct. A broken sandbox is the caller's. */
export const tellModel = <A>(
  effect: Effect.Effect<A, FileError | ToolFailure>
): Effect.Effect<A, ToolFailure | SandboxGone | SandboxFailed> =>
  Effect.mapError(effect, (error) =>
    error._tag === "PathNotFound" || error._tag === "InvalidPath" || error._tag === "LimitExceeded"
      ? new ToolFailure({ message: error.message, cause: error })
      : error
  )

/** Gives `undefined` for a path that vanished or may not be read, which a search passes over. */
export const ifReadable = <A>(
  effect: Effect.Effect<A, FileError>
): Effect.Effect<A | undefined, SandboxGone | SandboxFailed> =>
  Effect.catchTag(tellModel(effect), "ToolFailure", () => Effect.succeed(undefined))
