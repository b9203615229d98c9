import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Fact } from "../domain/Fact.js"
import { isJsonObject, type JsonObject, parseJson, toJson } from "../domain/Json.js"
import type { AssistantPart, CallPart } from "../domain/Message.js"
import type { ReplyCall, ReplyPart, ToolSpec } from "../domain/Model.js"
import { errorResult, isBlank } from "../domain/Result.js"
import { excerpt } from "../domain/Text.js"
import type { Issues } from "../agent/Codec.js"
import { answerTool, type CompiledTool, isToolName } from "../agent/compile.js"
import { callEnded } from "../journal/closing.js"
import { callId } from "../journal/State.js"
import type { Turn } from "./Turn.js"

/** The most calls in one reply that are run. */
export const maxCalls = 256

/** Decodes a call's input, once for each run. */
export const decodeInput = (turn: Turn, tool: CompiledTool, input: JsonObject): Effect.Effect<unknown, Issues> =>
  turn.decoded.has(input)
    ? Effect.succeed(turn.decoded.get(input))
    : Effect.tap(tool.input.decode(input), (value) => void turn.decoded.set(input, value))

export const badArguments = (issues: Issues): string =>
  `The arguments do not fit the tool's schema, so it did not run:\n${issues.map((issue) => `- ${issue}`).join("\n")}`

const cutShort = "The reply reached its output limit before this call was complete, so it did not run."

const parseArguments = ({ arguments: text }: ReplyCall, cut: boolean): Either.Either<JsonObject, string> => {
  if (!/\S/.test(text)) return cut ? Either.left(cutShort) : Either.right({})
  const json = Either.flatMap(parseJson(text), toJson)
  if (Either.isRight(json) && (json.right === null || isJsonObject(json.right))) return Either.right(json.right ?? {})
  const why = Either.isLeft(json) ? ` (${excerpt(json.left, 200)})` : ""
  return Either.left(
    cut ? cutShort : `The arguments are not a JSON object${why}, so it did not run: ${excerpt(text, 200)}`
  )
}

const unavailable = (name: string, offered: ReadonlyArray<ToolSpec>): string =>
  name === answerTool && offered.some((tool) => tool.name === name)
    ? `Call ${answerTool} alone, after your other calls have ended.`
    : `There is no tool named ${JSON.stringify(excerpt(name, 100))}. The tools are: ${offered.map((tool) => tool.name).join(", ") || "none"}.`

/** A model's id goes back to it only if it cannot be mistaken for another call's, theirs or ours. */
const isUsable = (id: string | undefined, ...taken: ReadonlyArray<ReadonlySet<string>>): id is string =>
  id !== undefined &&
  /^[\x21-\x7e]{1,256}$/.test(id) &&
  !/^c(a|al|all)?\d{5,8}$/.test(id) &&
  !taken.some((set) => set.has(id))

export interface Admitted {
  readonly content: ReadonlyArray<AssistantPart>
  /** The results of calls that can never run. They are stored with the reply, so every open call was once runnable. */
  readonly refusals: ReadonlyArray<Fact>
}

/** Gives a reply's calls ids of our own and parsed inputs, and leaves out whatever a vendor would refuse to get back. */
export const admit = (
  turn: Turn,
  parts: ReadonlyArray<ReplyPart>,
  finish: string,
  offered: ReadonlyArray<ToolSpec>
): Effect.Effect<Admitted> =>
  Effect.gen(function* () {
    const content: Array<AssistantPart> = []
    const refusals: Array<Fact> = []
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
        id: callId(turn.state.callCount + ++count),
        ...(isUsable(part.id, ids, turn.state.providerIds) && { providerId: part.id }),
        name: isToolName(part.name) ? part.name : "unknown_tool",
        input: Either.getOrElse(input, () => ({})),
        ...(part.providerData && { providerData: part.providerData })
      }
      if (call.providerId !== undefined) ids.add(call.providerId)
      content.push(call)

      const tool = offered.some(({ name }) => name === part.name) ? turn.agent.tools.get(part.name) : undefined
      const problem =
        count > maxCalls
          ? `A reply may make at most ${maxCalls} calls, so this one did not run.`
          : tool === undefined
            ? unavailable(part.name, offered)
            : Either.isLeft(input)
              ? input.left
              : yield* Effect.match(decodeInput(turn, tool, call.input), {
                  onFailure: badArguments,
                  onSuccess: () => ""
                })
      if (problem !== "") refusals.push(callEnded(call.id, errorResult(problem)))
    }
    return { content, refusals }
  })
