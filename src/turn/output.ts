import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { roundingIn } from "../domain/Digits.js"
import type { Codec, Issues } from "../schema/Codec.js"
import { answerTool } from "../agent/compile.js"
import type { ToolError } from "../agent/ToolError.js"
import { type HookFailed, OutputMismatch, type Refused } from "../domain/Errors.js"
import { isJsonObject, type Json, type JsonObject, parseJson, toJson } from "../domain/Json.js"
import type { ModelInfo, ModelRequest, ReplyPart, ToolSpec } from "../domain/Model.js"
import { reportOf } from "../journal/State.js"
import { invalidDecision } from "../services/HookChain.js"
import type { Hooks } from "../services/Hooks.js"
import { consult, refusal } from "./hooks.js"
import type { Turn } from "./Turn.js"

const isWrapped = (codec: Codec): boolean => codec.jsonSchema.type !== "object"

/** Vendors take only an object at the root, so any other output travels as `{ value }`. */
const formOf = (codec: Codec): ToolSpec => {
  const { $defs, ...value } = codec.jsonSchema
  const wrapper = { type: "object", properties: { value }, required: ["value"], additionalProperties: false }
  const input: JsonObject = isWrapped(codec) ? { ...wrapper, ...($defs && { $defs }) } : codec.jsonSchema
  return { name: answerTool, description: "Gives your final answer. Call it alone, when you are done.", input }
}

export type Offer = Pick<ModelRequest, "tools" | "toolChoice" | "output">

/** Asks for typed output natively where the model can, and through a forced tool where it cannot. */
export const offerOf = (codec: Codec | undefined, tools: ReadonlyArray<ToolSpec>, model: ModelInfo): Offer => {
  if (codec === undefined) return { tools }
  const form = formOf(codec)
  const native = model.nativeOutput === "always" || (model.nativeOutput === "without-tools" && tools.length === 0)
  if (native) return { tools, output: form.input }
  return { tools: [...tools, form], toolChoice: tools.length === 0 ? { name: answerTool } : "required" }
}

/** A lone call of the forced tool becomes the reply's text, so that the journal is the same for every model. */
export const withAnswerAsText = (parts: ReadonlyArray<ReplyPart>): ReadonlyArray<ReplyPart> => {
  const [call, ...others] = parts.filter((part) => part.type === "call")
  if (call?.name !== answerTool || call.rounded || others.some(({ name }) => name !== answerTool)) return parts
  return [...parts.filter((part) => part.type === "reasoning"), { type: "text", text: call.arguments }]
}

/** The JSON in an answer, which models like to put in a code fence. */
const readAnswer = (codec: Codec, text: string): Effect.Effect<Json, Issues> => {
  const trimmed = text.trim()
  const fenced = trimmed.startsWith("```") && trimmed.endsWith("```")
  const body = fenced ? trimmed.slice(3, -3).replace(/^json/i, "") : trimmed
  return parseJson(body).pipe(
    // The parser's own complaint would quote the text.
    Either.mapLeft((why) => (why === roundingIn(body) ? why : "the answer is not JSON")),
    Either.flatMap(toJson),
    Either.mapBoth({
      onLeft: (problem) => [problem],
      onRight: (json) => (isWrapped(codec) && isJsonObject(json) && json.value !== undefined ? json.value : json)
    })
  )
}

const correctionFor = (codec: Codec, issues: Issues): string =>
  [
    "Your answer does not fit the required schema:",
    ...issues.map((issue) => `- ${issue}`),
    `Answer again, with JSON that fits ${JSON.stringify(formOf(codec).input)}`
  ].join("\n")

export const mismatch = (text: string, issues: Issues): OutputMismatch =>
  new OutputMismatch({
    text,
    issues,
    message: `The answer does not fit the output schema (${issues.length} issue${issues.length === 1 ? "" : "s"}).`
  })

export const mayCorrect = ({ agent, journal }: Turn): boolean => journal.state.turn.corrections < agent.outputRetries

/** A turn's output, as it is stored and as the caller gets it. */
export interface Conclusion<Output> {
  readonly json: Json
  readonly value: Output
}

/** Judges the model's answer. It gives nothing when it has sent the answer back for another try. */
export const conclude = Effect.fnUntraced(function* <E, R, Output>(
  turn: Turn<E, R, Output>
): Effect.fn.Return<Conclusion<Output> | void, HookFailed | Refused | ToolError<E>, Hooks> {
  const { agent, journal } = turn
  const { text } = journal.state.turn
  const correct = (text: string) => journal.stage([{ _tag: "Corrected", text }])
  const decode = (json: Json) => Effect.map(agent.decodeOutput(json), (value) => ({ json, value }))

  const read = yield* Effect.either(
    agent.output ? Effect.flatMap(readAnswer(agent.output, text), decode) : decode(text)
  )
  if (Either.isLeft(read)) {
    if (agent.output && mayCorrect(turn)) return correct(correctionFor(agent.output, read.left))
    return yield* Effect.fail(agent.own(mismatch(text, read.left)))
  }

  const event = { output: read.right.json, report: reportOf(journal.state) }
  const { hook, refuse, retry, output } = yield* consult(turn, "afterTurn", (context) => ({ ...context, ...event }))
  if (refuse !== undefined) return yield* refusal(hook, refuse)
  if (retry !== undefined) return mayCorrect(turn) ? correct(retry) : yield* refusal(hook, retry)
  if (output === undefined) return read.right
  return yield* Effect.mapError(decode(output), (issues) =>
    invalidDecision("afterTurn", hook, `output: ${issues.join("; ")}`)
  )
})
