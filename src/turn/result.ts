import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { HookFailed } from "../domain/Errors.js"
import { type Json, toJson } from "../domain/Json.js"
import { type CallResult, errorResult, shownOf } from "../domain/Result.js"
import type { Issues } from "../agent/Codec.js"
import type { CompiledTool } from "../agent/compile.js"
import { checkMedia, maxContent } from "../agent/input.js"
import { cancelChildren } from "../journal/cancel.js"
import { childrenOf, endCall, familyOf } from "../journal/closing.js"
import type { WriteError } from "../journal/Ledger.js"
import type { CallState } from "../journal/State.js"
import { consult, hasHook } from "./stages.js"
import type { Turn } from "./Turn.js"

const sendable = (output: Json): Effect.Effect<Json, Issues> => {
  const parts = shownOf(output)
  const size = parts.reduce((sum, part) => sum + (part.type === "text" ? part.text : part.data).length, 0)
  return size > maxContent
    ? Effect.fail([`it is over the limit of ${maxContent} characters`])
    : Effect.mapBoth(checkMedia(parts, "it"), { onSuccess: () => output, onFailure: ({ message }) => [message] })
}

/** What a tool returned, as JSON, or an error result that says why it cannot be. */
export const encodeResult = (tool: CompiledTool, value: unknown): Effect.Effect<CallResult> =>
  Effect.match(Effect.flatMap(tool.output?.encode(value) ?? Either.mapLeft(toJson(value), (why) => [why]), sendable), {
    onSuccess: (output) => ({ output, isError: false }),
    onFailure: (issues) => errorResult(`The tool ran, but its result is not valid: ${issues.join("; ")}`)
  })

const withheld = errorResult("The call ran, but its result was withheld because a hook failed. Do not run it again.")

/** Records how a call ended, after `afterTool`, so that what a hook removes never reaches the journal. */
export const finishCall = (
  turn: Turn,
  call: CallState,
  result: CallResult
): Effect.Effect<void, HookFailed | WriteError> => {
  const end = (result: CallResult) => Effect.suspend(() => turn.ledger.record(endCall(turn.state, call, result)))
  const ended = hasHook(turn, "afterTool")
    ? Effect.matchEffect(
        consult(turn, "afterTool", () => ({ call: call.id, name: call.name, input: call.input, ...result })),
        {
          onSuccess: ({ output = result.output, isError = result.isError }) => end({ output, isError }),
          // The effect has happened, and must be neither repeated nor left in doubt.
          onFailure: (error) => Effect.zipRight(call.once ? end(withheld) : Effect.void, error)
        }
      )
    : end(result)
  if (call.memo === undefined) return ended
  return Effect.zipLeft(ended, cancelChildren(turn.store, childrenOf(familyOf(turn.state, call))))
}
