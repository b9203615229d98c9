import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as FiberRef from "effect/FiberRef"
import * as Option from "effect/Option"
import { ToolFailure } from "../domain/Errors.js"
import type { FactOf } from "../domain/Fact.js"
import { excerpt, messageOf } from "../domain/Text.js"
import { effectKey } from "../journal/ids.js"
import type { AnySchema, Codec, TypeOf } from "../schema/Codec.js"
import type { Attempt } from "./Attempt.js"
import { codecFor, misfit } from "./pauses.js"
import { whenSafe } from "./quarantine.js"

const insideOnce = FiberRef.unsafeMake(false)

/** An effect that is half done cannot be run again, so nothing that may pause belongs inside one. */
export const outsideOnce: Effect.Effect<void> = Effect.flatMap(FiberRef.get(insideOnce), (inside) =>
  inside
    ? Effect.dieMessage(
        "The effect of call.once must not pause, delegate, invoke or call once again. Nor may a step or a transactional tool."
      )
    : Effect.void
)

export const withoutPauses = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.locally(effect, insideOnce, true)

const runOnce = Effect.fnUntraced(function* <A, E, R>(
  attempt: Attempt,
  started: FactOf<"OnceStarted">,
  codec: Codec,
  effect: Effect.Effect<A, E, R>
) {
  const { call, name } = started
  // The tool itself has cut an earlier run of it short, which leaves the call in doubt.
  if (attempt.call.memo?.effects.has(name) || !(yield* attempt.write([started]))) return Option.none()
  const result = yield* Effect.either(withoutPauses(effect))
  const outcome = Either.isLeft(result)
    ? { value: excerpt(messageOf(result.left)), failed: true }
    : { value: yield* Effect.mapError(codec.encode(result.right), misfit(`"${name}" ran, but its value`)) }
  const stored = yield* attempt.write([{ _tag: "OnceEnded", call, name, ...outcome }])
  return stored ? Option.some(yield* result) : Option.none()
})

/** The effect has happened, so failing the tool for a wrong reconciliation would leave its work half done for good. */
const backInDoubt = (
  attempt: Attempt,
  started: FactOf<"OnceStarted">,
  { message }: ToolFailure
): Effect.Effect<never> => {
  attempt.work.journal.announce({ _tag: "Notice", message: `${message} Reconcile it with a value that does.` })
  return Effect.zipRight(attempt.write([started]), attempt.halt())
}

export const once = <S extends AnySchema, E, R>(
  attempt: Attempt,
  name: string,
  schema: S,
  given: Effect.Effect<TypeOf<S>, E, R> | ((key: string) => Effect.Effect<TypeOf<S>, E, R>)
): Effect.Effect<TypeOf<S>, E | ToolFailure, R> =>
  Effect.gen(function* () {
    const { call, work } = attempt
    const codec = yield* codecFor(schema)
    // An effect that takes no key can only have used the call's, so that is the one to list if it is in doubt.
    const key = effectKey(work.journal.state.nonce, call.id, name)
    const started = { _tag: "OnceStarted", call: call.id, name, ...(!Effect.isEffect(given) && { key }) } as const
    const last = call.memo?.effects.get(name)
    if (last?._tag === "OnceEnded") {
      const message = `"${name}" failed earlier, and is not run again: ${messageOf(last.value)}`
      if (last.failed) return yield* new ToolFailure({ message })
      return yield* Effect.catchAll(codec.decode(last.value), (issues) =>
        backInDoubt(attempt, started, misfit(`The recorded value of "${name}"`)(issues))
      )
    }
    const effect = Effect.isEffect(given) ? given : Effect.suspend(() => given(key))
    const value = yield* whenSafe(attempt.guarded(runOnce(attempt, started, codec, effect)))
    return Option.isSome(value) ? value.value : yield* attempt.halt()
  }).pipe((work) => Effect.zipRight(outsideOnce, attempt.exclusive(name, work)))
