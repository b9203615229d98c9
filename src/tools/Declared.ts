import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { ToolFailure } from "../domain/Errors.js"
import { type JsonObject, parseJson } from "../domain/Json.js"
import { messageOf } from "../domain/Text.js"
import { blot, failureOf, type Program, run } from "../hooks/DeclaredProgram.js"
import * as JsonSchema from "../schema/JsonSchema.js"
import * as Tool from "../agent/Tool.js"

/** A program that takes a call's input as JSON on its own input, and prints the result. */
export interface Declaration extends Program {
  readonly name: string
  readonly description: string
  /** A JSON Schema. Input that does not fit it never reaches the program. */
  readonly input: JsonObject
  /** `true` by default, since the program runs outside the sandbox. */
  readonly approval?: boolean | undefined
  readonly sideEffect?: Tool.SideEffect | undefined
  /** Two minutes by default. */
  readonly timeout?: Duration.DurationInput | undefined
}

/** The tool that runs the program, with the call's key in `SUREFOOT_IDEMPOTENCY_KEY`. A non-zero exit is an error result. */
export const make = (declaration: Declaration): Tool.Tool => {
  const { name, description, approval = true, sideEffect, timeout = "2 minutes" } = declaration
  const fail = (what: string) => new ToolFailure({ message: `The tool's program ${what}` })
  return Tool.make({
    name,
    description,
    input: JsonSchema.make(declaration.input),
    approval,
    sideEffect,
    timeout,
    run: (input, call) =>
      Effect.gen(function* () {
        const env = { ...declaration.env, SUREFOOT_IDEMPOTENCY_KEY: call.idempotencyKey }
        const result = yield* Effect.mapError(run({ ...declaration, env }, input), (cause) =>
          fail(`did not run: ${blot(declaration, messageOf(cause))}`)
        )
        const failure = failureOf(declaration, result)
        if (failure !== undefined) return yield* fail(failure)
        const printed = result.stdout.trim()
        // Parsing would round a long number, such as an id.
        return /\d{16}/.test(printed) ? printed : Either.getOrElse(parseJson(printed), () => printed)
      })
  })
}
