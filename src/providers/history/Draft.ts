import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { toHistory } from "../../agent/input.js"
import type { Citation } from "../../domain/Citation.js"
import { InvalidInput } from "../../domain/Errors.js"
import { isJsonObject, parseJson, toJson } from "../../domain/Json.js"
import { type AssistantPart, type Content, type Message, textPart } from "../../domain/Message.js"
import { isBlank, shownOf, unknownOutcome } from "../../domain/Result.js"
import { excerpt } from "../../domain/Text.js"
import { citationOf, type Source } from "../wire/Sources.js"

/** Another library's conversation in our form. */
export interface Converted {
  /** For `Session.create`, or a prompt's `history`. */
  readonly history: ReadonlyArray<Message>
  /** The text of its system messages, which belongs in the agent's `instructions`. */
  readonly instructions: string
  /** One line for each thing that could not be kept as it was. */
  readonly warnings: ReadonlyArray<string>
}

export type Fields = Readonly<Record<string, unknown>>

export const fieldsOf = (value: unknown): Fields => (Predicate.isRecord(value) ? value : {})

export const textAt = (value: unknown): string => (typeof value === "string" ? value : "")

/** The parts of a message's content, which may be a bare string. */
export const partsOf = (content: unknown): ReadonlyArray<Fields> =>
  Array.isArray(content) ? content.map(fieldsOf) : typeof content === "string" ? [{ type: "text", text: content }] : []

/** How the commonest images begin in base64, for those that come with no media type. */
const signatures = {
  iVBOR: "image/png",
  "/9j/": "image/jpeg",
  R0lG: "image/gif",
  UklG: "image/webp",
  JVBER: "application/pdf"
}

const base64Of = (data: unknown): string => {
  if (data instanceof ArrayBuffer) return Buffer.from(data).toString("base64")
  return data instanceof Uint8Array
    ? Buffer.from(data).toString("base64")
    : data instanceof URL
      ? data.href
      : textAt(data)
}

/** A conversation that is being put together. It keeps each result directly after its call, whatever order they come in. */
export class Draft {
  readonly warnings: Array<string> = []
  readonly instructions: Array<string> = []
  /** The index of the message that is being read. */
  at = 0
  private readonly turns: Array<
    { readonly user: ReadonlyArray<Content> } | { readonly assistant: Array<AssistantPart> }
  > = []
  private readonly results = new Map<string, { readonly content: ReadonlyArray<Content>; readonly isError: boolean }>()
  /** Our id for each of theirs that has no result yet. Theirs may be used again. */
  private readonly open = new Map<string, string>()
  private reply: Array<AssistantPart> | undefined
  private calls = 0

  warn(what: string): [] {
    this.warnings.push(`Message ${this.at}: ${what}.`)
    return []
  }

  leaveOut(kind: unknown): [] {
    return this.warn(`${excerpt(textAt(kind), 100) || "a part with no type"} was left out`)
  }

  /** An image or a file. Nothing is fetched, so one that is elsewhere becomes a note. */
  media(given: unknown, type?: unknown, name?: unknown): Content {
    const source = base64Of(given)
    const [head = "", stated] = /^data:([^;,]*)[^,]*;base64,/.exec(source) ?? []
    const data = source.slice(head.length).replace(/[\r\n]/g, "")
    const sniffed = Object.entries(signatures).find(([start]) => data.startsWith(start))?.[1]
    const mediaType = [stated, textAt(type).split(";")[0], sniffed].find((one) =>
      /^[\w.+-]+\/[\w.+-]+$/.test(one ?? "")
    )
    if (mediaType === undefined || data === "" || /[^A-Za-z\d+/=]/.test(data)) {
      this.warn("an attachment whose bytes or type are not in the message became a note")
      const where = /^[a-z][\w+.-]*:\/\//i.test(source) || source.length <= 100 ? source : ""
      return textPart(`[An attachment that is not included: ${excerpt([textAt(name), where].join(" ").trim(), 2000)}]`)
    }
    if (mediaType.startsWith("image/")) return { type: "image", mediaType, data }
    return { type: "file", mediaType, data, ...(textAt(name) !== "" && { name: textAt(name) }) }
  }

