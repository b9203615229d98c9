import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { maxWaitMillis } from "../../agent/compile.js"
import type { StepOptions } from "../../agent/Flow.js"
import { maxContent } from "../../agent/input.js"
import { redactedMessage } from "../../domain/errors/codec.js"
import { type RunError, ToolFailure } from "../../domain/Errors.js"
import type { Json } from "../../domain/Json.js"
import { type CallResult, errorResult } from "../../domain/Result.js"
import { messageOf } from "../../domain/Text.js"
import { compensationName, stepName } from "../../journal/ids.js"
import { type AnySchema, type Codec, codecOf, type TypeOf } from "../../schema/Codec.js"
import { isSqlError, transactionFailed } from "../../services/Transactions.js"
import { withoutPauses } from "../once.js"
import type { FlowAttempt } from "./FlowAttempt.js"
import { stepperOf } from "./retries.js"
import { invalidStep, perform, type Step, Unreadable } from "./steps.js"
import type { Undoable } from "./unwind.js"

// The steps that run the workflow's own effects: `flow.step` and `flow.once`.

export type AnyOptions<R> = StepOptions<AnySchema, AnySchema, R, R, R, R, unknown, unknown>

export type Effectful<A, E, R> = Effect.Effect<A, E, R> | ((key: string) => Effect.Effect<A, E, R>)

const withKey = <A, E, R>(given: Effectful<A, E, R>, key: string): Effect.Effect<A, E, R> =>
  withoutPauses(Effect.isEffect(given) ? given : Effect.suspend(() => given(key)))

/** The codec of a schema that a step was given, if it was. One that cannot be used stops the workflow. */
export const codecIn = (
  attempt: FlowAttempt,
  name: string,
  schema: AnySchema | undefined
): Effect.Effect<Codec | undefined> =>
  schema === undefined
    ? Effect.succeed(undefined)
    : Effect.catchAll(codecOf(schema), (why) =>
        attempt.halt({ error: invalidStep(name, `has a schema that cannot be used: ${why}`) })
      )

const encodeWith = (codec: Codec, name: string, what: string, value: unknown): Effect.Effect<Json, RunError> =>
  codec.encode(value).pipe(
    Effect.mapError((issues) => `does not fit its schema: ${issues.join("; ")}`),
    Effect.filterOrFail(
      (json) => JSON.stringify(json).length <= maxContent,
      () => `is over the limit of ${maxContent} characters`
    ),
    Effect.mapError((problem) => invalidStep(name, `ran, but its ${what} ${problem}`))
  )

const decodeWith = (codec: Codec | undefined, json: Json): Effect.Effect<unknown, Unreadable> =>
  codec ? Effect.mapError(codec.decode(json), (issues) => new Unreadable(issues)) : Effect.void

/** A step runs where it was called, and `unwind` gives it those same services later, so its type can leave them out. */
const inScope = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.scoped(effect) as Effect.Effect<A, E>

const isSideEffect = (given: string): boolean => ["none", "idempotent", "once"].includes(given)

