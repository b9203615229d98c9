import { createHash } from "node:crypto"
import { isJsonArray, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import type { AssistantPart, Content, Message } from "../../domain/Message.js"
import type { ToolSpec } from "../../domain/Model.js"
import { isContentOutput } from "../../domain/Result.js"
import type { Outgoing } from "../../services/Hooks.js"
import { hide, merged, reach, type Span } from "./spans.js"

/** A name is read again for each item of its list, so a long one is cut to its end. */
const maxName = 128

const textual = /^text\/|[/+](?:x-)?(?:json|ndjson|xml|yaml|toml|pem-file|sh|javascript|sql)\b/i

/** The list itself if no item changes. */
const mapped = <A>(items: ReadonlyArray<A>, change: (item: A, index: number) => A): ReadonlyArray<A> => {
  const changed = items.map(change)
  return changed.every((item, index) => item === items[index]) ? items : changed
}

const mappedFields = (
  json: JsonObject,
  change: (field: readonly [string, Json | undefined], index: number) => readonly [string, Json | undefined]
): JsonObject => {
  const fields = Object.entries(json)
  const changed = fields.map(change)
  const isSame = changed.every(([key, value], index) => key === fields[index]?.[0] && value === json[key])
  return isSame ? json : Object.fromEntries(changed)
}

/** Hides what `find` finds in each kind of value. A value with nothing to hide keeps its identity. */
export class Redactor {
  private readonly copies = new WeakMap<object, unknown>()

  constructor(private readonly find: (text: string) => ReadonlyArray<Span>) {}

  text(text: string): string {
    return hide(text, this.find(text))
  }

  content(parts: ReadonlyArray<Content>): ReadonlyArray<Content> {
    return mapped(parts, (part) => {
      if (part.type === "text") return this.written(part)
      if (part.type === "image") return part
      const name = part.name && this.text(part.name)
      const before = textual.test(part.mediaType) ? Buffer.from(part.data, "base64").toString() : ""
      const after = this.text(before)
      const data = after === before ? part.data : Buffer.from(after).toString("base64")
      return name === part.name && data === part.data ? part : { ...part, ...(name && { name }), data }
    })
  }

  /** A tool's result. The data of its images is no text. */
  output(output: Json): Json {
    return isContentOutput(output) ? { _tag: output._tag, content: this.content(output.content) } : this.json(output)
  }

  request({ instructions, messages, tools, forbiddenTools, output }: Outgoing): Outgoing {
    return {
      instructions: this.text(instructions),
      messages: mapped(messages, (message) => this.once(message, () => this.message(message))),
      tools: this.tools(tools),
      ...(forbiddenTools && { forbiddenTools: this.tools(forbiddenTools) }),
      ...(output && { output: this.once(output, () => this.schema(output)) })
    }
  }

  /** A provider encodes a value once for as long as it keeps its identity. */
  private once<A extends object>(value: A, copy: () => A): A {
    if (!this.copies.has(value)) this.copies.set(value, copy())
    // Each copy is kept under a value of its own type.
    return this.copies.get(value) as A
  }

  /** A signature holds only for the text that it came with. */
  private written<Type extends string>(part: { readonly type: Type; readonly text: string }): typeof part {
    const text = this.text(part.text)
    return text === part.text ? part : { type: part.type, text }
  }

  private message(message: Message): Message {
    if (message.role !== "assistant") {
      const content = this.content(message.content)
      return content === message.content ? message : { ...message, content }
    }
    const content = mapped(message.content, (part): AssistantPart => {
      if (part.type !== "call") return this.written(part)
      const input = this.object(part.input)
      return input === part.input ? part : { ...part, input }
    })
    return content === message.content ? message : { ...message, content }
  }

  private tools(tools: ReadonlyArray<ToolSpec>): ReadonlyArray<ToolSpec> {
    return this.once(tools, () => mapped(tools, (tool) => this.tool(tool)))
  }

  private tool(tool: ToolSpec): ToolSpec {
    const [description, input] = [this.text(tool.description), this.schema(tool.input)]
    return description === tool.description && input === tool.input ? tool : { ...tool, description, input }
  }

  /** Only what a schema says in passing is hidden. An answer must still fit its names, constants and patterns. */
  private schema(schema: JsonObject): JsonObject {
    const within = (json: Json): Json =>
      isJsonArray(json) ? mapped(json, within) : isJsonObject(json) ? this.schema(json) : json
    return mappedFields(schema, ([key, value]) => {
      const isRemark = /^(?:description|title|default|examples)$/.test(key) && !isJsonObject(value)
      return [key, value === undefined ? value : isRemark ? this.json(value) : within(value)]
    })
  }

  private json(json: Json, name?: string): Json {
    if (typeof json === "string") return name === undefined ? this.text(json) : hide(json, this.inField(name, json))
    if (typeof json === "number") return name !== undefined && this.inField(name, json).length > 0 ? 0 : json
    if (isJsonArray(json)) return mapped(json, (item) => this.json(item, name))
    return isJsonObject(json) ? this.object(json) : json
  }

  private object(json: JsonObject): JsonObject {
    return mappedFields(json, ([key, value], index) => {
      const name = this.text(key)
      // Two hidden keys must stay two keys.
      return [name === key ? key : `${name}#${index}`, value === undefined ? value : this.json(value, key)]
    })
  }

  /** Many rules know a secret only by its name, so a value is read as `"name":"value"`, and a string also alone. */
  private inField(name: string, value: string | number): ReadonlyArray<Span> {
    const [text, quote] = [String(value), typeof value === "string" ? '"' : ""]
    const lead = `"${name.slice(-maxName)}":${quote}`
    const named = this.find(lead + `${text}${quote || "}"}`.slice(0, 2 * reach - lead.length)).flatMap(
      ({ start, end, label }) => {
        const span = { start: Math.max(0, start - lead.length), end: Math.min(text.length, end - lead.length), label }
        return span.start < span.end ? [span] : []
      }
    )
    // Digits alone say nothing: their name decides whether they are a card's.
    const alone = this.find(text).filter(({ label }) => label !== "card" || /\D/.test(text))
    return merged([...alone.map((span) => ({ ...span })), ...named])
  }
}

const maxRemembered = 50_000

/** Each run reads its conversation anew, so the texts that held nothing are remembered by their digests. */
export const skippingClean = (find: (text: string) => ReadonlyArray<Span>): typeof find => {
  const clean = new Set<string>()
  return (text) => {
    const digest = createHash("sha256").update(text).digest("base64")
    if (clean.has(digest)) return []
    const spans = find(text)
    if (clean.size >= maxRemembered) clean.clear()
    if (spans.length === 0) clean.add(digest)
    return spans
  }
}
