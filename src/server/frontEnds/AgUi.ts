import * as Effect from "effect/Effect"
import { Array, Boolean, is, Literal, String, Struct, Union, optional } from "effect/Schema"
import type { InvalidInput } from "../../domain/Errors.js"
import type { RunEvent } from "../../domain/Event.js"
import { Json, JsonObject } from "../../domain/Json.js"
import { textOf } from "../../domain/Message.js"
import { Answer, type InputRequest } from "../../domain/Request.js"
import { shownOf } from "../../domain/Result.js"
import { checked, type InputPart } from "../../agent/input.js"
import { replyText, type TextUpdate } from "../../host/replyText.js"
import { open } from "../http/bodies.js"
import { frame } from "../http/sse.js"
import { attachment, type Exchange, type NewInput, noMessage, openRequests, type TurnEnded } from "./Thread.js"

const Resumption = open({ interruptId: String, status: Literal("resolved", "cancelled"), payload: optional(Json) })

/** The part of AG-UI's `RunAgentInput` that is read. */
export const Body = open({
  threadId: String,
  runId: String,
  messages: Array(open({ id: String, role: String })),
  resume: optional(Array(Resumption))
})
type Body = typeof Body.Type

const Part = open({
  type: String,
  text: optional(String),
  source: optional(open({ type: String, value: optional(String), mimeType: optional(String) }))
})
const checkContent = checked(Union(String, Array(Part)), "The message's content", "content")

const partOf = ({ type, text, source }: typeof Part.Type): Effect.Effect<InputPart, InvalidInput> =>
  type === "text"
    ? Effect.succeed(text ?? "")
    : attachment(source?.mimeType ?? "", source?.type === "data" ? source.value : undefined)

const Verdict = Struct({ approved: Boolean, reason: optional(String), editedArgs: optional(JsonObject) })
const checkVerdict = checked(Verdict, "An approval's payload", "unknown-answer")
const verdictSchema = {
  type: "object",
  properties: { approved: { type: "boolean" }, reason: { type: "string" }, editedArgs: { type: "object" } },
  required: ["approved"]
}

/** An interrupt's id begins with its request's kind, which says how to read the payload even once it is settled. */
const interruptOf = ({ request, kind, call, name, input, message, schema }: InputRequest) => ({
  id: `${kind}:${request}`,
  reason: kind === "approval" ? "tool_call" : "input_required",
  message: message ?? `Allow ${name}?`,
  toolCallId: call,
  responseSchema: kind === "approval" ? verdictSchema : schema,
  metadata: { name, input }
})

const answerOf = ({
  interruptId,
  status,
  payload = null
}: typeof Resumption.Type): Effect.Effect<Answer, InvalidInput> => {
  if (status === "cancelled") return Effect.succeed(Answer.deny())
  if (!interruptId.startsWith("approval:")) return Effect.succeed(Answer.reply(payload))
  return Effect.map(checkVerdict(payload), ({ approved, reason, editedArgs }) =>
    approved ? Answer.allow(editedArgs && { input: editedArgs }) : Answer.deny(reason)
  )
}

const newInputOf = ({ messages, resume = [] }: Body): Effect.Effect<NewInput, InvalidInput> =>
  Effect.gen(function* () {
    if (resume.length > 0) {
      const entries = yield* Effect.forEach(resume, (entry) =>
        Effect.map(answerOf(entry), (answer) => [entry.interruptId.replace(/^\w+:/, ""), answer] as const)
      )
      return { answers: Object.fromEntries(entries) }
    }
    const last = messages.findLast(({ role }) => role === "user")
    if (last === undefined) return yield* noMessage()
    const content = yield* checkContent(last.content)
    return { key: last.id, input: typeof content === "string" ? content : yield* Effect.forEach(content, partOf) }
  })

interface Message {
  readonly id: string
  readonly role: "assistant" | "reasoning" | "tool"
  content: string
  toolCalls?: ReadonlyArray<object>
  readonly toolCallId?: string
}

const hasCalls = is(open({ toolCalls: Array(open({ id: String, function: open({ arguments: String }) })) }))

/** A message whose calls have the inputs that wait for approval, or the same message if they had them already. */
const withInputs = (message: object, approvals: ReadonlyMap<string, string>): object => {
  if (!hasCalls(message)) return message
  const toolCalls = message.toolCalls.map((call) => {
    const input = approvals.get(call.id) ?? call.function.arguments
    return input === call.function.arguments ? call : { ...call, function: { ...call.function, arguments: input } }
  })
  return toolCalls.every((call, index) => call === message.toolCalls[index]) ? message : { ...message, toolCalls }
}

const eventTypes = {
  assistant: { starts: ["TEXT_MESSAGE_START"], adds: "TEXT_MESSAGE_CONTENT", ends: ["TEXT_MESSAGE_END"] },
  reasoning: {
    starts: ["REASONING_START", "REASONING_MESSAGE_START"],
    adds: "REASONING_MESSAGE_CONTENT",
    ends: ["REASONING_MESSAGE_END", "REASONING_END"]
  }
}
type StreamedRole = keyof typeof eventTypes

