import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { answerTool, isToolName } from "../agent/compile.js"
import { hugeNumberIn, mayBeRounded, roundingIn } from "../domain/Digits.js"
import { encode, type RunError } from "../domain/Errors.js"
import type { Fact, FactOf } from "../domain/Fact.js"
import { isJsonObject, type JsonObject, parseJson, toJson } from "../domain/Json.js"
import { type AssistantPart, type CallPart, textOf, textPart } from "../domain/Message.js"
import type { ModelInfo, ModelRequest, ReplyCall, ReplyPart, ToolSpec } from "../domain/Model.js"
import { errorResult, isBlank } from "../domain/Result.js"
import { excerpt } from "../domain/Text.js"
import { callId, isCallId } from "../journal/ids.js"
import type { Hooks } from "../services/Hooks.js"
import { Provider } from "../services/Provider.js"
import { compact, compactAfterOverflow } from "./compaction.js"
import { DeltaFilter, replaceText } from "./DeltaFilter.js"
import { badArguments } from "./execute.js"
import { applyVerdict, consult, refusal, screenMessages } from "./hooks.js"
import { mayCorrect, withAnswerAsText } from "./output.js"
import { inputLimit, type Reply, requestOf, requestSize, send } from "./request.js"
import type { Turn } from "./Turn.js"

/** The most calls in one reply that are run. */
const maxCalls = 256

const cutShort = "The reply reached its output limit before this call was complete, so it did not run."

const parseArguments = ({ arguments: text, rounded }: ReplyCall, cut: boolean): Either.Either<JsonObject, string> => {
  if (!/\S/.test(text)) return cut ? Either.left(cutShort) : Either.right({})
  const json = Either.flatMap(parseJson(text), toJson)
  const huge = rounded ? hugeNumberIn(Either.getOrNull(json)) : undefined
  const rounding = Either.isLeft(json) ? roundingIn(text) : huge !== undefined && mayBeRounded(huge)
  if (rounding) return Either.left(`The call did not run: ${rounding}.`)
  if (Either.isRight(json) && (json.right === null || isJsonObject(json.right))) return Either.right(json.right ?? {})
  const why = Either.isLeft(json) ? ` (${excerpt(json.left, 200)})` : ""
  return Either.left(
    cut ? cutShort : `The arguments are not a JSON object${why}, so it did not run: ${excerpt(text, 200)}`
  )
}

/** Fails with why a call can never run. */
const checkCall = (
  turn: Turn,
  name: string,
  input: Either.Either<JsonObject, string>,
  offered: ReadonlyArray<ToolSpec>
): Effect.Effect<unknown, string> => {
  const isOffered = offered.some((tool) => tool.name === name)
  const tool = isOffered ? turn.agent.tools.get(name) : undefined
  if (tool !== undefined) {
    return Effect.flatMap(input, (json) =>
      Effect.mapBoth(tool.input.decodeExact(json), {
        onFailure: badArguments,
        onSuccess: (value) => turn.decoded.set(json, value)
      })
    )
  }
  if (isOffered)
    return Effect.zipRight(input, Effect.fail(`Call ${answerTool} alone, after your other calls have ended.`))
  const names = offered.map((tool) => tool.name).join(", ") || "none"
  return Effect.fail(`There is no tool named ${JSON.stringify(excerpt(name, 100))}. The tools are: ${names}.`)
}

/** A model's id goes back to it only if it cannot be mistaken for another call's, theirs or ours. */
const isUsable = (id: string | undefined, ...taken: ReadonlyArray<ReadonlySet<string>>): id is string =>
  id !== undefined && /^[\x21-\x7e]{1,256}$/.test(id) && !isCallId(id) && !taken.some((set) => set.has(id))

/**
 * Gives a reply's calls ids of our own and parsed inputs, and leaves out whatever a vendor would refuse to get back.
 * A call that can never run gets its result here, to be stored with the reply, so every open call was once runnable.
 */
