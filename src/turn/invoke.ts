import * as Effect from "effect/Effect"
import { type RunError, ToolFailure } from "../domain/Errors.js"
import { canonicalJson, isJsonObject, type Json, type JsonObject, toJson } from "../domain/Json.js"
import { textOf } from "../domain/Message.js"
import { shownOf } from "../domain/Result.js"
import { type CompiledTool, compileTool } from "../agent/compile.js"
import { type CallState, isInDoubt, memoOf } from "../journal/State.js"
import type { Tool } from "../agent/Tool.js"
import type { Attempt } from "./Attempt.js"
import { outsideOnce } from "./pauses.js"
import type { Turn } from "./Turn.js"

/** Takes a call as far as it can go now. */
export type WorkCall = (turn: Turn, tool: CompiledTool, call: CallState) => Effect.Effect<void, unknown>

/** How many calls one call may make, and how deeply they may nest. */
const maxInvocations = 1000
const maxNesting = 8

export const invoke = <E, R>(
  attempt: Attempt,
  work: WorkCall,
  tool: Tool<E, R>,
  given: JsonObject
): Effect.Effect<Json, E | RunError | ToolFailure, R> => {
  const run = Effect.gen(function* () {
    const { turn, call: parent } = attempt
    yield* outsideOnce
    const known = turn.agent.tools.get(tool.name)
    const compiled = known?.tool === tool ? known : yield* compileTool(tool)
    const input = yield* Effect.mapError(toJson(given), (why) => new ToolFailure({ message: `In the input, ${why}.` }))
    if (!isJsonObject(input)) return yield* new ToolFailure({ message: `The input of ${tool.name} must be an object.` })

    const key = attempt.key("invoke", canonicalJson([tool.name, input]))
    const { calls } = memoOf(parent)
    const id = calls.get(key) ?? `${parent.id}.${calls.size + 1}`
    if (!calls.has(key)) {
      if (calls.size >= maxInvocations || id.split(".").length > maxNesting) {
        const message = `A call may make at most ${maxInvocations} calls, nested at most ${maxNesting} deep.`
        return yield* new ToolFailure({ message })
      }
      const added = { _tag: "CallAdded", call: id, parent: parent.id, key, name: tool.name, input } as const
      if (!(yield* attempt.write([added]))) return yield* attempt.halt()
    }

    const call = turn.state.calls.get(id)
    if (call !== undefined && !isInDoubt(call)) yield* attempt.guarded(work(turn, compiled, call))
    if (call?.result === undefined) return yield* attempt.halt()
    const { output, isError } = call.result
    return isError ? yield* new ToolFailure({ message: textOf(shownOf(output)) }) : output
  })
  // The turn machine is untyped inside: what it adds to RunError here is what this tool fails with.
  return run as Effect.Effect<Json, E | RunError | ToolFailure, R>
}
