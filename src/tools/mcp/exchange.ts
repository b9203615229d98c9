import type { ElicitResult, RequestOptions } from "@modelcontextprotocol/client"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { Literal, Number, String, Struct, TaggedStruct, optional } from "effect/Schema"
import { setTimeout as sleep } from "node:timers/promises"
import { type McpFailed, ToolFailure } from "../../domain/Errors.js"
import { isJsonObject, type Json, JsonObject, toJson } from "../../domain/Json.js"
import { unknownOutcome } from "../../domain/Result.js"
import type { Invocation } from "./call.js"
import { isAnswer, mcpFailed } from "./failures.js"
import { Flight } from "./Flight.js"
import type { Link } from "./Link.js"

/** Where a call stands when it has no result yet. It is kept in the journal. */
export const Pending = Schema.Union(
  /** 2026: the server has let go of the call, and wants it again with answers. */
  TaggedStruct("Input", { requests: JsonObject, state: optional(String) }),
  /** 2026: the call goes on as a task, which may want answers. */
  TaggedStruct("Task", { id: String, requests: JsonObject }),
  /** 2025: the server holds the call open, and has a question. */
  TaggedStruct("Asked", { question: JsonObject }),
  /** 2025: the connection that held the call is gone. */
  TaggedStruct("Lost", {})
)

export type CallState = typeof Pending.Type | { readonly _tag: "Done"; readonly result: unknown }

const jsonOf = (value: unknown): Json => Either.getOrNull(toJson(value))

const objectOf = (value: unknown): JsonObject => {
  const json = jsonOf(value)
  return isJsonObject(json) ? json : {}
}

/** Tells the model of a call that went out and got no answer. */
const unanswered = ({ sideEffect }: Invocation, { message }: McpFailed): ToolFailure =>
  new ToolFailure({ message: sideEffect === "none" ? message : `${unknownOutcome(message).output}` })

const isTask = Schema.is(Struct({ kind: Literal("task"), task: Struct({ taskId: String }) }))
const isInputRequired = Schema.is(
  Struct({
    resultType: Literal("input_required"),
    inputRequests: optional(Schema.Object),
    requestState: optional(String)
  })
)

const outcomeOf = (reply: unknown): CallState => {
  if (isTask(reply)) return { _tag: "Task", id: reply.task.taskId, requests: {} }
  const result = typeof reply === "object" && reply !== null && "result" in reply ? reply.result : undefined
  return isInputRequired(result)
    ? { _tag: "Input", requests: objectOf(result.inputRequests), state: result.requestState }
    : { _tag: "Done", result }
}

/** Waits for a result or a question. Being interrupted, or waiting too long, cancels the request. */
const follow = (invocation: Invocation, link: Link, flight: Flight): Effect.Effect<CallState, ToolFailure> =>
  Effect.gen(function* () {
    const { server, callMillis } = invocation.line.target
    while (true) {
      const event = Option.getOrUndefined(yield* Effect.timeoutOption(flight.next, callMillis))
      if (event?._tag === "Asked") return { ...event, question: objectOf(event.question) }
      if (event?._tag === "Progress") {
        yield* invocation.call.progress(jsonOf(event.progress))
        continue
      }
      flight.close()
      if (event !== undefined && Either.isRight(event.outcome)) return outcomeOf(event.outcome.right)
      const cause = event && Either.merge(event.outcome)
      if (isAnswer(cause)) return yield* new ToolFailure({ message: link.failure(cause).message })
      link.suspect = true
      const silent = `sent nothing for ${callMillis} ms, and was told to cancel the call.`
      return yield* unanswered(invocation, event ? link.failure(cause) : mcpFailed(server, "timeout", silent))
    }
  }).pipe(Effect.onInterrupt(() => Effect.sync(() => flight.close())))

const pollMillis = (asked: number | undefined): number => Math.min(Math.max(asked ?? 1000, 20), 30_000)

const Snapshot = Struct({
  taskId: String,
  status: String,
  statusMessage: optional(String),
  pollInterval: optional(Number)
})

