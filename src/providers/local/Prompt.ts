import * as Either from "effect/Either"
import type { RequestRejected } from "../../domain/Errors.js"
import type { Json, JsonObject } from "../../domain/Json.js"
import type { Content } from "../../domain/Message.js"
import type { ModelRequest, ToolSpec } from "../../domain/Model.js"
import { rejected, textIn } from "../wire/Body.js"
import { offer } from "../wire/Tools.js"
import { grammarOf, restored } from "./Grammar.js"
import type { FunctionCall, Functions, HistoryItem } from "./Library.js"

/** A request as the library takes it: with functions that the model may call, or with a grammar, but never both. */
export interface Prompt {
  readonly history: ReadonlyArray<HistoryItem>
  readonly functions?: Functions | undefined
  readonly grammar?: JsonObject | undefined
  /** Whether the grammar describes a call, as `{ name, arguments }`. */
  readonly forced: boolean
  /** Undoes the fitting of a tool's schema, or of the output's when no tool is named. */
  readonly restore: (value: Json, tool?: string) => Json
}

const textFrom = (content: ReadonlyArray<Content>): Either.Either<string, RequestRejected> =>
  Either.all(
    content.map((part) => {
      if (part.type === "text") return Either.right(part.text)
      const text = part.type === "file" ? textIn(part) : undefined
      return text ? Either.right(text) : rejected("unsupported-content", `A local model cannot read ${part.mediaType}.`)
    })
  ).pipe(Either.map((texts) => texts.join("\n\n")))

/** The library keeps a call's result inside the call, and all of a turn's steps in one item. */
const historyOf = (system: string, { messages }: ModelRequest): Either.Either<Array<HistoryItem>, RequestRejected> =>
  Either.gen(function* () {
    const history: Array<HistoryItem> = system === "" ? [] : [{ type: "system", text: system }]
    const calls = new Map<string, FunctionCall>()
    for (const message of messages) {
      if (message.role === "user") history.push({ type: "user", text: yield* textFrom(message.content) })
      else if (message.role === "tool") {
        const call = calls.get(message.call)
        if (call) call.result = (message.isError ? "Error: " : "") + (yield* textFrom(message.content))
      } else {
        const last = history.at(-1)
        const response = last?.type === "model" ? last.response : []
        if (last?.type !== "model") history.push({ type: "model", response })
        const first = message.content.find((part) => part.type === "call")
        for (const part of message.content) {
          if (part.type === "text") response.push(part.text)
          else if (part.type === "call") {
            const call: FunctionCall = {
              type: "functionCall",
              name: part.name,
              params: part.input,
              result: "",
              startsNewChunk: part === first
            }
            calls.set(part.id, call)
            response.push(call)
          } else if (part.providerData?.local)
            response.push({ type: "segment", segmentType: "thought", text: part.text, ended: true })
        }
      }
    }
    if (history.at(-1)?.type !== "model") history.push({ type: "model", response: [] })
    return history
  })

export const promptOf = (request: ModelRequest): Either.Either<Prompt, RequestRejected> => {
  const { choice, tools } = offer(request, "required")
  const output = tools.length === 0 ? request.output : undefined
  // A grammar holds the model to a shape without showing it, so the instructions do.
  const told = choice
    ? `Reply with one call to one of these tools, as JSON with its "name" and "arguments":\n${JSON.stringify(tools)}`
    : output && `Reply with JSON that fits this schema:\n${JSON.stringify(output)}`
  const call = ({ input, name }: ToolSpec) => ({
    type: "object",
    properties: { name: { const: name }, arguments: grammarOf(input) }
  })
  const entry = ({ description, input, name }: ToolSpec) => [name, { description, params: grammarOf(input) }] as const
  return Either.map(historyOf([request.instructions, told].filter(Boolean).join("\n\n"), request), (history) => ({
    history,
    functions: choice || tools.length === 0 ? undefined : Object.fromEntries(tools.map(entry)),
    grammar: choice ? { oneOf: tools.map(call) } : output && grammarOf(output),
    forced: choice !== undefined,
    restore: (value, tool) => restored(output ?? tools.find(({ name }) => name === tool)?.input ?? {}, value)
  }))
}
