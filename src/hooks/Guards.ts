import * as Effect from "effect/Effect"
import { isDeepStrictEqual } from "node:util"
import type { InvalidConfig } from "../domain/Errors.js"
import type { StageContext } from "../domain/HookStages.js"
import type { Json, JsonObject } from "../domain/Json.js"
import { type Message, textOf } from "../domain/Message.js"
import { countSetting, invalidSetting } from "../domain/Settings.js"
import { type AnySchema, codecOf } from "../schema/Codec.js"
import type { Hook } from "../services/Hooks.js"

/** What a guard asks of a value: a schema, or a predicate with the words to give when it says no. */
export type Guard<A, R = never> = {
  /** The hook's name, which `Refused` carries. Two guards of one kind need their own. */
  readonly name?: string | undefined
} & (
  | { readonly schema: AnySchema; readonly allow?: undefined }
  | {
      readonly allow: (value: A, context: StageContext) => boolean | Effect.Effect<boolean, unknown, R>
      readonly message: string
      readonly schema?: undefined
    }
)

/** Gives what is wrong with a value, if anything is. */
type Judge<A, R> = (value: A, context: StageContext) => Effect.Effect<string | undefined, unknown, R>

const judgeOf = <A, R>(guard: Guard<A, R>): Effect.Effect<Judge<A, R>, InvalidConfig> => {
  if ((guard.schema === undefined) === (guard.allow === undefined)) {
    return invalidSetting("guard", "must have either a schema or an allow function")
  }
  if (guard.allow === undefined) {
    return Effect.mapBoth(codecOf(guard.schema), {
      onFailure: (problem) => invalidSetting("guard.schema", `cannot be used: ${problem}`),
      onSuccess: (codec) => (value) =>
        Effect.match(codec.decode(value), { onFailure: (issues) => issues.join("\n"), onSuccess: () => undefined })
    })
  }
  const { allow, message } = guard
  if (typeof message !== "string" || message.trim() === "") return invalidSetting("guard.message", "must not be blank")
  return Effect.succeed((value, context) => {
    const verdict = allow(value, context)
    // Only `true` passes: an async predicate gives a promise, which is truthy whatever it holds.
    return Effect.map(Effect.isEffect(verdict) ? verdict : Effect.succeed(verdict), (allowed: unknown) =>
      allowed === true ? undefined : message
    )
  })
}

/** Refuses a prompt whose text fails the guard, before it is stored or sent. Files and images are not read. */
export const input = <R = never>(guard: Guard<string, R>): Effect.Effect<Hook<R>, InvalidConfig> =>
  Effect.map(judgeOf(guard), (judge) => ({
    name: guard.name ?? "surefoot/guard/input",
    beforeTurn: (event) =>
      Effect.map(judge(textOf(event.input), event), (refuse) => (refuse === undefined ? undefined : { refuse }))
  }))

/** Denies a call of this tool whose encoded input fails the guard. The model is told why. */
export const call = <R = never>(tool: string, guard: Guard<JsonObject, R>): Effect.Effect<Hook<R>, InvalidConfig> =>
  Effect.map(judgeOf(guard), (judge) => ({
    name: guard.name ?? `surefoot/guard/call/${tool}`,
    beforeTool: (event) =>
      event.name === tool
        ? Effect.map(judge(event.input, event), (deny) => (deny === undefined ? undefined : { deny }))
        : Effect.void
  }))

/** Sends an encoded output that fails the guard back to the model. Past `outputRetries` the turn is `Refused`. */
export const output = <R = never>(guard: Guard<Json, R>): Effect.Effect<Hook<R>, InvalidConfig> =>
  Effect.map(judgeOf(guard), (judge) => ({
    name: guard.name ?? "surefoot/guard/output",
    afterTurn: (event) =>
      Effect.map(judge(event.output, event), (retry) => (retry === undefined ? undefined : { retry }))
  }))

/** Whether the `limit` calls before this one, since the user last spoke, were all the same as it. */
const isRepeat = (messages: ReadonlyArray<Message>, id: string, limit: number): boolean => {
  let subject: unknown
  let same = 0
  for (let index = messages.length - 1; index >= 0; index--) {
    const message = messages[index]
    if (message?.role === "user") return false
    if (message?.role !== "assistant") continue
    for (const part of message.content.toReversed()) {
      if (part.type !== "call") continue
      // The model's own input is compared, since an earlier hook may have changed the event's.
      const made = [part.name, part.input]
      if (part.id === id) subject = made
      else if (subject === undefined) continue
      else if (!isDeepStrictEqual(made, subject)) return false
      else if (++same === limit) return true
    }
    if (subject === undefined) return false
  }
  return false
}

/** Denies a call that the model has just made `limit` times running (3 by default), with the same input. */
export const repeats = (options?: {
  readonly limit?: number | undefined
  /** Tools that are meant to be polled. */
  readonly except?: ReadonlyArray<string> | undefined
}): Effect.Effect<Hook, InvalidConfig> =>
  Effect.map(countSetting("repeats.limit", options?.limit ?? 3), (limit) => ({
    name: "surefoot/guard/repeats",
    beforeTool: ({ call, messages, name }) =>
      Effect.succeed(
        !options?.except?.includes(name) && isRepeat(messages, call, limit)
          ? { deny: `You have already called ${name} with this input. Use that result, or try something else.` }
          : undefined
      )
  }))
