import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { type BudgetExhausted, MalformedResponse, type ProviderError } from "../domain/Errors.js"
import { ModelReply, type ModelRequest } from "../domain/Model.js"
import { issuesOf } from "../domain/Text.js"
import { bytesPerToken, estimateTokens } from "../domain/Tokens.js"
import { addUsage, type Cost, costOf, noUsage, type Usage } from "../domain/Usage.js"
import type { Emit } from "../services/Provider.js"
import type { WriteError } from "../journal/Ledger.js"
import { plainReply } from "./plainReply.js"
import { annotate, chatLabels, countUsage, observed, tracedMessage, usageAttributes } from "./telemetry.js"
import type { Turn } from "./Turn.js"

export interface Answered extends ModelReply {
  readonly model: string
  readonly usage: Usage
  readonly cost: Cost
}

/** Under a budget the reply must have a bound, or no reservation could cover it. */
const budgetedOutputTokens = 4096

const validate = Schema.validateEither(ModelReply)

/** A user's own provider is checked like any server. */
const complete = ({ provider }: Turn, given: unknown): Effect.Effect<Answered, MalformedResponse> => {
  const plain = plainReply(given)
  const reply = plain ? Either.right(plain) : validate(given)
  if (Either.isLeft(reply)) {
    const message = `The reply of ${provider.model.provider} is not valid: ${issuesOf(reply.left)[0]}.`
    return new MalformedResponse({ reason: given === undefined || given === null ? "empty" : "shape", message })
  }
  const { content, finish, model = provider.model.id } = reply.right
  const usage = addUsage(noUsage, reply.right.usage ?? {})
  const { cost = costOf(provider.model.price, usage) } = reply.right
  countUsage(provider.model, usage)
  return Effect.succeed({ content, finish, model, usage, cost })
}

const exchange = <E>(turn: Turn, request: ModelRequest, emit: Emit<E>): Effect.Effect<Answered, ProviderError | E> =>
  observed(
    turn,
    turn.provider.model.id,
    chatLabels(turn.provider.model),
    Effect.suspend(() => turn.provider.respond(request, emit)).pipe(
      Effect.flatMap((reply) => complete(turn, reply)),
      Effect.tap((reply) =>
        annotate(
          turn,
          () => ({
            "gen_ai.response.model": reply.model,
            "gen_ai.response.finish_reasons": [reply.finish],
            ...usageAttributes(reply.usage)
          }),
          () => ({
            "gen_ai.system_instructions": [{ type: "text", content: request.instructions }],
            "gen_ai.input.messages": request.messages.map(tracedMessage),
            "gen_ai.output.messages": [
              {
                role: "assistant",
                finish_reason: reply.finish,
                parts: reply.content.map((part) =>
                  part.type === "call"
                    ? { type: "tool_call", name: part.name, arguments: part.arguments }
                    : { type: part.type, content: part.text }
                )
              }
            ]
          })
        )
      )
    )
  )

/** Sends one request. Nothing that is staged is written until the budget has agreed, so a refusal leaves no trace. */
export const send = <E>(
  turn: Turn,
  request: ModelRequest,
  emit: Emit<E>
): Effect.Effect<Answered, ProviderError | BudgetExhausted | WriteError | E> => {
  const { budget, ledger, provider } = turn
  if (budget === undefined) return Effect.zipRight(ledger.flush, exchange(turn, request, emit))
  return Effect.gen(function* () {
    // No tokenizer makes more tokens than there are bytes.
    const inputTokens = estimateTokens(request) * bytesPerToken
    const outputTokens = request.maxOutputTokens ?? budgetedOutputTokens
    const { price } = provider.model
    const dearest = price && { ...price, input: Math.max(price.input, price.cacheWrite ?? 0) }
    const cost = costOf(dearest, { ...noUsage, inputTokens, outputTokens })
    const { session, owner } = turn.state
    const most = { tokens: inputTokens + outputTokens, cost, toolCalls: 0 }
    const reservation = yield* budget.reserve(most, { session, owner })
    yield* ledger.flush
    const reply = yield* exchange(turn, { ...request, maxOutputTokens: outputTokens }, emit)
    const tokens = reply.usage.inputTokens + reply.usage.outputTokens
    // A server that reports no usage must not make its replies free.
    const settled = reservation.settle(
      tokens > 0 || reply.cost === 0
        ? { tokens, cost: reply.cost, toolCalls: 0 }
        : { tokens: inputTokens + outputTokens, cost, toolCalls: 0 }
    )
    // The reply is paid for, so it is kept even when the budget cannot be told.
    yield* Effect.catchAll(settled, (error) => Effect.logWarning("A reservation could not be settled.", error))
    return reply
  }).pipe(Effect.scoped)
}