const translator = ({ threadId, runId, messages }: Body, newInput: NewInput): Exchange["translate"] => {
  // What follows a message that is sent again is an earlier try at this very response.
  const given = newInput.answers
    ? messages
    : messages.slice(0, messages.findLastIndex(({ role }) => role === "user") + 1)
  const sent = new Map<string, Message>()
  const calls = new Set<string>()
  const textUpdates = replyText("restart")
  let begun = false
  let turn = 0
  let step = 0
  let streaming: StreamedRole | undefined

  const idOf = (role: StreamedRole) => `${role}-${turn}-${step}`
  const messageOf = (role: StreamedRole): Message => {
    const id = idOf(role)
    const message = sent.get(id) ?? { id, role, content: "" }
    sent.set(id, message)
    return message
  }
  const snapshot = () => ({
    type: "MESSAGES_SNAPSHOT",
    messages: [...given.filter(({ id }) => !sent.has(id)), ...sent.values()]
  })
  /** Ends the message that is streaming, and starts one of this role. */
  const switchTo = (role?: StreamedRole): ReadonlyArray<object> => {
    const last = streaming
    if (role === last) return []
    streaming = role
    const ends = last ? eventTypes[last].ends.map((type) => ({ type, messageId: idOf(last) })) : []
    const starts = role ? eventTypes[role].starts : []
    return [
      ...ends,
      ...starts.map((type) => ({ type, messageId: role && idOf(role), ...(type.includes("MESSAGE") && { role }) }))
    ]
  }
  const append = (role: StreamedRole, delta: string) => {
    // The client has this message from an earlier try, and would add to it.
    const isOld = !sent.has(idOf(role)) && given.some(({ id }) => id === idOf(role))
    const message = messageOf(role)
    const before = [...(isOld ? [...switchTo(), structuredClone(snapshot())] : []), ...switchTo(role)]
    message.content += delta
    return [...before, { type: eventTypes[role].adds, messageId: message.id, delta }]
  }
  const write = ({ kind, discard, text }: TextUpdate): ReadonlyArray<object> => {
    const role = kind === "text" ? "assistant" : kind
    if (!discard) return append(role, text)
    // It is emptied and not removed, since a client keeps the reasoning that a snapshot leaves out.
    messageOf(role).content = ""
    return [...switchTo(), snapshot()]
  }
  /** A person approves what the call shows, and a hook or a default may have changed what the model wrote. */
  const correctCalls = (event: TurnEnded): ReadonlyArray<object> => {
    const waiting = openRequests(event).filter(({ kind }) => kind === "approval")
    if (waiting.length === 0) return []
    const approvals = new Map(waiting.map(({ call, input }) => [call, JSON.stringify(input)]))
    const shown = snapshot()
    const messages = shown.messages.map((message) => withInputs(message, approvals))
    return messages.every((message, index) => message === shown.messages[index]) ? [] : [{ ...shown, messages }]
  }
  const finish = (event: TurnEnded) => {
    const { status, error, report } = event
    if (status === "failed") return { type: "RUN_ERROR", code: error?._tag, message: error?.message ?? "" }
    const interrupts = openRequests(event).filter(({ kind }) => kind !== "sleep" && kind !== "signal")
    const outcome =
      interrupts.length > 0 ? { type: "interrupt", interrupts: interrupts.map(interruptOf) } : { type: "success" }
    return { type: "RUN_FINISHED", threadId, runId, outcome, result: report?.output ?? undefined }
  }

  const eventsOf = (event: RunEvent): ReadonlyArray<object> => {
    switch (event._tag) {
      case "TurnStarted":
        turn = event.turn
        return []
      case "StepStarted": {
        const ends = switchTo()
        step = event.step
        return ends
      }
      case "TextDelta":
      case "ReasoningDelta":
      case "StepRetried":
        return []
      case "StepEnded": {
        const { citations } = event
        // The protocol has no form of its own for them.
        const value = citations && { messageId: idOf("assistant"), citations }
        return [...switchTo(), ...(value ? [{ type: "CUSTOM", name: "surefoot.Citations", value }] : [])]
      }
      case "ToolCalled": {
        const { call: toolCallId, name } = event
        // A resumed run first names the calls that were open, which its client has.
        if (calls.has(toolCallId) || step === 0) return []
        calls.add(toolCallId)
        const parent = messageOf("assistant")
        const delta = JSON.stringify(event.input)
        const call = { id: toolCallId, type: "function", function: { name, arguments: delta } }
        parent.toolCalls = [...(parent.toolCalls ?? []), call]
        return [
          { type: "TOOL_CALL_START", toolCallId, toolCallName: name, parentMessageId: parent.id },
          { type: "TOOL_CALL_ARGS", toolCallId, delta },
          { type: "TOOL_CALL_END", toolCallId }
        ]
      }
      case "ToolEnded": {
        const { call: toolCallId } = event
        const [id, content] = [`result-${toolCallId}`, textOf(shownOf(event.output))]
        sent.set(id, { id, role: "tool", toolCallId, content })
        return [{ type: "TOOL_CALL_RESULT", messageId: id, toolCallId, content, role: "tool" }]
      }
      case "TurnEnded":
        return [...switchTo(), ...correctCalls(event), finish(event)]
      default:
        return [{ type: "CUSTOM", name: `surefoot.${event._tag}`, value: event }]
    }
  }

  return (event) => {
    const opening = begun
      ? []
      : [{ type: "RUN_STARTED", threadId, runId }, ...(given.length < messages.length ? [snapshot()] : [])]
    begun = true
    return [...opening, ...textUpdates(event).flatMap(write), ...eventsOf(event)].map((one) => frame(one))
  }
}

export const exchangeOf = (body: Body): Effect.Effect<Exchange, InvalidInput> =>
  Effect.map(newInputOf(body), (newInput) => ({
    session: body.threadId,
    newInput,
    translate: translator(body, newInput)
  }))
