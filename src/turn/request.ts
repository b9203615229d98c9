import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type { Member } from "../agent/compile.js"
import { type BudgetExhausted, MalformedResponse, type ProviderError } from "../domain/Errors.js"
import { textPart } from "../domain/Message.js"
import { type ModelInfo, ModelReply, type ModelRequest } from "../domain/Model.js"
import { plainReply } from "../domain/plainReply.js"
import { issuesOf } from "../domain/Text.js"
import { estimateTokens, messageTokens } from "../domain/Tokens.js"
import { addUsage, type Cost, costOf, noUsage, type Usage } from "../domain/Usage.js"
import type { WriteError } from "../journal/Writer.js"
import type { Verdict } from "../services/Hooks.js"
import { type Emit, Provider } from "../services/Provider.js"
import { askWithin, budgetOf } from "./budget.js"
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

const ask = <E>(turn: Turn, request: ModelRequest, emit: Emit<E>): Effect.Effect<Reply, ProviderError | E, Provider> =>
  Effect.flatMap(Provider, (provider) => {
    const given = Effect.suspend(() => provider.respond(request, emit))
    const checked = Effect.flatMap(given, (reply) => checkReply(provider.model, reply))
    return measureRequest(turn, provider.model, request, checked)
  })

/** Stores what is staged, and then sends one request. */
export const send = <E>(
  turn: Turn,
  request: ModelRequest,
  emit: Emit<E>
): Effect.Effect<Reply, ProviderError | BudgetExhausted | WriteError | E, Provider> => {
  const budget = budgetOf(turn)
  return budget
    ? askWithin(budget, turn, request, emit, (request, emit) => ask(turn, request, emit))
    : Effect.zipRight(
        Effect.suspend(() => turn.journal.record()),
        ask(turn, request, emit)
      )
}
