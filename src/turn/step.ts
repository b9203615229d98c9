import * as Effect from "effect/Effect"
import { encode, type RunError } from "../domain/Errors.js"
import type { FactOf } from "../domain/Fact.js"
import { type AssistantPart, textOf, textPart } from "../domain/Message.js"
import type { ModelRequest } from "../domain/Model.js"
import { isBlank } from "../domain/Result.js"
import { turnOf } from "../journal/State.js"
import { compactAfterOverflow, compactIfFull } from "./compaction.js"
import { compose } from "./compose.js"
import { mayCorrect } from "./conclude.js"
import { chosenHandoff } from "./handoff.js"
import { withAnswerAsText } from "./output.js"
import { admit } from "./reply.js"
import { type Answered, send } from "./request.js"
import { replaceText, Speech } from "./Speech.js"
import { consult, refusal } from "./stages.js"
import type { Turn } from "./Turn.js"

const replied = (
  { model, finish, usage, cost }: Answered,
  content: ReadonlyArray<AssistantPart>
): FactOf<"Replied"> => ({
  _tag: "Replied",
  content,
  model,
  finish,
  usage,
  cost
})

/** Takes a whole reply past the hooks, and stages it. */
const accept = (turn: Turn, speech: Speech, request: ModelRequest, reply: Answered) =>
  Effect.gen(function* () {
    const { finish } = reply
    const parts = yield* speech.finish(request.toolChoice ? withAnswerAsText(reply.content) : reply.content)
    const admitted = yield* admit(turn, parts, finish, request.tools)
    let { content } = admitted
    const { hook, refuse, retry, text } = yield* consult(turn, "afterStep", () => ({
      step: request.step,
      text: textOf(content),
      calls: content.flatMap((part) =>
        part.type === "call" ? { id: part.id, name: part.name, input: part.input } : []
      ),
      finish
    }))
    if (refuse !== undefined) return yield* refusal(hook, refuse)
    if (retry !== undefined && !mayCorrect(turn)) return yield* refusal(hook, retry)
    if (text !== undefined && text !== textOf(content)) {
      content = replaceText(content, "text", text).filter((part) => !isBlank(part))
      yield* speech.retell(content)
    }
    if (retry === undefined) return turn.ledger.stage([replied(reply, content), ...admitted.refusals])
    // The model sees what it said and why that will not do. Its calls never run.
    const said = [textPart(textOf(content))].filter((part) => !isBlank(part))
    turn.ledger.stage([replied(reply, said), { _tag: "Corrected", text: retry }])
  }).pipe(
    // A reply that is thrown away was still paid for.
    Effect.tapError(() => Effect.sync(() => turn.ledger.stage([{ ...replied(reply, []), discarded: true }])))
  )

const attempt = (turn: Turn, announce: boolean) =>
  Effect.flatMap(compose(turn), (request) => {
    const speech = new Speech(turn, request.step)
    if (announce) turn.ledger.announce([{ _tag: "StepStarted", step: request.step }])
    return Effect.flatMap(send(turn, request, speech.emit), (reply) => accept(turn, speech, request, reply))
  })

/** Asks the model for one reply, and records it whole or not at all. */
export const step = (turn: Turn): Effect.Effect<void, RunError> =>
  chosenHandoff(turn) ??
  compactIfFull(turn).pipe(
    Effect.zipRight(
      Effect.catchTag(attempt(turn, true), "ContextOverflow", (overflow) =>
        Effect.flatMap(compactAfterOverflow(turn, overflow), (shorter) => {
          if (!shorter) return Effect.fail(overflow)
          turn.ledger.announce([{ _tag: "StepRetried", step: turnOf(turn.state).steps + 1, error: encode(overflow) }])
          return attempt(turn, false)
        })
      )
    ),
    Effect.zipRight(turn.ledger.flush)
  )
