import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { type Json, toJson } from "../Json.js"
import type { PartialReport } from "../Report.js"
import { decodeShape } from "../Shape.js"
import { excerpt, messageOf } from "../Text.js"
import * as Classes from "./classes.js"
import { fieldsOf } from "./define.js"
import { isSurefootError, type SurefootError } from "./guards.js"

/** An error as JSON. It also has the fields of its class, and its cause as a name and a message. */
export interface EncodedError {
  readonly _tag: string
  readonly message: string
  readonly remedy: string
  readonly retryable: boolean
  readonly [field: string]: Json | undefined
}

const Common = Schema.Struct({
  _tag: Schema.String,
  message: Schema.String,
  remedy: Schema.String,
  retryable: Schema.Boolean
})

export const EncodedError: Schema.Schema<EncodedError> = Schema.declare(
  (value): value is EncodedError => Schema.is(Common)(value),
  { identifier: "EncodedError", jsonSchema: { type: "object", required: Object.keys(Common.fields) } }
)

/** Every error class by its tag. */
export const errorClasses = new Map(Object.values(Classes).map((Class) => [String(Class.tag), Class]))

// Foreign libraries quote URLs and headers in their messages, and we do not know their secrets by value.
const credentials =
  /(?<=:\/\/)[^\s/@]{1,512}(?=@)|(?<=\b(?:bearer|basic) )[\w.~+/=-]{8,}|(?<=(?:key|token|secret|password)["']?[=:] ?["']?)[^\s&"',]{6,}|\b(?:sk-|AIza)[\w-]{8,}/gi

export const redactedMessage = (failure: unknown): string =>
  excerpt(messageOf(failure), 1000).replace(credentials, "<redacted>")

const nameOf = (failure: unknown): string => {
  if (typeof failure !== "object" || failure === null) return "Error"
  if ("_tag" in failure && typeof failure._tag === "string") return failure._tag
  return "name" in failure && typeof failure.name === "string" ? failure.name : "Error"
}

const downstream = (failure: unknown): Classes.Downstream =>
  new Classes.Downstream({ tag: nameOf(failure), message: redactedMessage(failure) })

/** Turns an error into JSON. An error that is not ours becomes `Downstream`. */
export const encode = (failure: unknown): EncodedError => {
  const error = isSurefootError(failure) ? failure : downstream(failure)
  const { _tag, message, remedy, retryable, cause } = error
  const encoded: Record<string, Json> = {}
  const definition = errorClasses.get(_tag)?.definition
  for (const field of Object.keys(definition ? fieldsOf(definition) : {})) {
    const value: unknown = Reflect.get(error, field)
    if (value !== undefined) encoded[field] = Either.getOrNull(toJson(value))
  }
  if (cause !== undefined) encoded.cause = { name: nameOf(cause), message: redactedMessage(cause) }
  return { _tag, ...encoded, message: message.toWellFormed(), remedy, retryable }
}

const construct = (tag: string, props: object): SurefootError | undefined => {
  const Class = errorClasses.get(tag)
  // Both callers hold props that fit this tag's own fields, which a look-up by string cannot show.
  return Class && new (Class as new (props: object) => SurefootError)(props)
}

/**
 * Turns JSON back into an error of the same class. JSON that is none of ours, such as a tag from a later release,
 * becomes `Downstream`.
 */
export const decode = (json: unknown): SurefootError => {
  if (!Schema.is(EncodedError)(json)) return downstream(json)
  const definition = errorClasses.get(json._tag)?.definition
  if (definition === undefined) return downstream(json)
  const fields = Schema.typeSchema(Schema.Struct({ ...fieldsOf(definition), cause: Schema.optional(Schema.Unknown) }))
  const props = decodeShape(fields)(json)
  return (Either.isRight(props) && construct(json._tag, props.right)) || downstream(json)
}

/** A copy of one of our errors that carries the report. Any other error, a subclass of ours too, is left as it is. */
export const withReport = <E>(error: E, report: PartialReport): E => {
  if (!isSurefootError(error) || error.constructor !== errorClasses.get(error._tag)) return error
  const copy = construct(error._tag, { ...error, message: error.message, cause: error.cause, report })
  if (copy !== undefined) Object.defineProperty(copy, "stack", { value: error.stack })
  // The copy has the class of the original.
  return (copy ?? error) as E
}
