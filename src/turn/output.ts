import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { roundingIn } from "../domain/Digits.js"
import type { Codec, Issues } from "../schema/Codec.js"
import { hasQuotedJson, unquoted, withoutEcho } from "../schema/mend.js"
import type { ToolError } from "../agent/ToolError.js"
import { type HookFailed, OutputMismatch, type Refused } from "../domain/Errors.js"
import { isJsonObject, type Json, type JsonObject, parseJson, toJson } from "../domain/Json.js"
import { textOf } from "../domain/Message.js"
import { shownOf } from "../domain/Result.js"
import { reportOf } from "../journal/State.js"
import { invalidDecision } from "../services/HookChain.js"
import type { Hooks } from "../services/Hooks.js"
import { consult, refusal } from "./hooks.js"
import type { Turn } from "./Turn.js"
import { reportUnfit } from "./unfit.js"

export const isWrapped = (codec: Codec): boolean => codec.jsonSchema.type !== "object"

const forms = new WeakMap<Codec, JsonObject>()

/** Vendors take only an object at the root, so any other output travels as `{ value }`. */
export const formOf = (codec: Codec): JsonObject => {
  if (!isWrapped(codec)) return codec.jsonSchema
  const { $defs, ...value } = codec.jsonSchema
  const wrapper = { type: "object", properties: { value }, required: ["value"], additionalProperties: false }
  const form = forms.get(codec) ?? { ...wrapper, ...($defs && { $defs }) }
  forms.set(codec, form)
  return form
}

/** The JSON in an answer, which models like to put in a code fence, or after their reasoning. */
const readAnswer = (codec: Codec, text: string): Effect.Effect<Json, Issues> => {
  const thought = /^\s*<think>/.test(text) ? text.indexOf("</think>") : -1
  const trimmed = (thought < 0 ? text : text.slice(thought + "</think>".length)).trim()
  const fenced = trimmed.startsWith("```") && trimmed.endsWith("```")
  const body = fenced ? trimmed.slice(3, -3).replace(/^json/i, "") : trimmed
  const whole = parseJson(body)
  const parsed = Either.isRight(whole) ? whole : Either.mapLeft(parseJson(withoutEcho(body)), () => whole.left)
  return parsed.pipe(
    // The parser's own complaint would quote the text.
    Either.mapLeft((why) => (why === roundingIn(body) ? why : "the answer is not JSON")),
    Either.flatMap(toJson),
    Either.mapBoth({
      onLeft: (problem) => [problem],
      onRight: (given) => {
        const json = (hasQuotedJson(body) && unquoted(formOf(codec), given)) || given
        return isWrapped(codec) && isJsonObject(json) && json.value !== undefined ? json.value : json
      }
    })
  )
}

const correctionFor = (codec: Codec, issues: Issues): string =>
  [
    "Your answer does not fit the required schema:",
    ...issues.map((issue) => `- ${issue}`),
    `Answer again, with JSON that fits ${JSON.stringify(formOf(codec))}`
  ].join("\n")

export const mismatch = (text: string, issues: Issues): OutputMismatch =>
  new OutputMismatch({
    text,
    issues,
    message: `The answer does not fit the output schema (${issues.length} issue${issues.length === 1 ? "" : "s"}).`
  })

const wrongResult = (text: string, issues: Issues): OutputMismatch =>
  new OutputMismatch({
    text,
    issues,
    message: "A final tool has run, but its result does not fit the agent's output schema.",
    remedy: "Make the agent's `output` fit that tool's, and resume the turn. The tool does not run again.",
    retryable: false
  })

export const mayCorrect = ({ agent, journal }: Turn): boolean => journal.state.turn.corrections < agent.outputRetries

/** A turn's output, as it is stored and as the caller gets it. */
export interface Conclusion<Output> {
  readonly json: Json
  readonly value: Output
}

export const concluded = <Output>(
  { agent }: Turn<unknown, unknown, Output>,
  json: Json
): Effect.Effect<Conclusion<Output>, Issues> => Effect.map(agent.decodeOutput(json), (value) => ({ json, value }))

const correct = ({ journal }: Turn, text: string): void => journal.stage([{ _tag: "Corrected", text }])

/** Judges the model's answer. It gives nothing when it has sent the answer back for another try. */
export const conclude = Effect.fnUntraced(function* <E, R, Output>(
  turn: Turn<E, R, Output>
): Effect.fn.Return<Conclusion<Output> | void, HookFailed | Refused | ToolError<E>, Hooks> {
  const { agent, journal } = turn
  const { result } = journal.state.turn
  const text = result ? textOf(shownOf(result.output)) : journal.state.turn.text
  const decode = (json: Json) => concluded(turn, json)

  const answer = agent.output && (result ? Effect.succeed(result.output) : readAnswer(agent.output, text))
  const read = yield* Effect.either(answer ? Effect.flatMap(answer, decode) : decode(text))
  if (Either.isLeft(read)) {
    reportUnfit(turn)
    // A final tool's result is not the model's to correct.
    if (agent.output && !result && mayCorrect(turn)) return correct(turn, correctionFor(agent.output, read.left))
    return yield* Effect.fail(agent.own(result ? wrongResult(text, read.left) : mismatch(text, read.left)))
  }

  return yield* review(turn, read.right)
})

/** Shows an output to `afterTurn`. It gives nothing when a hook has sent it back. */
export const review = Effect.fnUntraced(function* <E, R, Output>(
  turn: Turn<E, R, Output>,
  conclusion: Conclusion<Output>
): Effect.fn.Return<Conclusion<Output> | void, HookFailed | Refused, Hooks> {
  const event = { output: conclusion.json, report: reportOf(turn.journal.state) }
  const { hook, refuse, retry, output } = yield* consult(turn, "afterTurn", (context) => ({ ...context, ...event }))
  if ((refuse ?? retry) !== undefined) reportUnfit(turn)
  if (refuse !== undefined) return yield* refusal(hook, refuse)
  if (retry !== undefined) return mayCorrect(turn) ? correct(turn, retry) : yield* refusal(hook, retry)
  if (output === undefined) return conclusion
  return yield* Effect.mapError(concluded(turn, output), (issues) =>
    invalidDecision("afterTurn", hook, `output: ${issues.join("; ")}`)
  )
})