  user(parts: ReadonlyArray<Content>): void {
    const user = parts.filter((part) => !isBlank(part))
    this.endReply()
    if (user.length > 0) this.turns.push({ user })
  }

  /** Adds to the model's current reply. */
  say(part: AssistantPart): void {
    if (part.type !== "call" && part.text.trim() === "") return
    if (this.reply === undefined) this.turns.push({ assistant: (this.reply = []) })
    this.reply.push(part)
  }

  /** Adds sources to the text that was said last. */
  cite(sources: ReadonlyArray<Source>): void {
    const citations = sources.flatMap((source): Citation | [] => citationOf(source) ?? [])
    const index = this.reply?.findLastIndex(({ type }) => type === "text") ?? -1
    const part = this.reply?.[index]
    if (citations.length === 0) return
    if (part?.type !== "text") return void this.leaveOut("a source with no text")
    this.reply?.splice(index, 1, { ...part, citations: [...(part.citations ?? []), ...citations] })
  }

  endReply(): void {
    this.reply = undefined
  }

  /** `input` is an object, or its JSON text. */
  call(theirs: unknown, name: unknown, input: unknown): void {
    const json = typeof input === "string" ? parseJson(input.trim() || "{}") : toJson(input ?? {})
    const parsed = Either.getOrUndefined(json)
    if (!isJsonObject(parsed))
      this.warn(
        `the arguments of ${excerpt(textAt(name), 100)} are not a JSON object that can be held exactly, and were kept as text`
      )
    const id = `imported${++this.calls}`
    this.open.set(textAt(theirs), id)
    this.say({
      type: "call",
      id,
      name: textAt(name),
      input: isJsonObject(parsed) ? parsed : { input: parsed ?? textAt(input) }
    })
  }

  result(theirs: unknown, parts: ReadonlyArray<Content>, isError = false): void {
    const id = this.open.get(textAt(theirs))
    if (id === undefined) return void this.leaveOut("a result with no call")
    this.open.delete(textAt(theirs))
    const content = parts.filter((part) => !isBlank(part))
    this.results.set(id, { content: content.length > 0 ? content : shownOf(""), isError })
  }

  /** A result that is any value. */
  value(output: unknown): ReadonlyArray<Content> {
    return Either.match(toJson(output), {
      onRight: shownOf,
      onLeft: (why) => this.warn(`a result was left out, since ${why}`)
    })
  }

  messages(): ReadonlyArray<Message> {
    return this.turns.flatMap((turn): ReadonlyArray<Message> => {
      if ("user" in turn) return [{ role: "user", content: turn.user }]
      if (turn.assistant.every(({ type }) => type === "reasoning")) {
        this.warnings.push("Reasoning that led to no reply was left out.")
        return []
      }
      const results = turn.assistant.flatMap((part): Message | [] => {
        if (part.type !== "call") return []
        const known = this.results.get(part.id)
        if (known === undefined)
          this.warnings.push(`A call of ${excerpt(part.name, 100)} has no result, and was given an error.`)
        const lost = {
          content: shownOf(unknownOutcome("The conversation has no result for this call.").output),
          isError: true
        }
        return { role: "tool", call: part.id, name: part.name, ...(known ?? lost) }
      })
      return [{ role: "assistant", content: turn.assistant }, ...results]
    })
  }
}

/** `read` adds one message to the draft, and says whether it was of its format. */
export const convert = (
  messages: ReadonlyArray<unknown>,
  read: (draft: Draft, message: Fields) => boolean
): Effect.Effect<Converted, InvalidInput> => {
  const refuse = (message: string) => new InvalidInput({ reason: "content", message })
  if (!Array.isArray(messages)) return refuse("A history must be a list of messages.")
  const draft = new Draft()
  for (const message of messages) {
    if (!read(draft, fieldsOf(message))) return refuse(`Message ${draft.at} of the history is not of that format.`)
    draft.at++
  }
  return Effect.map(toHistory(draft.messages()), (history) => ({
    history,
    instructions: draft.instructions.filter(Boolean).join("\n\n"),
    warnings: draft.warnings
  }))
}
