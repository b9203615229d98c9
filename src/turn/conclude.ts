import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { type HookFailed, OutputMismatch, type Refused } from "../domain/Errors.js"
import type { Json } from "../domain/Json.js"
import { invalidDecision } from "../services/HookChain.js"
import type { Codec, Issues } from "../agent/Codec.js"
import { reportOf, turnOf } from "../journal/State.js"
import { correctionFor, readAnswer } from "./output.js"
import { consult, refusal } from "./stages.js"
import type { Turn } from "./Turn.js"

/** A turn's output, as it is stored and as the caller gets it. */
export interface Conclusion {
  readonly json: Json
  readonly value: unknown
}

export const decodeOutput = (codec: Codec | undefined, json: Json): Effect.Effect<Conclusion, Issues> =>
  codec !== undefined
    ? Effect.map(codec.decode(json), (value) => ({ json, value }))
    : typeof json === "string"
      ? Effect.succeed({ json, value: json })
      : Effect.fail(["expected text, since the agent has no output schema"])

export const mismatch = (text: string, issues: Issues): OutputMismatch =>
  new OutputMismatch({
    text,
    issues,
    message: `The answer does not fit the output schema (${issues.length} issue${issues.length === 1 ? "" : "s"}).`
  })

export const mayCorrect = ({ agent, state }: Turn): boolean =>
  turnOf(state).corrections < (agent.agent.outputRetries ?? 2)

/** Judges the model's answer. It gives nothing when it has sent the answer back for another try. */
export const conclude = (turn: Turn): Effect.Effect<Conclusion | undefined, OutputMismatch | HookFailed | Refused> =>
  Effect.gen(function* () {
    const { output: codec } = turn.agent
    const { text } = turnOf(turn.state)
    const correct = (text: string) => void turn.ledger.stage([{ _tag: "Corrected", text }])

    let conclusion: Conclusion = { json: text, value: text }
    if (codec !== undefined) {
      const read = yield* Effect.either(Effect.flatMap(readAnswer(codec, text), (json) => decodeOutput(codec, json)))
      if (Either.isLeft(read)) {
        return mayCorrect(turn) ? correct(correctionFor(codec, read.left)) : yield* mismatch(text, read.left)
      }
      conclusion = read.right
    }

    const event = () => ({ output: conclusion.json, report: reportOf(turn.state) })
    const { hook, refuse, retry, output } = yield* consult(turn, "afterTurn", event)
    if (refuse !== undefined) return yield* refusal(hook, refuse)
    if (retry !== undefined) return mayCorrect(turn) ? correct(retry) : yield* refusal(hook, retry)
    if (output === undefined) return conclusion
    return yield* Effect.mapError(decodeOutput(codec, output), (issues) =>
      invalidDecision("afterTurn", hook, `output: ${issues.join("; ")}`)
    )
  })
