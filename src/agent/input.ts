import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { Buffer } from "node:buffer"
import { conversationProblem } from "../domain/Conversation.js"
import { EmptyPrompt, InvalidInput } from "../domain/Errors.js"
import { toJson } from "../domain/Json.js"
import { type AssistantPart, Content, Message, textPart } from "../domain/Message.js"
import { isBlank } from "../domain/Result.js"
import { decodeShape } from "../domain/Shape.js"
import { issuesOf } from "../domain/Text.js"
import { callId } from "../journal/ids.js"

/** One piece of a prompt. An image's or a file's `data` is its bytes, or those in base64. */
export type InputPart =
  | string
  | { readonly type: "text"; readonly text: string }
  | { readonly type: "image"; readonly mediaType: string; readonly data: Uint8Array | string }
  | {
      readonly type: "file"
      readonly mediaType: string
      readonly data: Uint8Array | string
      readonly name?: string | undefined
    }

/** A prompt: text, or text with images and files. */
export type Input = string | ReadonlyArray<InputPart>

/** A message of an earlier conversation. The `messages` of `Session.get` fit as they are. */
export type HistoryMessage =
  | { readonly role: "user"; readonly content: Input }
  | { readonly role: "assistant"; readonly content: string | ReadonlyArray<AssistantPart> }
  | { readonly role: "tool"; readonly call: string; readonly content: Input; readonly isError?: boolean }

/** The most characters in one prompt, history, signal or tool result. Images and files count in base64. */
export const maxContent = 64 * 1024 * 1024

const invalid = (message: string) => new InvalidInput({ reason: "content", message })

export const tooLarge = (what: string): InvalidInput =>
  new InvalidInput({ reason: "too-large", message: `${what} is over the limit of ${maxContent} characters.` })

/** Checks an argument against its schema. A field that the schema does not know is refused, since it may be a typo. */
export const checked = <A>(
  schema: Schema.Schema<A>,
  what: string,
  reason: "content" | "options" | "unknown-answer"
): ((value: unknown) => Effect.Effect<A, InvalidInput>) => {
  const validate = decodeShape(Schema.typeSchema(schema), { onExcessProperty: "error" })
  return (value) =>
    Either.mapLeft(
      validate(value),
      (error) => new InvalidInput({ reason, message: `${what} is not valid: ${issuesOf(error)[0]}.` })
    )
}

/** An id, a key or a signal's name. It is data everywhere, and never a path. */
export const Name = Schema.String.pipe(
  Schema.pattern(/^[^\p{Cc}\p{Cs}]{1,256}$/u, {
    message: () => "must be 1 to 256 characters, with no control character"
  })
)

const sizeOf = (part: unknown): number => {
  if (typeof part === "string") return part.length
  if (part instanceof Uint8Array) return (part.length * 4) / 3
  if (typeof part !== "object" || part === null) return 0
  if ("input" in part) return JSON.stringify(Either.getOrNull(toJson(part.input))).length
  return "data" in part ? sizeOf(part.data) : "text" in part ? sizeOf(part.text) : 0
}

const toPart = (part: InputPart | AssistantPart): unknown => {
  if (typeof part === "string") return textPart(part)
  if (typeof part !== "object" || part === null || !("data" in part) || !(part.data instanceof Uint8Array)) return part
  return { ...part, data: Buffer.from(part.data.buffer, part.data.byteOffset, part.data.length).toString("base64") }
}

const listOf = <A>(content: string | ReadonlyArray<A>): ReadonlyArray<A | string> =>
  typeof content === "object" && content !== null && Symbol.iterator in content ? content : [content]

const partProblem = (part: Message["content"][number]): string | undefined => {
  if (part.type !== "image" && part.type !== "file") return undefined
  const type = part.type === "image" ? /^image\/[\w.+-]+$/ : /^[\w.+-]+\/[\w.+-]+$/
  if (!type.test(part.mediaType)) return `its mediaType is not that of ${part.type === "image" ? "an image" : "a file"}`
  const isBase64 = part.data.length % 4 === 0 && !/[^A-Za-z0-9+/]/.test(part.data.replace(/==?$/, ""))
  return part.data !== "" && isBase64 ? undefined : "its data is empty, or is not base64"
}

export const mediaProblem = (parts: Message["content"], what: string): string | undefined => {
  for (const [index, part] of parts.entries()) {
    const problem = partProblem(part)
    if (problem !== undefined) return `Part ${index} of ${what} is not valid: ${problem}.`
  }
  return undefined
}

const checkMedia = (parts: Message["content"], what: string): Effect.Effect<void, InvalidInput> => {
  const problem = mediaProblem(parts, what)
  return problem === undefined ? Effect.void : invalid(problem)
}

const asJson = (value: unknown, what: string) => Either.mapLeft(toJson(value), (why) => invalid(`In ${what}, ${why}.`))

const checkContent = checked(Schema.Array(Content), "The input", "content")

/** A prompt as it is stored. */
export const toContent = (input: Input): Effect.Effect<ReadonlyArray<Content>, EmptyPrompt | InvalidInput> =>
  typeof input === "string" && input.length <= maxContent && /\S/.test(input)
    ? Effect.succeed([textPart(input.toWellFormed())])
    : Effect.gen(function* () {
        const parts = listOf(input)
        if (parts.reduce((sum, part) => sum + sizeOf(part), 0) > maxContent) return yield* tooLarge("The input")
        const content = yield* checkContent(yield* asJson(parts.map(toPart), "the input"))
        yield* checkMedia(content, "the input")
        const kept = content.filter((part) => !isBlank(part))
        return kept.length > 0 ? kept : yield* new EmptyPrompt()
      })

const checkMessages = checked(Schema.Array(Message), "The history", "content")

/** An earlier conversation as it is stored: valid for every vendor, with call ids of our own. */
export const toHistory = (
  history: ReadonlyArray<HistoryMessage>
): Effect.Effect<ReadonlyArray<Message>, InvalidInput> =>
  Effect.gen(function* () {
    const size = history
      .flatMap((message) => listOf<unknown>(message.content))
      .reduce<number>((sum, part) => sum + sizeOf(part), 0)
    if (size > maxContent) return yield* tooLarge("The history")
    const given = history.map((message) => ({
      ...(message.role === "tool" && { name: "", isError: false }),
      ...message,
      content: listOf<InputPart | AssistantPart>(message.content).map(toPart)
    }))
    const calls = new Map<string, { readonly id: string; readonly name: string }>()
    let count = 0
    const messages: Array<Message> = []
    for (const [index, message] of (yield* checkMessages(yield* asJson(given, "the history"))).entries()) {
      yield* checkMedia(message.content, `message ${index} of the history`)
      if (message.role === "user") messages.push(message)
      else if (message.role === "tool") {
        const { providerId, ...result } = message
        const call = calls.get(message.call)
        messages.push({ ...result, call: call?.id ?? `${message.call} (unknown)`, name: call?.name ?? "" })
      } else {
        const content = message.content.flatMap((part): Array<AssistantPart> => {
          if (part.type !== "call") return isBlank(part) ? [] : [part]
          // Vendors refuse a conversation in which a call has any other name.
          const name = part.name.replace(/[^\w-]/g, "_").slice(0, 64) || "unknown_tool"
          const { providerId, ...call } = { ...part, id: callId(++count), name }
          calls.set(part.id, call)
          return [call]
        })
        messages.push({ role: "assistant", content })
      }
    }
    const problem = conversationProblem(messages)
    return problem === undefined ? messages : yield* invalid(`The history is not valid: ${problem}.`)
  })
