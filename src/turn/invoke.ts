import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { compileTool } from "../agent/compile.js"
import type { Tool } from "../agent/Tool.js"
import { type RunError, ToolFailure } from "../domain/Errors.js"
import { canonicalJson, isJsonObject, type Json, type JsonObject, toJson } from "../domain/Json.js"
import { textOf } from "../domain/Message.js"
import { shownOf } from "../domain/Result.js"
import { nestedId, nestingOf } from "../journal/ids.js"
import { isInDoubt } from "../journal/State.js"
import { Hooks } from "../services/Hooks.js"
import { Store } from "../services/Store.js"
import { outsideTransaction } from "../services/Transactions.js"
import type { Attempt } from "./Attempt.js"
import { runCall } from "./calls.js"
import { lookUp } from "./doubt.js"
import { outsideOnce } from "./once.js"

/** How deeply calls may nest. */
const maxNesting = 8

/** Makes a call for a tool, which goes the same way as one that the model made. */
export const invoke = Effect.fnUntraced(function* <E, R>(
  attempt: Attempt,
  tool: Tool<E, R>,
  given: JsonObject,
  named?: string
): Effect.fn.Return<Json, E | RunError | ToolFailure, R> {
  const { work, call: parent } = attempt
  yield* outsideOnce
  yield* outsideTransaction(`The call of ${tool.name}`)
  const compiled = yield* compileTool(tool)
  const input = yield* Effect.mapError(toJson(given), (why) => new ToolFailure({ message: `In the input, ${why}.` }))
  if (!isJsonObject(input)) return yield* new ToolFailure({ message: `The input of ${tool.name} must be an object.` })

  const maxInvocations = attempt.limits.invocations
  const key = named ?? attempt.key("invoke", canonicalJson([tool.name, input]))
  const made = parent.memo?.calls.size ?? 0
  const known = parent.memo?.calls.get(key)
  const id = known ?? nestedId(parent.id, made + 1)
  if (known === undefined) {
    if (made >= maxInvocations || nestingOf(id) > maxNesting) {
      const message = `A call may make at most ${maxInvocations} calls, nested at most ${maxNesting} deep.`
      return yield* new ToolFailure({ message })
    }
    const added = { _tag: "CallAdded", call: id, parent: parent.id, key, name: tool.name, input } as const
    if (!(yield* attempt.write([added]))) return yield* attempt.halt()
    yield* work.journal.deliver
  }

  const call = work.journal.state.calls.get(id)
  if (call !== undefined) {
    const ran = Effect.zipRight(
      isInDoubt(call) && named ? lookUp(work, compiled, call) : Effect.void,
      runCall(work, { tool: compiled, call })
    ).pipe(
      Effect.provide(Context.pick(Hooks, Store)(work.services)),
      Effect.mapError((failure) => attempt.handOver(failure))
    )
    yield* attempt.guarded(ran)
  }
  if (call?.result === undefined) return yield* attempt.halt({ on: id })
  const { output, isError } = call.result
  return isError ? yield* new ToolFailure({ message: textOf(shownOf(output)) }) : output
})