const admit = Effect.fnUntraced(function* (
  turn: Turn,
  parts: ReadonlyArray<ReplyPart>,
  finish: string,
  offered: ReadonlyArray<ToolSpec>
) {
  const { callCount, providerIds } = turn.journal.state
  const content: Array<AssistantPart> = []
  const results: Array<Fact> = []
  const ids = new Set<string>()
  const last = parts.findLast((part) => part.type === "call")
  let count = 0
  for (const part of parts) {
    if (part.type !== "call") {
      if (!isBlank(part)) content.push(part.text.isWellFormed() ? part : { ...part, text: part.text.toWellFormed() })
      continue
    }
    const input = parseArguments(part, finish === "length" && part === last)
    const call: CallPart = {
      type: "call",
      id: callId(callCount + ++count),
      ...(isUsable(part.id, ids, providerIds) && { providerId: part.id }),
      name: isToolName(part.name) ? part.name : "unknown_tool",
      input: Either.getOrElse(input, () => ({})),
      ...(part.providerData && { providerData: part.providerData })
    }
    if (call.providerId !== undefined) ids.add(call.providerId)
    content.push(call)
    const checked =
      count > maxCalls
        ? Either.left(`A reply may make at most ${maxCalls} calls, so this one did not run.`)
        : yield* Effect.either(checkCall(turn, part.name, input, offered))
    if (Either.isLeft(checked)) results.push({ _tag: "CallEnded", call: call.id, ...errorResult(checked.left) })
  }
  return { content, results }
})

const replied = ({ model, finish, usage, cost }: Reply, content: ReadonlyArray<AssistantPart>): FactOf<"Replied"> => ({
  _tag: "Replied",
  content,
  model,
  finish,
  usage,
  cost
})

/** Takes a whole reply past the hooks, and gives its facts. */
const accept = Effect.fnUntraced(function* (turn: Turn, deltas: DeltaFilter, request: ModelRequest, reply: Reply) {
  const { finish } = reply
  const parts = yield* deltas.finish(request.toolChoice ? withAnswerAsText(reply.content) : reply.content)
  const admitted = yield* admit(turn, parts, finish, request.tools)
  let { content } = admitted
  const { hook, refuse, retry, text } = yield* consult(turn, "afterStep", (context) => {
    const calls = content.filter((part) => part.type === "call").map(({ id, name, input }) => ({ id, name, input }))
    return { ...context, step: request.step, text: textOf(content), calls, finish }
  })
  if (refuse !== undefined) return yield* refusal(hook, refuse)
  if (retry !== undefined && !mayCorrect(turn)) return yield* refusal(hook, retry)
  if (text !== undefined && text !== textOf(content)) {
    content = replaceText(content, "text", text).filter((part) => !isBlank(part))
    yield* deltas.replace(content)
  }
  if (retry === undefined) return [replied(reply, content), ...admitted.results]
  // The model sees what it said and why that will not do. Its calls never run.
  const said = [textPart(textOf(content))].filter((part) => !isBlank(part))
  return [replied(reply, said), { _tag: "Corrected", text: retry } as const]
})

/** Asks the model once, and records its reply whole or not at all. */
const ask = Effect.fnUntraced(function* (
  turn: Turn,
  model: ModelInfo,
  isFirstTry: boolean
): Effect.fn.Return<void, RunError, Provider | Hooks> {
  const { journal } = turn
  const verdict = yield* screenMessages(turn, journal.state.context)
  yield* applyVerdict(turn, "beforeStep", verdict)
  const request = requestOf(turn, model, verdict)
  if (isFirstTry) journal.announce({ _tag: "StepStarted", step: request.step })
  const filter = new DeltaFilter(turn, request.step)
  const reply = yield* send(turn, request, filter.emit)
  // A reply that is thrown away was still paid for.
  const discard = () => Effect.sync(() => journal.stage([{ ...replied(reply, []), discarded: true }]))
  yield* journal.record(yield* Effect.tapError(accept(turn, filter, request, reply), discard))
})

/** The context window as an overflow reported it in this run, which may be smaller than the model's info says. */
export interface Window {
  reported?: number | undefined
}

/** Gets the model's next reply, and shortens the conversation first if it does not fit. */
export const step = Effect.fnUntraced(function* (
  turn: Turn,
  known: Window
): Effect.fn.Return<void, RunError, Provider | Hooks> {
  const { journal, agent } = turn
  const { model } = yield* Provider
  // A lone prompt cannot be shortened, and a provider may load its catalogue to tell its window.
  const window = agent.compaction && journal.state.context.length > 1 && (known.reported ?? model.contextWindow)
  if (window) {
    const size = requestSize(turn, model)
    if (size > inputLimit(turn, window)) yield* compact(turn, window, size)
  }
  yield* Effect.catchTag(ask(turn, model, true), "ContextOverflow", (overflow) =>
    Effect.gen(function* () {
      known.reported = overflow.limit ?? known.reported
      if (!agent.compaction || !(yield* compactAfterOverflow(turn, overflow, known.reported))) return yield* overflow
      journal.announce({ _tag: "StepRetried", step: journal.state.turn.steps + 1, error: encode(overflow) })
      yield* ask(turn, model, false)
    })
  )
})
