/* eslint-disable @typescript-eslint/no-explicit-any */
import { createHash } from "node:crypto"
import type { IncomingHttpHeaders } from "node:http"

/** JSON from the client, which the checks take apart. */
export type Sent = any

/** A message in the same shape for every wire. A tool's result has the `id` of its call. */
export interface SeenMessage {
  role: "user" | "assistant" | "tool"
  text: string
  id?: string
  calls?: Array<{ id: string; name: string; input: Sent }>
  /** The media types of its images and files. */
  media?: Array<string>
  /** The reasoning or signatures that came back with it. */
  signed?: Array<string>
}

/** A request in the same shape for every wire. */
export interface Seen {
  instructions: string
  messages: Array<SeenMessage>
  tools: Array<{ name: string; input: Sent }>
  /** `"required"`, `"none"`, or a tool's name. */
  toolChoice: string | undefined
  /** The JSON Schema of native typed output. */
  output: Sent
}

/** A reply with its defaults filled in. */
export interface Said {
  model: string
  text: ReadonlyArray<string>
  reasoning: string | undefined
  sources: ReadonlyArray<string>
  calls: Array<{ id: string; name: string; arguments: string }>
  finish: "stop" | "length" | "filter"
  usage: { input: number; output: number; cached: number }
}

export interface Dialect {
  path: RegExp
  idPrefix: string
  /** Throws a `Refusal` where the vendor answers 400. */
  read: (body: Sent, http: { path: string; headers: IncomingHttpHeaders }) => Seen
  write: (said: Said) => { content: Array<unknown>; ending: Array<unknown> }
}

export class Refusal extends Error {}

export const must = (holds: unknown, rule: string) => {
  if (!holds) throw new Refusal(rule)
}

export const only = (value: object, fields: string, what: string) => {
  for (const field of Object.keys(value)) must(fields.split(" ").includes(field), `${what} has no field ${field}`)
}

/** A signature that only this wire makes, for this text. */
export const sign = (wire: string, text: string) => `${wire}-${createHash("sha256").update(text).digest("base64url")}`

export const halves = (text: string) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)]

export const mediaTypeIn = (url: string) => /^data:(.+);base64,/.exec(url)![1]!

export const checkStrings = (value: unknown): void => {
  if (typeof value === "string") must(value.isWellFormed(), "a string holds a lone surrogate")
  else if (typeof value === "object" && value !== null) Object.entries(value).flat().forEach(checkStrings)
}

/** Visits a JSON Schema and every schema inside it. */
export const eachSchema = (schema: Sent, visit: (schema: Sent) => void): void => {
  if (typeof schema !== "object") return
  visit(schema)
  const { properties = {}, $defs = {}, anyOf = [], oneOf = [], allOf = [], prefixItems = [] } = schema
  const inner = [...Object.values(properties), ...Object.values($defs), ...anyOf, ...oneOf, ...allOf, ...prefixItems]
  for (const one of [...inner, schema.items, schema.additionalProperties].flat()) eachSchema(one, visit)
}

export const checkRoot = (schema: Sent) =>
  must(
    schema?.type === "object" && schema.properties && !schema.anyOf && !schema.oneOf && !schema.allOf,
    "a schema's root must be an object with properties, and no union"
  )

/** The rules for a tool's input that go by the model, on any wire. */
export const checkInput = (model: string, root: Sent) =>
  eachSchema(root, ({ pattern = "", properties = {} }) => {
    must(!/gpt-/.test(model) || !/\(\?<?[=!]/.test(pattern), "regex lookaround is not supported")
    for (const key of Object.keys(properties))
      must(!/claude/.test(model) || /^[\w.-]{1,64}$/.test(key), `the property key ${key} is not valid`)
  })

/** The rules that every vendor has. */
export const checkConversation = ({ messages, tools, toolChoice }: Seen) => {
  must(messages.length > 0, "there are no messages")
  for (const { name } of tools) must(/^[\w-]{1,64}$/.test(name), `the tool name ${name} is not valid`)
  must(new Set(tools.map(({ name }) => name)).size === tools.length, "two tools share a name")
  must(
    !toolChoice || tools.some(({ name }) => [name, "required", "none"].includes(toolChoice)),
    "tool_choice names no tool"
  )
  const ids = new Set<string>()
  const open = new Set<string>()
  for (const { role, text, id, calls = [], media = [] } of messages) {
    if (role === "tool") {
      must(open.delete(id!), `the result ${id} does not follow its call`)
      continue
    }
    must(open.size === 0, `the call ${[...open]} has no result`)
    must(text !== "" || calls.length > 0 || media.length > 0, `a message from the ${role} is empty`)
    for (const call of calls) {
      must(!ids.has(call.id), `two calls have the id ${call.id}`)
      must(/^[\w-]{1,64}$/.test(call.name), `the call's name ${call.name} is not valid`)
      must(call.input?.constructor === Object, "a call's arguments are not an object")
      ids.add(call.id)
      open.add(call.id)
    }
  }
  must(open.size === 0, `the call ${[...open]} has no result`)
}
