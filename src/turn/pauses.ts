import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as FiberRef from "effect/FiberRef"
import * as Option from "effect/Option"
import { ToolFailure } from "../domain/Errors.js"
import type { Json } from "../domain/Json.js"
import type { InputRequest } from "../domain/Request.js"
import { excerpt, messageOf } from "../domain/Text.js"
import { type AnySchema, type Codec, codecOf, type Issues, type TypeOf } from "../schema/Codec.js"
import { pauseId } from "../journal/ids.js"
import type { Attempt } from "./Attempt.js"

const failure = (message: string) => new ToolFailure({ message })

const insideOnce = FiberRef.unsafeMake(false)

/** An effect that is half done cannot be run again, so nothing that may pause belongs inside one. */
export const outsideOnce: Effect.Effect<void> = Effect.flatMap(FiberRef.get(insideOnce), (inside) =>
  inside
    ? Effect.dieMessage("The effect of call.once must not pause, delegate, invoke or call once again.")
    : Effect.void
)

const codecFor = <S extends AnySchema>(schema: S): Effect.Effect<Codec<TypeOf<S>>, ToolFailure> =>
  Effect.mapError(codecOf(schema), (why) => failure(`The tool gave a schema that cannot be used: ${why}.`))

const misfit = (what: string) => (issues: Issues) => failure(`${what} does not fit its schema: ${issues.join("; ")}.`)

type Asked = Pick<InputRequest, "kind" | "message" | "schema" | "wakeAt">

/** Each pause runs the tool again from its top, so one that pauses in a loop must not go on for ever. */
const maxPauses = 256

/** Gives the recorded answer, or stops the tool until there is one. */
export const pause = (attempt: Attempt, asked: Asked): Effect.Effect<Json, ToolFailure> =>
  Effect.flatMap(outsideOnce, () => {
    const { call, work } = attempt
    if (asked.message !== undefined && !/\S/.test(asked.message)) return failure(`The tool's ${asked.kind} is blank.`)
    const message = asked.message?.toWellFormed()
    const key = attempt.key(asked.kind, message ?? "")
    const known = call.memo?.requests.get(key)
    if (known === undefined) {
      const unrecorded = attempt.halts.filter(({ requests }) => requests?.[0]?.key).length
      const number = (call.memo?.requests.size ?? 0) + unrecorded + 1
      if (number > maxPauses) return failure(`A call may pause at most ${maxPauses} times.`)
      const request = {
        request: pauseId(call.id, number),
        ...asked,
        ...(message && { message }),
        call: call.id,
        name: call.name,
        input: call.input
      }
      return attempt.halt({ requests: [{ request, holder: call.id, key }] })
    }
    const answer = work.journal.state.answers.get(known)?.answer
    if (answer === undefined) return attempt.halt()
    if (answer._tag === "Deny")
      return failure(`The ${asked.kind} was denied.${answer.reason ? ` ${answer.reason}` : ""}`)
    return Effect.succeed(answer._tag === "Reply" ? answer.value : null)
  })

export const pauseFor = <S extends AnySchema>(
  attempt: Attempt,
  asked: Asked,
  schema: S
): Effect.Effect<TypeOf<S>, ToolFailure> =>
  Effect.flatMap(codecFor(schema), (codec) =>
    Effect.flatMap(pause(attempt, { ...asked, schema: codec.jsonSchema }), (json) =>
      Effect.mapError(codec.decode(json), misfit("The answer"))
    )
  )

/** The furthest off that a wait may end. */
const maxWaitMillis = Duration.toMillis(Duration.days(36_500))

const after = ({ work }: Attempt, duration: Duration.DurationInput): Effect.Effect<number, ToolFailure> =>
  Effect.suspend(() => {
    const millis = Option.match(Duration.decodeUnknown(duration), { onNone: () => NaN, onSome: Duration.toMillis })
    return millis <= maxWaitMillis
      ? Effect.succeed(Math.ceil(work.journal.now() + millis))
      : failure("The tool asked to wait for something that is not a duration of at most 100 years.")
  })

const runOnce = Effect.fnUntraced(function* <A, E, R>(
  attempt: Attempt,
  name: string,
  codec: Codec,
  effect: Effect.Effect<A, E, R>
) {
  const call = attempt.call.id
  // The tool itself has cut an earlier run of it short, which leaves the call in doubt.
  if (attempt.call.memo?.effects.has(name)) return Option.none()
  if (!(yield* attempt.write([{ _tag: "OnceStarted", call, name }]))) return Option.none()
  const result = yield* Effect.either(Effect.locally(effect, insideOnce, true))
  const outcome = Either.isLeft(result)
    ? { value: excerpt(messageOf(result.left)), failed: true }
    : { value: yield* Effect.mapError(codec.encode(result.right), misfit(`"${name}" ran, but its value`)) }
  return (yield* attempt.write([{ _tag: "OnceEnded", call, name, ...outcome }]))
    ? Option.some(yield* result)
    : Option.none()
})

/** The effect has happened, so failing the tool for a wrong reconciliation would leave its work half done for good. */
const backInDoubt = (attempt: Attempt, name: string, message: string): Effect.Effect<never> => {
  attempt.work.journal.announce({ _tag: "Notice", message: `${message} Reconcile it with a value that does.` })
  return Effect.zipRight(attempt.write([{ _tag: "OnceStarted", call: attempt.call.id, name }]), attempt.halt())
}

export const once = <S extends AnySchema, E, R>(
  attempt: Attempt,
  name: string,
  schema: S,
  effect: Effect.Effect<TypeOf<S>, E, R>
): Effect.Effect<TypeOf<S>, E | ToolFailure, R> =>
  Effect.gen(function* () {
    const codec = yield* codecFor(schema)
    const ended = attempt.call.memo?.effects.get(name)
    if (ended?.failed)
      return yield* failure(`"${name}" failed earlier, and is not run again: ${messageOf(ended.value)}`)
    if (ended !== undefined) {
      return yield* Effect.catchAll(codec.decode(ended.value), (issues) =>
        backInDoubt(attempt, name, misfit(`The recorded value of "${name}"`)(issues).message)
      )
    }
    const value = yield* attempt.guarded(runOnce(attempt, name, codec, effect))
    return Option.isSome(value) ? value.value : yield* attempt.halt()
  }).pipe((work) => Effect.zipRight(outsideOnce, attempt.exclusive(name, work)))

export const sleep = (attempt: Attempt, duration: Duration.DurationInput): Effect.Effect<void, ToolFailure> =>
  Effect.flatMap(after(attempt, duration), (wakeAt) => Effect.asVoid(pause(attempt, { kind: "sleep", wakeAt })))

export const waitFor = <S extends AnySchema>(
  attempt: Attempt,
  message: string,
  schema: S,
  timeout: Duration.DurationInput | undefined
): Effect.Effect<TypeOf<S>, ToolFailure> =>
  timeout === undefined
    ? pauseFor(attempt, { kind: "signal", message }, schema)
    : Effect.flatMap(after(attempt, timeout), (wakeAt) =>
        pauseFor(attempt, { kind: "signal", message, wakeAt }, schema)
      )