/** `flow.step`. Its types are those of its schemas, which `Flow` states. */
export const ownStep = Effect.fnUntraced(function* <R>(
  attempt: FlowAttempt,
  undoable: Map<string, Undoable>,
  name: string,
  options: AnyOptions<R>,
  effect: Effectful<unknown, unknown, R | Scope.Scope>
) {
  const { sideEffect = "once", lookup, retry, compensate, transaction } = options
  if (![sideEffect, typeof compensate === "object" ? compensate.sideEffect : "once"].every(isSideEffect)) {
    const error = invalidStep(name, 'has a sideEffect that is not "none", "idempotent" or "once"')
    return yield* attempt.halt({ error })
  }
  const success = yield* codecIn(attempt, name, options.success)
  const failure = yield* codecIn(attempt, name, options.error)
  const sql = transaction && (yield* transaction)
  const encode = (value: unknown) => (success ? encodeWith(success, name, "value", value) : Effect.succeed(null))
  const encodeFailure = (error: unknown): Effect.Effect<CallResult, RunError> => {
    const encoded = failure
      ? encodeWith(failure, name, `failure (${redactedMessage(error)})`, error)
      : Effect.fail(invalidStep(name, `has no \`error\` schema, and failed: ${redactedMessage(error)}`))
    return Effect.mapBoth(encoded, {
      onSuccess: (output) => ({ output, isError: true }),
      onFailure: (invalid) => (sql && isSqlError(error) ? transactionFailed(error) : invalid)
    })
  }
  const marks = (sideEffect: string) => (sql ? { transactional: true } : sideEffect === "once" && { once: true })
  const step: Step = {
    intent: { _tag: "FlowStepStarted", name, ...marks(sideEffect), ...(compensate && { compensable: true }) },
    isPure: sideEffect === "none" && !sql && !compensate,
    sql,
    run: (key) =>
      Effect.matchEffect(inScope(withKey(effect, key)), {
        onSuccess: (value) => Effect.map(encode(value), (output) => ({ output, isError: false })),
        onFailure: encodeFailure
      }),
    lookup:
      lookup &&
      ((key) =>
        Effect.flatMap(inScope(withKey(lookup, key)), (found) =>
          Option.isNone(found) ? Effect.succeedNone : Effect.map(encode(found.value), Option.some)
        ).pipe(Effect.mapError(redactedMessage))),
    retry:
      retry &&
      Effect.map(
        inScope(stepperOf(retry)),
        (next) => (json, failedAt) =>
          Effect.flatMap(decodeWith(failure, json), (error) => inScope(next(error, failedAt))).pipe(
            Effect.match({
              onSuccess: (at) => (at !== undefined && at - failedAt <= maxWaitMillis ? Math.ceil(at) : undefined),
              onFailure: () => undefined
            })
          )
      )
  }

  if (compensate || sql || lookup) {
    const undo = typeof compensate === "function" ? { run: compensate, sideEffect: "once" } : compensate
    const compensation = (output: Json): Effect.Effect<Step, Unreadable> =>
      Effect.map(decodeWith(success, output), (value) => ({
        intent: {
          _tag: "FlowStepStarted",
          name: compensationName(name),
          undoes: name,
          ...marks(undo?.sideEffect ?? "")
        },
        sql,
        run: (key) =>
          Effect.map(Effect.exit(inScope(withKey((key) => undo?.run(value, key) ?? Effect.void, key))), (exit) =>
            Exit.isSuccess(exit)
              ? { output: null, isError: false }
              : errorResult(redactedMessage(Cause.squash(exit.cause)))
          )
      }))
    undoable.set(name, { step, services: yield* Effect.context<R>(), compensation: undo && compensation })
  }
  return yield* perform(attempt, step, ({ output, isError }) =>
    isError
      ? Effect.flatMap(
          failure ? decodeWith(failure, output) : Effect.fail(new Unreadable(["it has none for a failure"])),
          Effect.fail
        )
      : decodeWith(success, output)
  )
})

/** `flow.once`, which gives what `call.once` does, and is known to a replay as a step is. */
export const onceStep = Effect.fnUntraced(function* <S extends AnySchema, E, R>(
  attempt: FlowAttempt,
  given: string,
  schema: S,
  effect: Effectful<TypeOf<S>, E, R>
): Effect.fn.Return<TypeOf<S>, E | ToolFailure, R> {
  const name = stepName(given, "once")
  const codec = yield* codecIn(attempt, name, schema)
  let failed: Effect.Effect<never, E> | undefined
  const step: Step = {
    intent: { _tag: "FlowStepStarted", name, once: true },
    run: (key) =>
      Effect.matchEffect(inScope(withKey(effect, key)), {
        onSuccess: (value) =>
          Effect.map(codec ? encodeWith(codec, name, "value", value) : Effect.succeed(null), (output) => ({
            output,
            isError: false
          })),
        onFailure: (error) => {
          failed = Effect.fail(error)
          return Effect.succeed(errorResult(redactedMessage(error)))
        }
      })
  }
  const read = ({ output, isError }: CallResult): Effect.Effect<unknown, E | ToolFailure | Unreadable> =>
    isError
      ? (failed ??
        new ToolFailure({ message: `"${given}" failed earlier, and is not run again: ${messageOf(output)}` }))
      : decodeWith(codec, output)
  const value = yield* attempt.exclusive(
    name,
    Effect.suspend(() => perform<unknown, E | ToolFailure, never>(attempt, step, read))
  )
  // Its own schema decoded it.
  return value as TypeOf<S>
})
