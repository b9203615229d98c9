import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { HookFailed, Refused } from "../domain/Errors.js"
import type { JsonObject } from "../domain/Json.js"
import { type CallResult, errorResult } from "../domain/Result.js"
import { invalidDecision } from "../services/HookChain.js"
import type { CompiledTool } from "../agent/compile.js"
import { callEnded } from "../journal/closing.js"
import type { WriteError } from "../journal/Ledger.js"
import type { CallState } from "../journal/State.js"
import { badArguments, decodeInput } from "./reply.js"
import { consult, hasHook, refusal } from "./stages.js"
import type { Turn } from "./Turn.js"

export const denial = (reason: string | undefined): CallResult =>
  errorResult(`The call was denied, and did not run.${reason ? ` Reason: ${reason}` : ""}`)

type Gate = Effect.Effect<JsonObject | undefined, HookFailed | Refused | WriteError>

const end = (turn: Turn, call: CallState, result: CallResult): Gate =>
  Effect.as(turn.ledger.record([callEnded(call.id, result)]), undefined)

const askHooks = (turn: Turn, call: CallState, input: JsonObject) =>
  Effect.filterOrFail(
    consult(turn, "beforeTool", () => ({
      call: call.id,
      name: call.name,
      input,
      messages: turn.state.context.slice()
    })),
    ({ refuse }) => refuse === undefined,
    ({ hook, refuse = "" }) => refusal(hook, refuse)
  )

/**
 * Takes a call past hooks and approval, and gives the input that it may run with. It gives nothing when it has
 * recorded a denial or a request instead.
 */
export const gate = (turn: Turn, tool: CompiledTool, call: CallState): Gate => {
  const { approval = false } = tool.tool
  const { verdict } = call
  if (verdict === undefined && approval === false && !hasHook(turn, "beforeTool")) return Effect.succeed(call.input)
  if (verdict?._tag === "Deny") return end(turn, call, denial(verdict.reason))
  if (verdict?._tag === "Allow") {
    const { input } = verdict
    if (input === undefined) return Effect.succeed(call.input)
    // Hooks have not seen this input. They may stop it, but what a person approves is what runs.
    return Effect.flatMap(askHooks(turn, call, input), ({ deny }) =>
      deny === undefined ? Effect.succeed(input) : end(turn, call, denial(deny))
    )
  }
  return Effect.gen(function* () {
    const decision = yield* askHooks(turn, call, call.input)
    if (decision.deny !== undefined) return yield* end(turn, call, denial(decision.deny))
    const input = decision.input ?? call.input
    const value = yield* Effect.either(decodeInput(turn, tool, input))
    if (Either.isLeft(value)) {
      return yield* decision.input === undefined
        ? end(turn, call, errorResult(badArguments(value.left)))
        : invalidDecision("beforeTool", decision.hook, `input: ${value.left.join("; ")}`)
    }
    const forced = decision.approval === "required"
    const waived = decision.approval === "waived" || turn.state.grants.has(call.name)
    // The value was decoded by this tool's own schema.
    const needed = forced || (!waived && (typeof approval === "function" ? approval(value.right as never) : approval))
    if (!needed) return input
    const request = { request: call.id, kind: "approval", call: call.id, name: call.name, input } as const
    yield* turn.ledger.record([{ _tag: "Requested", request, holder: call.id, ...(forced && { forced }) }])
    return undefined
  })
}
