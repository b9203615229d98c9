import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import * as MetricBoundaries from "effect/MetricBoundaries"
import type * as MetricHook from "effect/MetricHook"
import * as MetricKey from "effect/MetricKey"
import * as MetricLabel from "effect/MetricLabel"
import * as Tracer from "effect/Tracer"
import { unwrap } from "../agent/ToolError.js"
import { encode } from "../domain/Errors.js"
import type { Json, JsonObject } from "../domain/Json.js"
import type { Message } from "../domain/Message.js"
import type { ModelInfo, ModelRequest, ReplyPart } from "../domain/Model.js"
import type { Usage } from "../domain/Usage.js"
import { type CallState, reportOf } from "../journal/State.js"
import type { Reply } from "./request.js"
import type { Turn } from "./Turn.js"

// Names and buckets follow OpenTelemetry's semantic conventions for generative AI.

/** Effect's default tracer sends spans nowhere, so under it none are made. */
const defaultTracer = Context.get(DefaultServices.liveServices, Tracer.Tracer)

type Labels = Readonly<Record<string, string>>

/** Finding a labelled metric hashes every label, so each is found once. Labels come from definitions, and are few. */
const histogram = (name: string, start: number, factor: number, description: string) => {
  const key = MetricKey.histogram(name, MetricBoundaries.exponential({ start, factor, count: 15 }), description)
  const hooks = new Map<string, MetricHook.MetricHook.Histogram>()
  return (labels: Labels): MetricHook.MetricHook.Histogram => {
    const id = Object.values(labels).join("\n")
    let hook = hooks.get(id)
    if (hook === undefined) {
      const all = Object.entries(labels).map(([label, text]) => MetricLabel.make(label, text))
      hooks.set(id, (hook = Metric.globalMetricRegistry.getHistogram(MetricKey.taggedWithLabels(key, all))))
    }
    return hook
  }
}

const tokensUsed = histogram("gen_ai.client.token.usage", 1, 4, "Tokens used")
const secondsTaken = histogram("gen_ai.client.operation.duration", 0.01, 2, "Seconds that an operation took")

const errorLabel = <A, E>(exit: Exit.Exit<A, E>): Labels | undefined => {
  if (Exit.isSuccess(exit)) return undefined
  if (Cause.isInterruptedOnly(exit.cause)) return { "error.type": "Interrupted" }
  const { _tag, tag } = encode(unwrap(Cause.squash(exit.cause)))
  return { "error.type": typeof tag === "string" ? tag : _tag }
}

/** What a span says once its operation has ended. `content` is left out unless the agent asks for it. */
type Describe<A> = (result: A | undefined) => {
  readonly attributes?: Record<string, unknown>
  readonly content?: () => Record<string, Json>
}

/** Times an operation, and gives it a span if anything reads them. */
const measured = <A, E, R>(
  { journal, agent }: Turn,
  subject: string,
  labels: Labels,
  effect: Effect.Effect<A, E, R>,
  describe: Describe<A>
): Effect.Effect<A, E, R> =>
  Effect.tracerWith((tracer) => {
    const start = journal.now()
    const timed = Effect.onExit(effect, (exit) => {
      const failure = errorLabel(exit)
      secondsTaken(failure ? { ...labels, ...failure } : labels).update((journal.now() - start) / 1000)
      return Effect.void
    })
    if (tracer === defaultTracer) return timed
    const operation = labels["gen_ai.operation.name"]
    const started = Effect.makeSpan(`${operation} ${subject}`, {
      kind: operation === "chat" ? "client" : "internal",
      attributes: { ...labels, "gen_ai.conversation.id": journal.state.session },
      captureStackTrace: false
    })
    // It is ended by hand, so that it shows a tool's error and not our wrapper.
    const end = (span: Tracer.Span, exit: Exit.Exit<A, E>) =>
      Effect.map(Clock.currentTimeNanos, (now) => {
        const { attributes, content } = describe(Exit.isSuccess(exit) ? exit.value : undefined)
        for (const [name, value] of Object.entries({ ...attributes, ...errorLabel(exit) })) span.attribute(name, value)
        const texts = agent.traceContent && content ? Object.entries(content()) : []
        for (const [name, json] of texts) span.attribute(name, JSON.stringify(json))
        span.end(now, Exit.mapErrorCause(exit, Cause.map(unwrap)))
      })
    return Effect.acquireUseRelease(started, (span) => Effect.withParentSpan(timed, span), end)
  })

const usageAttributes = (usage: Usage) => ({
  "gen_ai.usage.input_tokens": usage.inputTokens,
  "gen_ai.usage.output_tokens": usage.outputTokens
})

export const measureTurn = <A, E, R>(turn: Turn, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> => {
  const { name } = turn.agent
  return measured(turn, name, { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name }, effect, () => ({
    attributes: usageAttributes(reportOf(turn.journal.state).usage)
  }))
}

export const measureCall = <A, E, R>(
  turn: Turn,
  { id, name }: CallState,
  input: JsonObject,
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  measured(turn, name, { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name }, effect, () => ({
    attributes: { "gen_ai.tool.call.id": id },
    content: () => ({ "gen_ai.tool.call.arguments": input })
  }))

const tracedPart = (part: Message["content"][number] | ReplyPart): Json => {
  if (part.type !== "call") {
    return "text" in part ? { type: part.type, content: part.text } : { type: "blob", mime_type: part.mediaType }
  }
  return "input" in part
    ? { type: "tool_call", id: part.id, name: part.name, arguments: part.input }
    : { type: "tool_call", name: part.name, arguments: part.arguments }
}

const tracedMessage = (message: Message): Json => ({
  role: message.role,
  parts:
    message.role === "tool"
      ? [{ type: "tool_call_response", id: message.call, response: message.content.map(tracedPart) }]
      : message.content.map(tracedPart)
})

const describeReply = (request: ModelRequest, { model, finish, usage, content }: Reply) => ({
  attributes: { "gen_ai.response.model": model, "gen_ai.response.finish_reasons": [finish], ...usageAttributes(usage) },
  content: () => ({
    "gen_ai.system_instructions": [{ type: "text", content: request.instructions }],
    "gen_ai.input.messages": request.messages.map(tracedMessage),
    "gen_ai.output.messages": [{ role: "assistant", finish_reason: finish, parts: content.map(tracedPart) }]
  })
})

const meterOf = ({ provider, id }: ModelInfo) => {
  const labels = { "gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": id }
  const tokens = (type: string) => tokensUsed({ ...labels, "gen_ai.token.type": type })
  return { labels, input: tokens("input"), output: tokens("output") }
}

const meters = new WeakMap<ModelInfo, ReturnType<typeof meterOf>>()

export const measureRequest = <E, R>(
  turn: Turn,
  model: ModelInfo,
  request: ModelRequest,
  effect: Effect.Effect<Reply, E, R>
): Effect.Effect<Reply, E, R> => {
  const meter = meters.get(model) ?? meterOf(model)
  meters.set(model, meter)
  const counted = Effect.map(effect, (reply) => {
    meter.input.update(reply.usage.inputTokens)
    meter.output.update(reply.usage.outputTokens)
    return reply
  })
  return measured(turn, model.id, meter.labels, counted, (reply) => (reply ? describeReply(request, reply) : {}))
}