/** The 2025 form of a task, which the SDK no longer follows. `tasks/result` brings any question with it. */
const asLegacyTask = async ({ client }: Link, params: Record<string, unknown>, options: RequestOptions) => {
  const ask = <A, I>(
    method: string,
    params: Record<string, unknown>,
    schema: Schema.Schema<A, I>,
    given?: RequestOptions
  ) => client.request({ method, params }, Schema.standardSchemaV1(schema), given)
  let { task } = await ask("tools/call", { ...params, task: {} }, Struct({ task: Snapshot }), options)
  const { taskId } = task
  options.signal?.addEventListener("abort", () => void ask("tasks/cancel", { taskId }, Schema.Unknown).catch(() => {}))
  for (let progress = 0; task.status === "working"; progress++) {
    options.onprogress?.({ progress, message: task.statusMessage })
    await sleep(pollMillis(task.pollInterval), undefined, { signal: options.signal })
    task = await ask("tasks/get", { taskId }, Snapshot, options)
  }
  return { result: await ask("tasks/result", { taskId }, Schema.Unknown, options) }
}

/** Sends the call. */
export const send = (invocation: Invocation, more?: object): Effect.Effect<CallState, ToolFailure> =>
  Effect.gen(function* () {
    const { line, listed, input, call } = invocation
    const link = yield* Effect.mapError(
      line.current,
      ({ message }) =>
        new ToolFailure({ message: `${message} ${more ? "The call was not finished" : "The call was not sent"}.` })
    )
    const params = { name: listed.name, arguments: input, ...more }
    const flight = new Flight(
      (options) =>
        link.isLegacy && listed.execution?.taskSupport === "required"
          ? asLegacyTask(link, params, options)
          : link.tasks.callTool(params, { ...options, toolDefinition: listed, allowInputRequired: true }),
      () => link.flights.get(call.idempotencyKey) === flight && link.flights.delete(call.idempotencyKey)
    )
    link.flights.get(call.idempotencyKey)?.close()
    link.flights.set(call.idempotencyKey, flight)
    return yield* follow(invocation, link, flight)
  })

/** Answers the question of a call that is still open, and goes on waiting for it. */
export const goOn = (invocation: Invocation, response: ElicitResult): Effect.Effect<CallState, ToolFailure> =>
  Effect.suspend(() => {
    const link = invocation.line.latest()
    const flight = link?.flights.get(invocation.call.idempotencyKey)
    if (!link?.alive || flight === undefined) return Effect.succeed({ _tag: "Lost" })
    flight.answer(response)
    return follow(invocation, link, flight)
  })

/** Gives a task its answers, and polls until it ends or wants others. Being interrupted cancels it. */
export const awaitTask = (
  invocation: Invocation,
  id: string,
  responses: Record<string, ElicitResult>,
  answered: ReadonlySet<string>
): Effect.Effect<CallState, ToolFailure> => {
  const { current, target } = invocation.line
  const via = <A>(act: (tasks: Link["tasks"], options: RequestOptions) => Promise<A>) =>
    Effect.flatMap(current, (link) => link.request((options) => act(link.tasks, options)))
  return Effect.gen(function* () {
    if (Object.keys(responses).length > 0) yield* via((tasks, options) => tasks.update(id, responses, options))
    while (true) {
      const task = yield* via((tasks, options) => tasks.get(id, options))
      if (task.status === "completed") return { _tag: "Done", result: task.result } as const
      if (task.status === "failed" || task.status === "cancelled") {
        const why =
          task.statusMessage ?? (task.status === "failed" ? JSON.stringify(task.error) : "no reason was given")
        return yield* mcpFailed(target.server, "protocol", `reports the call's task as ${task.status}: ${why}.`)
      }
      const open = Object.entries(task.status === "input_required" ? objectOf(task.inputRequests) : {})
      const requests = open.filter(([key]) => !answered.has(key))
      if (requests.length > 0) return { _tag: "Task", id, requests: Object.fromEntries(requests) } as const
      yield* invocation.call.progress({ message: task.statusMessage ?? task.status })
      yield* Effect.sleep(pollMillis(task.pollIntervalMs))
    }
  }).pipe(
    Effect.mapError((error) => unanswered(invocation, error)),
    Effect.onInterrupt(() => Effect.ignore(via((tasks) => tasks.cancel(id, { timeout: 1000 }))))
  )
}
