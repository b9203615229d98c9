import * as Effect from "effect/Effect"
import { conversationProblem } from "../domain/Conversation.js"
import type { HookError, HookFailed } from "../domain/Errors.js"
import { canonicalJson } from "../domain/Json.js"
import { type Message, textPart } from "../domain/Message.js"
import type { ModelRequest } from "../domain/Model.js"
import { invalidDecision } from "../services/HookChain.js"
import type { Verdict } from "../services/Hooks.js"
import type { CompiledAgent } from "../agent/compile.js"
import { unsigned } from "../journal/shorten.js"
import { turnOf } from "../journal/State.js"
import { type Offer, offerOf } from "./output.js"
import { applyPreparation, consult, hasHook, toolNames } from "./stages.js"
import type { Turn } from "./Turn.js"

const offers = new WeakMap<CompiledAgent, { readonly key: string; readonly offer: Offer }>()

/** The same tools are offered as the same array, so that a provider encodes them once. */
const offerFor = ({ agent, provider }: Turn, switches: Readonly<Record<string, boolean>> | undefined): Offer => {
  const key = `${provider.model.nativeOutput}${switches ? JSON.stringify(switches) : ""}`
  const known = offers.get(agent)
  if (known?.key === key) return known.offer
  const chosen = new Map(Object.entries(switches ?? {}))
  const tools = Array.from(agent.tools.values())
    .filter(({ tool }) => chosen.get(tool.name) ?? tool.enabled ?? true)
    .map(({ spec }) => spec)
  const offer = offerOf(agent.output, tools, provider.model)
  offers.set(agent, { key, offer })
  return offer
}

/** The next request, with what `beforeStep` added to it. */
export const requestOf = (turn: Turn, added: Verdict<"beforeStep"> = {}): ModelRequest => {
  const { agent, state } = turn
  const { prepared, steps, providerOptions } = turnOf(state)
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
    ...offerFor(turn, (prepared?.tools ?? added.tools) && { ...prepared?.tools, ...added.tools })
  }
}

/** Keeps the messages that a hook left alone as they were, and drops signatures from its first change on. */
const rewritten = (before: ReadonlyArray<Message>, after: ReadonlyArray<Message>): ReadonlyArray<Message> => {
  let same = 0
  while (same < after.length && canonicalJson(after[same] ?? null) === canonicalJson(before[same] ?? null)) same++
  return [...before.slice(0, same), ...after.slice(same).map(unsigned)]
}

/** Shows `beforeStep` the messages that are about to be sent. */
export const review = (
  turn: Turn,
  messages: ReadonlyArray<Message>
): Effect.Effect<Verdict<"beforeStep">, HookFailed> =>
  Effect.flatMap(
    consult(turn, "beforeStep", () => ({ step: turnOf(turn.state).steps + 1, messages, tools: toolNames(turn) })),
    (verdict) => {
      if (verdict.messages === undefined) return Effect.succeed(verdict)
      const problem = conversationProblem(verdict.messages)
      return problem === undefined
        ? Effect.succeed({ ...verdict, messages: rewritten(messages, verdict.messages) })
        : invalidDecision("beforeStep", verdict.hook, `messages: ${problem}`)
    }
  )

export const compose = (turn: Turn): Effect.Effect<ModelRequest, HookError> =>
  Effect.suspend(() =>
    hasHook(turn, "beforeStep")
      ? Effect.flatMap(review(turn, turn.state.context.slice()), (verdict) =>
          Effect.map(applyPreparation(turn, "beforeStep", verdict), () => requestOf(turn, verdict))
        )
      : Effect.succeed(requestOf(turn))
  )
