import * as Schema from "effect/Schema"
import { isJsonObject, type Json } from "./Json.js"
import { Content, textPart } from "./Message.js"
import { hasShape } from "./Shape.js"

/** How a call ended, as the journal holds it. */
export interface CallResult {
  readonly output: Json
  readonly isError: boolean
}

export const errorResult = (message: string): CallResult => ({ output: message.toWellFormed(), isError: true })

export const unknownOutcome = (why: string): CallResult =>
  errorResult(`${why} Its outcome is unknown: it may or may not have taken effect. Check before you try it again.`)

export const ContentResult = Schema.TaggedStruct("surefoot/Content", { content: Schema.Array(Content) })
/** A result that holds images or files as well as text. */
export type ContentResult = typeof ContentResult.Type

const isContentResult = hasShape(ContentResult)

export const isContentOutput = (output: Json): output is Json & ContentResult =>
  isJsonObject(output) && output._tag === "surefoot/Content" && isContentResult(output)

export const isBlank = (part: { readonly type: string; readonly text?: string }): boolean =>
  part.type === "text" && !/\S/.test(part.text ?? "")

/** What the model is shown of a result. It is never empty, since vendors refuse that. */
export const shownOf = (output: Json): ReadonlyArray<Content> => {
  const parts = isContentOutput(output)
    ? output.content
    : [textPart(typeof output === "string" ? output : JSON.stringify(output))]
  const shown = parts.filter((part) => !isBlank(part))
  return shown.length > 0 ? shown : [textPart("(no output)")]
}
