import * as Effect from "effect/Effect"
import { Array, Boolean, Record, String, optional } from "effect/Schema"
import { type Citation, distinctSources } from "../../domain/Citation.js"
import type { InvalidInput } from "../../domain/Errors.js"
import type { RunEvent } from "../../domain/Event.js"
import { textOf } from "../../domain/Message.js"
import { Answer, AnswerSchema, type InputRequest } from "../../domain/Request.js"
import { shownOf } from "../../domain/Result.js"
import type { InputPart } from "../../agent/input.js"
import { replyText, type TextUpdate } from "../../host/replyText.js"
import { open } from "../http/bodies.js"
import { frame } from "../http/sse.js"
import { attachment, type Exchange, type NewInput, noMessage, openRequests, type TurnEnded } from "./Thread.js"

const Part = open({
  type: String,
  text: optional(String),
  url: optional(String),
  mediaType: optional(String),
  toolCallId: optional(String),
  state: optional(String),
  approval: optional(open({ id: String, approved: optional(Boolean), reason: optional(String) }))
})
type Part = typeof Part.Type

/** What is read of the body that the AI SDK's chat transport sends, and two fields of our own. */
export const Body = open({
  id: String,
  messages: Array(open({ id: String, role: String, parts: Array(Part) })),
  /** Answers by request id, for the requests that the protocol has no form for. */
  answers: optional(Record({ key: String, value: AnswerSchema })),
  /** Sends each step's text only when the step ends, so that a retry never shows. */
  hold: optional(Boolean)
})
type Body = typeof Body.Type

const partOf = ({ type, text = "", url = "", mediaType = "" }: Part): Effect.Effect<InputPart, InvalidInput> =>
  type === "text"
    ? Effect.succeed(text)
    : attachment(mediaType, /^data:[^,]*;base64,/.test(url) ? url.slice(url.indexOf(",") + 1) : undefined)

const newInputOf = ({ messages, answers }: Body): Effect.Effect<NewInput, InvalidInput> => {
  const last = messages.at(-1)
  if (last?.role === "user") {
    const parts = last.parts.filter(({ type }) => type === "text" || type === "file")
    return Effect.map(Effect.forEach(parts, partOf), (input) => ({ key: last.id, input }))
  }
  const verdicts = (last?.parts ?? []).flatMap(({ state, approval }) =>
    state === "approval-responded" && approval
      ? [[approval.id, approval.approved ? Answer.allow() : Answer.deny(approval.reason)] as const]
      : []
  )
  const all = { ...Object.fromEntries(verdicts), ...answers }
  return Object.keys(all).length > 0 ? Effect.succeed({ answers: all }) : noMessage()
}

/** Writes the text or the reasoning of each step as parts of the message. */
const partWriter = (kind: TextUpdate["kind"]) => {
  let count = 0
  let id: string | undefined

  const close = (extra?: object) => {
    const chunks = id === undefined ? [] : [{ type: `${kind}-end`, id, ...extra }]
    id = undefined
    return chunks
  }
  const write = ({ discard, text }: TextUpdate): ReadonlyArray<object> => {
    const ends = discard ? close({ providerMetadata: { surefoot: { discarded: true } } }) : []
    if (text === "") return ends
    const starts = id === undefined ? [{ type: `${kind}-start`, id: (id = `${kind}-${++count}`) }] : []
    return [...ends, ...starts, { type: `${kind}-delta`, id, delta: text }]
  }
  return { write, close }
}

const sourceOf = ({ url, title, quote }: Citation, sourceId: string): object =>
  url
    ? { type: "source-url", sourceId, url, title }
    : { type: "source-document", sourceId, mediaType: "text/plain", title: title ?? quote }

const translator = ({ messages, hold = false }: Body, { answers }: NewInput): Exchange["translate"] => {
  // A response to answers goes on with the last message, which has its calls already.
  const parts = answers ? (messages.at(-1)?.parts ?? []) : []
  const calls = new Map(parts.map(({ toolCallId, input }) => [toolCallId, JSON.stringify(input)]))
  const denied = new Set(parts.flatMap(({ toolCallId, approval }) => (approval?.approved === false ? toolCallId : [])))
  const textUpdates = replyText(hold ? "hold" : "continue")
  const writers = { reasoning: partWriter("reasoning"), text: partWriter("text") }
  let begun = false
  let inStep = false

  const endStep = () => {
    const chunks = inStep ? [...writers.reasoning.close(), ...writers.text.close(), { type: "finish-step" }] : []
    inStep = false
    return chunks
  }
  const show = ({ call, name, input, message }: Pick<InputRequest, "call" | "name" | "input" | "message">) => {
    calls.set(call, JSON.stringify(input))
    return [{ type: "tool-input-available", toolCallId: call, toolName: name, input, title: message }]
  }
  const ask = (request: InputRequest): ReadonlyArray<object> => {
    const { kind, call, input, message } = request
    if (kind !== "approval") return [{ type: "data-request", id: request.request, data: request }]
    // A person approves what the call's part shows, and a hook or a default may have changed what the model wrote.
    const isShown = message === undefined && calls.get(call) === JSON.stringify(input)
    const asking = { type: "tool-approval-request", approvalId: request.request, toolCallId: call }
    return [...(isShown ? [] : show(request)), asking]
  }
  const finish = (event: TurnEnded): ReadonlyArray<object> => {
    const { status, error, report } = event
    if (status === "failed") return [{ type: "error", errorText: `${error?._tag}: ${error?.message}` }]
    const finishReason = status === "completed" ? "stop" : "tool-calls"
    return [...openRequests(event).flatMap(ask), { type: "finish", finishReason, messageMetadata: { report } }]
  }

  const chunksOf = (event: RunEvent): ReadonlyArray<object> => {
    switch (event._tag) {
      case "StepStarted": {
        if (inStep) return []
        inStep = true
        return [{ type: "start-step" }]
      }
      case "TextDelta":
      case "ReasoningDelta":
      case "StepRetried":
        return []
      case "StepEnded": {
        const sources = distinctSources(event.citations ?? []).map((one, index) =>
          sourceOf(one, `source-${event.step}-${index + 1}`)
        )
        return [...sources, ...endStep()]
      }
      case "ToolCalled":
        return calls.has(event.call) ? [] : show(event)
      case "ToolEnded": {
        const { call: toolCallId, output, isError } = event
        if (!calls.has(toolCallId)) return []
        if (isError && denied.has(toolCallId)) return [{ type: "tool-output-denied", toolCallId }]
        return isError
          ? [{ type: "tool-output-error", toolCallId, errorText: textOf(shownOf(output)) }]
          : [{ type: "tool-output-available", toolCallId, output }]
      }
      case "TurnEnded":
        return [...endStep(), ...finish(event)]
      default:
        return [{ type: "data-surefoot", data: event, transient: true }]
    }
  }

  return (event) => {
    const text = textUpdates(event).flatMap((update) => writers[update.kind].write(update))
    const chunks = [...(begun ? [] : [{ type: "start" }]), ...text, ...chunksOf(event)].map((chunk) => frame(chunk))
    begun = true
    return event._tag === "TurnEnded" ? [...chunks, "data: [DONE]\n\n"] : chunks
  }
}

const headers = { "x-vercel-ai-ui-message-stream": "v1" }

export const exchangeOf = (body: Body): Effect.Effect<Exchange, InvalidInput> =>
  Effect.map(newInputOf(body), (newInput) => ({
    session: body.id,
    newInput,
    translate: translator(body, newInput),
    headers
  }))
