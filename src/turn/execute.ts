import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import { encode, isToolFailure, type RunError } from "../domain/Errors.js"
import type { Fact } from "../domain/Fact.js"
import { type JsonObject, toJson } from "../domain/Json.js"
import { errorResult } from "../domain/Result.js"
import type { Call } from "../agent/Call.js"
import type { CompiledTool } from "../agent/compile.js"
import { callEnded, unknownOutcome } from "../journal/closing.js"
import { type CallState, idempotencyKeyOf } from "../journal/State.js"
import { Attempt } from "./Attempt.js"
import { delegate } from "./delegate.js"
import { invoke, type WorkCall } from "./invoke.js"
import { pausesOf } from "./pauses.js"
import { badArguments, decodeInput } from "./reply.js"
import { encodeResult, finishCall } from "./result.js"
import { annotate, observed } from "./telemetry.js"
import type { Turn } from "./Turn.js"

const callOf = (attempt: Attempt, work: WorkCall): Call => {
  const { turn, call } = attempt
  return {
    id: call.id,
    session: turn.state.session,
    owner: turn.state.owner,
    idempotencyKey: idempotencyKeyOf(turn.state, call.id),
    progress: (value) =>
      Effect.suspend(
        () =>
          turn.ledger.tell?.([
            { _tag: "ToolProgress", call: call.id, name: call.name, progress: Either.merge(toJson(value)) }
          ]) ?? Effect.void
      ),
    sandbox: turn.box.acquire,
    delegate: (agent, input) => delegate(attempt, agent, input),
    invoke: (tool, input) => invoke(attempt, work, tool, input),
    ...pausesOf(attempt)
  }
}

const charge = ({ budget, state: { session, owner } }: Turn, call: CallState) => {
  if (budget === undefined || call.began) return Effect.void
  const one = { tokens: 0, cost: 0, toolCalls: 1 }
  return Effect.scoped(
    Effect.flatMap(budget.reserve(one, { session, owner }), (reservation) => reservation.settle(one))
  )
}

/** A call's intent is on disk before it starts. A call with no effect needs none. */
const declare = (turn: Turn, { sideEffect }: CompiledTool, call: CallState, input: JsonObject) => {
  if (sideEffect === "none" && input === call.input) return Effect.void
  const once = sideEffect === "once"
  return turn.ledger.record([{ _tag: "CallStarted", call: call.id, once, ...(input !== call.input && { input }) }])
}

/** The pause is recorded only now that the tool has stopped, because it is what takes the call out of doubt. */
const recordHalts = ({ turn, call, halts, withdrawn }: Attempt): Effect.Effect<void, RunError> => {
  const requests = halts.flatMap(({ requests = [] }) => requests.map((open): Fact => ({ _tag: "Requested", ...open })))
  const paused: Fact = { _tag: "CallPaused", call: call.id, ...(withdrawn.length > 0 && { withdrawn }) }
  const error = halts.find(({ error }) => error)?.error
  return Effect.flatMap(turn.ledger.record([...requests, paused]), () => (error ? Effect.fail(error) : Effect.void))
}

const failed = (turn: Turn, tool: CompiledTool, call: CallState, cause: Cause.Cause<unknown>) => {
  const failure = Cause.squash(cause)
  if (isToolFailure(failure) && Option.isNone(Cause.dieOption(cause))) {
    return finishCall(turn, call, errorResult(failure.message))
  }
  // An interruption is a crash, and a call without effects can simply run again.
  if (Cause.isInterruptedOnly(cause) || tool.sideEffect !== "once") return Effect.failCause(cause)
  const { _tag, tag = _tag, message } = encode(failure)
  const result = errorResult(`The tool failed with ${String(tag)}: ${message}`)
  return Effect.zipRight(Effect.ignore(finishCall(turn, call, result)), Effect.failCause(cause))
}

const timedOut = ({ sideEffect, timeoutMs }: CompiledTool, call: CallState) => {
  const why = `The call timed out after ${timeoutMs} ms.`
  return sideEffect === "none" && call.memo === undefined ? errorResult(why) : unknownOutcome(why)
}

/** Runs a call's tool once, and records its result or its pause. It fails with the tool's own error. */
export const execute = (
  turn: Turn,
  tool: CompiledTool,
  call: CallState,
  input: JsonObject,
  work: WorkCall
): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const value = yield* Effect.either(decodeInput(turn, tool, input))
    if (Either.isLeft(value))
      return yield* turn.ledger.record([callEnded(call.id, errorResult(badArguments(value.left)))])
    yield* charge(turn, call)
    yield* declare(turn, tool, call, input)

    const attempt = new Attempt(turn, call)
    // The value was decoded by this tool's own schema, and its services are in the run's own type.
    const run = Effect.suspend(() => tool.tool.run(value.right as never, callOf(attempt, work))) as Effect.Effect<
      unknown,
      unknown
    >
    const labels = { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name }
    const described = Effect.zipRight(
      annotate(
        turn,
        () => ({ "gen_ai.tool.call.id": call.id }),
        () => ({ "gen_ai.tool.call.arguments": input })
      ),
      Effect.flatMap(Effect.scoped(run), (returned) => encodeResult(tool, returned))
    )
    const fiber = yield* Effect.fork(observed(turn, call.name, labels, described))
    attempt.adopt(fiber)

    const inTime =
      tool.timeoutMs === undefined || Option.isSome(yield* Effect.timeoutOption(Fiber.await(fiber), tool.timeoutMs))
    const exit = yield* inTime ? Fiber.await(fiber) : Fiber.interrupt(fiber)
    if (Exit.isSuccess(exit)) return yield* finishCall(turn, call, exit.value)
    if (Cause.isInterruptedOnly(exit.cause)) {
      if (!inTime) return yield* finishCall(turn, call, timedOut(tool, call))
      if (attempt.halts.length > 0) return yield* recordHalts(attempt)
    }
    return yield* failed(turn, tool, call, exit.cause)
  })
