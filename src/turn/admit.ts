import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { type CompiledTool, isToolName } from "../agent/compile.js"
import { answerTool } from "../domain/AnswerTool.js"
import { hugeNumberIn, mayBeRounded, roundingIn } from "../domain/Digits.js"
import type { Fact } from "../domain/Fact.js"
import { isJsonObject, type JsonObject, parseJson, toJson } from "../domain/Json.js"
import type { AssistantPart, CallPart } from "../domain/Message.js"
import type { ModelRequest, ReplyCall, ReplyPart } from "../domain/Model.js"
import { errorResult, isBlank } from "../domain/Result.js"
import { excerpt } from "../domain/Text.js"
import { callId, isCallId } from "../journal/ids.js"
import { hasQuotedJson, unquoted, withoutEcho } from "../schema/mend.js"
import { badArguments } from "./execute.js"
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

/** The input that the model meant, where its arguments have a slip with only one reading. */
const mended = (
  tool: CompiledTool,
  call: ReplyCall,
  given: Either.Either<JsonObject, string>
): JsonObject | undefined => {
  const { jsonSchema } = tool.input
  const text = Either.isLeft(given) ? withoutEcho(call.arguments) : call.arguments
  if (text === call.arguments && !hasQuotedJson(text)) return undefined
  const json = Either.getOrUndefined(Either.flatMap(parseJson(text), toJson))
  if (json === undefined || (call.rounded && hugeNumberIn(json) !== undefined)) return undefined
  const input = unquoted(jsonSchema, json) ?? (text === call.arguments ? undefined : json)
  return isJsonObject(input) ? input : undefined
}

/** Fails with why a call can never run. */
const checkCall = (
  turn: Turn,
  name: string,
  input: Either.Either<JsonObject, string>,
  { tools, toolChoice }: ModelRequest
): Effect.Effect<unknown, string> => {
  const offered = typeof toolChoice === "object" ? tools.filter((tool) => tool.name === toolChoice.name) : tools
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
  // A provider may offer that tool by itself, for a schema that its model cannot enforce.
  if (isOffered || (name === answerTool && turn.agent.output))
    return Effect.zipRight(input, Effect.fail(`Call ${answerTool} alone, after your other calls have ended.`))
  if (typeof toolChoice === "object" && tools.some((tool) => tool.name === name))
    return Effect.fail(`Only ${toolChoice.name} may be called now, so this call did not run.`)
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
export const admit = Effect.fnUntraced(function* (
  turn: Turn,
  parts: ReadonlyArray<ReplyPart>,
  finish: string,
  request: ModelRequest
) {
  const { callCount, providerIds } = turn.journal.state
  const content: Array<AssistantPart> = []
  const results: Array<Fact> = []
  const final: Array<string> = []
  const ids = new Set<string>()
  const last = parts.findLast((part) => part.type === "call")
  const endsTurn = parts.some((part) => part.type === "call" && turn.agent.tools.get(part.name)?.definition.final)
  let count = 0
  for (const part of parts) {
    if (part.type !== "call") {
      if (!isBlank(part)) content.push(part.text.isWellFormed() ? part : { ...part, text: part.text.toWellFormed() })
      continue
    }
    const tool = turn.agent.tools.get(part.name)
    const isCut = finish === "length" && part === last
    const given = parseArguments(part, isCut)
    const meant = tool && !isCut ? mended(tool, part, given) : undefined
    const input = meant ? Either.right(meant) : given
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
        : endsTurn && tool?.handsOffTo !== undefined
          ? Either.left("A reply that calls a final tool cannot also hand over, so this call did not run.")
          : yield* Effect.either(checkCall(turn, part.name, input, request))
    if (Either.isLeft(checked)) results.push({ _tag: "CallEnded", call: call.id, ...errorResult(checked.left) })
    else if (meant)
      turn.journal.announce({
        _tag: "Notice",
        message: `A slip in the arguments of ${call.id} to ${call.name} was mended.`
      })
    if (tool?.definition.final) final.push(call.id)
  }
  return { content, results, final }
})
