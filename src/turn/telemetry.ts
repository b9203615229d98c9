import * as Cause from "effect/Cause"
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
import { encode } from "../domain/Errors.js"
import type { Json } from "../domain/Json.js"
import type { Message } from "../domain/Message.js"
import type { ModelInfo } from "../domain/Model.js"
import type { Usage } from "../domain/Usage.js"
import type { Turn } from "./Turn.js"

// Names and buckets follow OpenTelemetry's semantic conventions for generative AI.

const defaultTracer = Context.get(DefaultServices.liveServices, Tracer.Tracer)

/** Effect's default tracer sends spans nowhere, so under it none are made. */
export const isTraced: Effect.Effect<boolean> = Effect.tracerWith((tracer) => Effect.succeed(tracer !== defaultTracer))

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

const errorType = (cause: Cause.Cause<unknown>): string => {
  if (Cause.isInterruptedOnly(cause)) return "Interrupted"
  const { _tag, tag } = encode(Cause.squash(cause))
  return typeof tag === "string" ? tag : _tag
}

export const chatLabels = ({ provider, id }: ModelInfo): Labels => ({
  "gen_ai.operation.name": "chat",
  "gen_ai.provider.name": provider,
  "gen_ai.request.model": id
})

/** Times an operation, and gives it a span if anything reads them. */
export const observed = <A, E, R>(
  turn: Turn,
  subject: string,
  labels: Labels,
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.suspend(() => {
    const start = turn.ledger.now()
    const timed = Effect.onExit(effect, (exit) => {
      const failure = Exit.isFailure(exit) ? { "error.type": errorType(exit.cause) } : undefined
      secondsTaken(failure ? { ...labels, ...failure } : labels).update((turn.ledger.now() - start) / 1000)
      return failure && turn.traced ? Effect.annotateCurrentSpan(failure) : Effect.void
    })
    if (!turn.traced) return timed
    const operation = labels["gen_ai.operation.name"]
    return Effect.withSpan(timed, `${operation} ${subject}`, {
      kind: operation === "chat" ? "client" : "internal",
      attributes: { ...labels, "gen_ai.conversation.id": turn.state.session },
      captureStackTrace: false
    })
  })

/** Adds to the current span. `content` is left out unless the agent asks for it. */
export const annotate = (
  turn: Turn,
  attributes: () => Record<string, unknown>,
  content?: () => Record<string, Json>
): Effect.Effect<void> => {
  if (!turn.traced) return Effect.void
  const texts = Object.entries(turn.agent.agent.traceContent ? (content?.() ?? {}) : {})
  return Effect.annotateCurrentSpan({
    ...attributes(),
    ...Object.fromEntries(texts.map(([name, json]) => [name, JSON.stringify(json)]))
  })
}

export const usageAttributes = (usage: Usage): Record<string, number> => ({
  "gen_ai.usage.input_tokens": usage.inputTokens,
  "gen_ai.usage.output_tokens": usage.outputTokens
})

const meters = new WeakMap<ModelInfo, Record<"input" | "output", MetricHook.MetricHook.Histogram>>()

export const countUsage = (model: ModelInfo, usage: Usage): void => {
  const of = (type: string) => tokensUsed({ ...chatLabels(model), "gen_ai.token.type": type })
  let meter = meters.get(model)
  if (meter === undefined) meters.set(model, (meter = { input: of("input"), output: of("output") }))
  meter.input.update(usage.inputTokens)
  meter.output.update(usage.outputTokens)
}

const tracedPart = (part: Message["content"][number]): Json => {
  if (part.type === "call") return { type: "tool_call", id: part.id, name: part.name, arguments: part.input }
  return "text" in part ? { type: part.type, content: part.text } : { type: "blob", mime_type: part.mediaType }
}

export const tracedMessage = (message: Message): Json => ({
  role: message.role,
  parts:
    message.role === "tool"
      ? [{ type: "tool_call_response", id: message.call, response: message.content.map(tracedPart) }]
      : message.content.map(tracedPart)
})
