import * as Either from "effect/Either"
import * as ParseResult from "effect/ParseResult"
import * as Schema from "effect/Schema"
import { roundingIn } from "./Digits.js"

/** A value that survives `JSON.stringify` and `JSON.parse`. */
export type Json = null | boolean | number | string | ReadonlyArray<Json> | JsonObject

/** A JSON object. A field that is `undefined` counts as absent. */
export interface JsonObject {
  readonly [key: string]: Json | undefined
}

/** How deeply JSON from a user, a model or a tool may nest. */
export const maxDepth = 128

export const isJsonObject = (value: Json | undefined): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value)

export const isJsonArray = (value: Json | undefined): value is ReadonlyArray<Json> => Array.isArray(value)

/** How deeply any JSON text may nest. It leaves room for our own envelopes, and is far short of the stack's end. */
const maxTextDepth = 4 * maxDepth

const isDeeper = (value: Json | undefined, levels: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (levels === 0 || (isJsonArray(value) ? value : Object.values(value)).some((part) => isDeeper(part, levels - 1)))

/** `JSON.parse` takes any depth, and `JSON.stringify` then overflows the stack. Most texts are too short to be deep. */
export const isTooDeep = (text: string, value: Json): boolean =>
  text.length > 2 * maxTextDepth && isDeeper(value, maxTextDepth)

const parseRounding = (text: string): Either.Either<Json, string> => {
  try {
    // Without a reviver, JSON.parse gives JSON and nothing else.
    const value = JSON.parse(text) as Json
    return isTooDeep(text, value) ? Either.left(`it is nested more than ${maxTextDepth} deep`) : Either.right(value)
  } catch (error) {
    return Either.left(error instanceof Error ? error.message : String(error))
  }
}

const unlessRounded = (text: string, value: Json): Either.Either<Json, string> => {
  const rounding = roundingIn(text)
  return rounding === undefined ? Either.right(value) : Either.left(rounding)
}

/** Parses JSON text, or says why it cannot. An integer that would be rounded is refused. */
export const parseJson = (text: string): Either.Either<Json, string> =>
  Either.flatMap(parseRounding(text), (value) => unlessRounded(text, value))

/** What a person typed: its JSON, or the text itself if it is not JSON. An integer that would be rounded is refused. */
export const parseJsonOrText = (text: string): Either.Either<Json, string> =>
  Either.match(parseRounding(text), {
    onLeft: () => Either.right(text),
    onRight: (value) => unlessRounded(text, value)
  })

/** `parseJson` as a schema. */
export const JsonText: Schema.Schema<unknown, string> = Schema.transformOrFail(Schema.String, Schema.Unknown, {
  decode: (text, _, ast) => Either.mapLeft(parseJson(text), (why) => new ParseResult.Type(ast, text, why)),
  encode: (value) => Either.right(JSON.stringify(value))
})

class NotJson {
  path = ""
  constructor(readonly what: string) {}
}

const copy = (value: unknown, depth: number): Json | NotJson => {
  switch (typeof value) {
    case "string":
      return value.toWellFormed()
    case "boolean":
      return value
    case "number":
      return Number.isFinite(value) ? value : new NotJson(String(value))
    case "undefined":
      return null
    case "object":
      return value === null ? null : copyObject(value, depth)
    default:
      return new NotJson(`a ${typeof value}`)
  }
}

const copyArray = (value: ReadonlyArray<unknown>, depth: number): Json | NotJson => {
  const items: Array<Json> = []
  for (const item of value) {
    const copied = copy(item, depth + 1)
    if (copied instanceof NotJson) {
      copied.path = `[${items.length}]${copied.path}`
      return copied
    }
    items.push(copied)
  }
  return items
}

const copyObject = (value: object, depth: number): Json | NotJson => {
  if (depth >= maxDepth) return new NotJson(`circular, or nested more than ${maxDepth} deep`)
  if (value instanceof Date) return value.toJSON()
  if (Array.isArray(value)) return copyArray(value, depth)
  // JSON.stringify would turn these into `{}` and lose their contents in silence.
  if (Symbol.iterator in value || value instanceof Promise || value instanceof ArrayBuffer) {
    if (!("toJSON" in value) || ArrayBuffer.isView(value)) return new NotJson(`a ${value.constructor.name}`)
  }
  if ("toJSON" in value && typeof value.toJSON === "function") return copy(value.toJSON.call(value), depth + 1)
  const fields: Array<[string, Json]> = []
  for (const [key, field] of Object.entries<unknown>({ ...value })) {
    if (field === undefined) continue
    const copied = copy(field, depth + 1)
    if (copied instanceof NotJson) {
      copied.path = `.${key}${copied.path}`
      return copied
    }
    fields.push([key.toWellFormed(), copied])
  }
  return Object.fromEntries(fields)
}

/** Copies a value as JSON with well-formed strings, or names the part that JSON cannot hold. */
export const toJson = (value: unknown): Either.Either<Json, string> => {
  const copied = copy(value, 0)
  return copied instanceof NotJson
    ? Either.left(`$${copied.path.slice(0, 100)} is ${copied.what}`)
    : Either.right(copied)
}

const isJson = (value: unknown, depth = 0): boolean =>
  typeof value === "object"
    ? value === null ||
      (depth < 2 * maxDepth &&
        (Array.isArray(value) || [Object.prototype, null].includes(Reflect.getPrototypeOf(value))) &&
        Object.values(value).every((field) => field === undefined || isJson(field, depth + 1)))
    : typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)

export const Json: Schema.Schema<Json> = Schema.declare((value): value is Json => isJson(value), {
  identifier: "Json",
  jsonSchema: { type: ["null", "boolean", "number", "string", "array", "object"] }
})

export const JsonObject: Schema.Schema<JsonObject> = Schema.declare(
  (value): value is JsonObject => typeof value === "object" && value !== null && !Array.isArray(value) && isJson(value),
  { identifier: "JsonObject", jsonSchema: { type: "object" } }
)

/** JSON text with sorted keys, so that equal values give equal text. */
export const canonicalJson = (value: Json): string =>
  JSON.stringify(value, (_, field: Json) =>
    isJsonObject(field) ? Object.fromEntries(Object.entries(field).sort(([a], [b]) => (a < b ? -1 : 1))) : field
  )
