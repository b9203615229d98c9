import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Schema from "effect/Schema"
import { Boolean, Literal, String, Struct, Union, optional } from "effect/Schema"
import { roundingIn } from "../domain/Digits.js"
import { HookFailed, type InvalidConfig } from "../domain/Errors.js"
import type { Decision, StageEvents } from "../domain/HookStages.js"
import { Json, JsonObject, parseJson } from "../domain/Json.js"
import { durationSetting, maxTimerMillis } from "../domain/Settings.js"
import { decodeShape } from "../domain/Shape.js"
import { excerpt, messageOf } from "../domain/Text.js"
import type { Hook } from "../services/Hooks.js"
import { blot, failureOf, type Program, run } from "./DeclaredProgram.js"
import { namesTool } from "./RulesPattern.js"

export type { Program }

/** A program that is shown each call, or each result, as JSON on its input, and prints its decision. */
export interface Declaration extends Program {
  readonly name: string
  /** `beforeTool` by default. */
  readonly event?: "beforeTool" | "afterTool" | undefined
  /** The tools that it is asked about, in which `*` stands for anything. All by default. */
  readonly tools?: ReadonlyArray<string> | undefined
  /** 30 seconds by default. */
  readonly timeout?: Duration.DurationInput | undefined
  /** When it breaks: `fail` the turn with `HookFailed` (the default), `deny` the call and go on, or `allow` it. */
  readonly onFailure?: "fail" | "deny" | "allow" | undefined
}

const reason = optional(String)
const either = [Struct({ decision: Literal("allow"), reason }), Struct({ decision: Literal("deny"), reason })] as const

const Before = Union(
  ...either,
  Struct({ decision: Literal("ask"), reason }),
  Struct({ decision: Literal("modify"), input: JsonObject, reason })
)

const After = Union(
  ...either,
  Struct({ decision: Literal("replace"), output: Json, is_error: optional(Boolean), reason })
)

const because = (name: string, reason = "") => (reason.trim() === "" ? `The hook ${name} does not allow it.` : reason)

const before = (name: string, said: typeof Before.Type): Decision<"beforeTool"> => {
  if (said.decision === "deny") return { deny: because(name, said.reason) }
  if (said.decision === "ask") return { approval: "required" }
  return said.decision === "modify" ? { input: said.input } : {}
}

const after = (name: string, said: typeof After.Type): Decision<"afterTool"> => {
  if (said.decision === "deny") {
    return { output: `The call ran, but its result is withheld. ${because(name, said.reason)}`, isError: true }
  }
  return said.decision === "replace" ? { output: said.output, isError: said.is_error } : {}
}

/** The hook that runs the program. One that crashes, hangs or prints nonsense never lets a call through unasked. */
export const make = (declaration: Declaration): Effect.Effect<Hook, InvalidConfig> =>
  Effect.map(durationSetting("timeout", declaration.timeout ?? "30 seconds"), (timeoutMs) => {
    const { name: hook, event: stage = "beforeTool", tools = ["*"], onFailure = "fail" } = declaration
    const broke = (reason: "failed" | "timeout" | "invalid-decision", what: string, cause?: unknown) =>
      new HookFailed({ reason, hook, stage, message: `The hook ${hook} ${excerpt(what)}`, cause })

    const consult = <Said>(
      schema: Schema.Schema<Said>,
      { session, agent, call, name, input }: StageEvents["beforeTool" | "afterTool"],
      more?: JsonObject
    ): Effect.Effect<Said | { readonly decision: "allow" | "deny"; readonly reason?: string }, HookFailed> => {
      if (!tools.some((pattern) => namesTool(pattern, name))) return Effect.succeed({ decision: "allow" })
      const asked = Effect.gen(function* () {
        const result = yield* Effect.mapError(
          run(declaration, { schema: 1, event: stage, session, agent, call, tool: name, input, ...more }),
          (cause) => broke("failed", `could not run: ${blot(declaration, messageOf(cause))}`, cause)
        )
        const failure = failureOf(declaration, result)
        if (failure !== undefined) return yield* broke("failed", failure)
        const printed = result.stdout.trim()
        if (printed === "") return { decision: "allow" } as const
        const rounding = roundingIn(printed)
        if (rounding)
          return yield* broke("invalid-decision", `printed an unusable decision: ${blot(declaration, rounding)}.`)
        return yield* Either.mapLeft(
          Either.flatMap(parseJson(printed), decodeShape(schema, { onExcessProperty: "error" })),
          () => broke("invalid-decision", `printed no decision that ${stage} takes: ${blot(declaration, printed)}`)
        )
      }).pipe(
        Effect.timeoutFail({
          duration: timeoutMs,
          onTimeout: () => broke("timeout", `took more than ${timeoutMs} ms.`)
        })
      )
      if (onFailure !== "allow" && onFailure !== "deny") return asked
      return Effect.catchAll(asked, ({ message }) =>
        Effect.as(Effect.logWarning(message), { decision: onFailure, reason: message })
      )
    }

    // The time is kept above, where `onFailure` applies to it.
    const common = { name: hook, timeout: maxTimerMillis }
    return stage === "afterTool"
      ? {
          ...common,
          afterTool: (event) =>
            Effect.map(consult(After, event, { output: event.output, is_error: event.isError }), (said) =>
              after(hook, said)
            )
        }
      : { ...common, beforeTool: (event) => Effect.map(consult(Before, event), (said) => before(hook, said)) }
  })
