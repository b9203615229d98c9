import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { isDeepStrictEqual } from "node:util"
import type { CompiledTool } from "../agent/compile.js"
import type { FactOf } from "../domain/Fact.js"
import { isJsonArray, isJsonObject, type Json, type JsonObject, toJson } from "../domain/Json.js"
import { gateId } from "../journal/ids.js"
import type { CallState, OpenRequest } from "../journal/State.js"
import type { Turn } from "./Turn.js"

/** The JSON with the keys of the value that it decoded to: what a schema added is there, and what it dropped is not. */
const withKeysOf = (json: Json | undefined, value: unknown): Json | undefined => {
  if (json === undefined) return value === undefined ? undefined : Either.getOrUndefined(toJson(value))
  if (isJsonArray(json))
    return Array.isArray(value) ? json.map((item, at) => withKeysOf(item, value[at]) ?? item) : json
  if (!isJsonObject(json) || !Predicate.isRecord(value) || Object.getPrototypeOf(value) !== Object.prototype)
    return json
  const entries = Object.entries(value).map(([key, field]) => [key, withKeysOf(json[key], field)] as const)
  return Object.fromEntries(entries.filter(([, field]) => field !== undefined))
}

/**
 * A call's input as it will really run, given the value that it decoded to. Its defaults are written out, so that they
 * are shown and stay as they were shown. Not every schema runs backwards, so a form counts only if it decodes to that value.
 */
export const resolveInput = Effect.fnUntraced(function* (
  { input: codec }: CompiledTool,
  input: JsonObject,
  value: unknown
): Effect.fn.Return<JsonObject> {
  const encoded = Option.getOrUndefined(yield* Effect.option(codec.encode(value)))
  for (const form of [encoded, withKeysOf(input, value)]) {
    if (!isJsonObject(form)) continue
    if (isDeepStrictEqual(form, input)) return input
    const decoded = yield* Effect.option(codec.decode(form))
    if (Option.exists(decoded, (again) => isDeepStrictEqual(again, value))) return form
  }
  return input
})

/** Whether an approval covers this agent's running this input. An edit may leave out a default that was shown. */
export const covers = ({ agent }: Turn, asked: OpenRequest, approved: JsonObject, input: JsonObject): boolean => {
  const shown = Object.entries(asked.request.input).filter(([key]) => Object.hasOwn(input, key))
  return asked.agent === agent.name && isDeepStrictEqual({ ...Object.fromEntries(shown), ...approved }, { ...input })
}

/** Asks for a call's approval. Each time has an id of its own, so that no answer reaches a form that was not shown. */
export const approvalRequest = (
  { journal }: Turn,
  { approvalTimeoutMs }: CompiledTool,
  { id, name, gate }: CallState,
  input: JsonObject,
  forced: boolean
): FactOf<"Requested"> => {
  const revision = gate ? (gate.request.revision ?? 1) + 1 : 1
  const request = {
    request: gateId(id, revision),
    kind: "approval",
    call: id,
    name,
    input,
    ...(approvalTimeoutMs !== undefined && { wakeAt: Math.ceil(journal.now() + approvalTimeoutMs) }),
    ...(gate && { revision })
  } as const
  return { _tag: "Requested", request, holder: id, ...(forced && { forced }), ...(gate && { again: true }) }
}
