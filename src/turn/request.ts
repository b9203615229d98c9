import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Member } from "../agent/compile.js"
import { type BudgetExhausted, MalformedResponse, type ProviderError } from "../domain/Errors.js"
import { textPart } from "../domain/Message.js"
import { type ModelInfo, ModelReply, type ModelRequest } from "../domain/Model.js"
import { plainReply } from "../domain/plainReply.js"
import { issuesOf } from "../domain/Text.js"
import { bytesPerToken, estimateTokens, messageTokens } from "../domain/Tokens.js"
import { addUsage, type Cost, costOf, noUsage, type Usage } from "../domain/Usage.js"
import type { WriteError } from "../journal/Writer.js"
import { Budget, type BudgetService } from "../services/Budget.js"
import type { Verdict } from "../services/Hooks.js"
import { type Emit, Provider } from "../services/Provider.js"
import { type Offer, offerOf } from "./output.js"
import { measureRequest } from "./telemetry.js"
import type { Turn } from "./Turn.js"

const offers = new WeakMap<Member, { readonly key: string; readonly offer: Offer }>()

/** The same tools are offered as the same array, so that a provider encodes them once. */
const offerFor = (agent: Member, model: ModelInfo, switches: Readonly<Record<string, boolean>> | undefined): Offer => {
  const key = `${model.nativeOutput}${switches ? JSON.stringify(switches) : ""}`
  const known = offers.get(agent)
  if (known?.key === key) return known.offer
  const chosen = new Map(Object.entries(switches ?? {}))
  const tools = Array.from(agent.tools.values())
    .filter(({ definition }) => chosen.get(definition.name) ?? definition.enabled ?? true)
    .map(({ spec }) => spec)
  const offer = offerOf(agent.output, tools, model)
  offers.set(agent, { key, offer })
  return offer
}

/** The next request, with what `beforeStep` added to it. */
export const requestOf = (
  { agent, journal: { state } }: Turn,
  model: ModelInfo,
  added: Verdict<"beforeStep"> = {}
): ModelRequest => {
  const { prepared, steps, providerOptions } = state.turn
  const extra = [...(prepared?.instructions ?? []), ...(added.instructions ?? [])]
  const { instructions } = agent.manifest
  const messages = (added.messages ?? state.context).slice()
  if (added.context?.length) messages.push({ role: "user", content: added.context.map(textPart) })
  return {
    session: state.session,
    step: steps + 1,
    ...agent.settings,
    ...(providerOptions && { providerOptions: { ...agent.settings.providerOptions, ...providerOptions } }),
    instructions: extra.length === 0 ? instructions : [instructions, ...extra].join("\n\n").trim(),
    messages,
    ...offerFor(agent, model, (prepared?.tools ?? added.tools) && { ...prepared?.tools, ...added.tools })
  }
}

/** The next request's tokens: the provider's own count as far as it goes, and a guess for the messages since. */
export const requestSize = (turn: Turn, model: ModelInfo): number => {
  const { measured, context } = turn.journal.state
  return measured
    ? measured.tokens + messageTokens(context.slice(measured.messages))
    : estimateTokens(requestOf(turn, model))
}

/** The most input that leaves room for a reply. */
export const inputLimit = ({ agent }: Turn, window: number): number =>
  window - Math.min(window / 2, Math.max(window / 5, agent.settings.maxOutputTokens ?? 0))

/** A provider's reply, checked and priced. */
export interface Reply extends ModelReply {
  readonly model: string
  readonly usage: Usage
  readonly cost: Cost
}

const validate = Schema.validateEither(ModelReply)

/** A user's own provider is checked like any server. */
const checkReply = (info: ModelInfo, given: unknown): Effect.Effect<Reply, MalformedResponse> => {
  const plain = plainReply(given)
  const reply = plain ? Either.right(plain) : validate(given)
  if (Either.isLeft(reply)) {
    const message = `The reply of ${info.provider} is not valid: ${issuesOf(reply.left)[0]}.`
    return new MalformedResponse({ reason: given === undefined || given === null ? "empty" : "shape", message })
  }
  const { content, finish, model = info.id } = reply.right
  const usage = addUsage(noUsage, reply.right.usage ?? {})
  const { cost = costOf(info.price, usage) } = reply.right
  return Effect.succeed({ content, finish, model, usage, cost })
}

/** Stores what is staged, and then asks the model. */
const exchange = <E>(
  turn: Turn,
  request: ModelRequest,
  emit: Emit<E>
): Effect.Effect<Reply, ProviderError | WriteError | E, Provider> =>
  Effect.flatMap(Provider, (provider) => {
    const given = Effect.suspend(() => provider.respond(request, emit))
    const checked = Effect.flatMap(given, (reply) => checkReply(provider.model, reply))
    return Effect.zipRight(turn.journal.record(), measureRequest(turn, provider.model, request, checked))
  })

/** Under a budget the reply must have a bound, or no reservation could cover it. */
const budgetedOutputTokens = 4096

/** Nothing that is staged is stored until the budget has agreed, so a refusal leaves no trace. */
const exchangeWithin = <E>(budget: BudgetService, turn: Turn, request: ModelRequest, emit: Emit<E>) =>
  Effect.gen(function* () {
    // No tokenizer makes more tokens than there are bytes.
    const inputTokens = estimateTokens(request) * bytesPerToken
    const outputTokens = request.maxOutputTokens ?? budgetedOutputTokens
    const { price } = (yield* Provider).model
    const dearest = price && { ...price, input: Math.max(price.input, price.cacheWrite ?? 0) }
    const cost = costOf(dearest, { ...noUsage, inputTokens, outputTokens })
    const { session, owner } = turn.journal.state
    const most = { tokens: inputTokens + outputTokens, cost, toolCalls: 0 }
    const reservation = yield* budget.reserve(most, { session, owner })
    const reply = yield* exchange(turn, { ...request, maxOutputTokens: outputTokens }, emit)
    const tokens = reply.usage.inputTokens + reply.usage.outputTokens
    // A server that reports no usage must not make its replies free.
    const used = tokens > 0 || reply.cost === 0 ? { tokens, cost: reply.cost, toolCalls: 0 } : most
    // The reply is paid for, so it is kept even when the budget cannot be told.
    yield* Effect.catchAll(reservation.settle(used), (error) =>
      Effect.logWarning("A reservation could not be settled.", error)
    )
    return reply
  }).pipe(Effect.scoped)

/** Sends one request. */
export const send = <E>(
  turn: Turn,
  request: ModelRequest,
  emit: Emit<E>
): Effect.Effect<Reply, ProviderError | BudgetExhausted | WriteError | E, Provider> =>
  Option.match(Context.getOption(turn.services, Budget), {
    onNone: () => exchange(turn, request, emit),
    onSome: (budget) => exchangeWithin(budget, turn, request, emit)
  })
