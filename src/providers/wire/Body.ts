import * as Either from "effect/Either"
import { RequestRejected } from "../../domain/Errors.js"
import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import type { Content, FilePart, ImagePart } from "../../domain/Message.js"
import { objectAt } from "./Fields.js"

/** JSON text as bytes, in pieces that are encoded once and copied into each request. */
export type Pieces = Array<Uint8Array>

export const bytes = (text: string): Uint8Array => Buffer.from(text)

/** The items of an array, each led by a comma, ready to follow other items. */
export const items = (values: ReadonlyArray<Json>): Uint8Array =>
  bytes(values.map((value) => `,${JSON.stringify(value)}`).join(""))

const [openArray, closeArray, closeObject] = [bytes("["), bytes("]"), bytes("}")]

/** An array of what `items` gave. */
export const arrayOf = (pieces: Pieces): Pieces => {
  const first = pieces.findIndex((piece) => piece.length > 0)
  const all = [openArray].concat(pieces, closeArray)
  const lead = pieces[first]
  if (lead) all[first + 1] = lead.subarray(1)
  return all
}

/** One message's share of a turn. Neighbours with the same `opening` make one turn, and `after` goes to its end. */
export interface Blocks {
  readonly opening: Uint8Array
  readonly own: Uint8Array
  readonly after?: Uint8Array | undefined
}

/** What starts a turn whose blocks are listed under `field`. */
export const opening = (role: string, field: string): Uint8Array => bytes(`,{"role":"${role}","${field}":[`)

const closeTurn = bytes("]}")

/** An array of turns, for wires that want all the results of a step in one. */
export const turnsOf = (messages: ReadonlyArray<Blocks>): Pieces => {
  const pieces: Pieces = []
  const ending: Pieces = []
  let open: Uint8Array | undefined
  for (const { opening, own, after } of messages) {
    if (own.length === 0) continue
    if (opening === open) pieces.push(own)
    else {
      if (open) pieces.push(...ending.splice(0), closeTurn)
      pieces.push((open = opening), own.subarray(1))
    }
    if (after) ending.push(after)
  }
  return arrayOf(open ? pieces.concat(ending, closeTurn) : pieces)
}

/** Remembers a result for as long as its argument lives. */
export const byIdentity = <K extends object, V extends object>(compute: (key: K) => V): ((key: K) => V) => {
  const known = new WeakMap<K, V>()
  return (key) => {
    let value = known.get(key)
    if (value === undefined) {
      value = compute(key)
      known.set(key, value)
    }
    return value
  }
}

const merge = (base: JsonObject, extra: JsonObject): JsonObject => ({
  ...base,
  ...Object.fromEntries(
    Object.entries(extra).map(([key, value]) => [key, isJsonObject(value) ? merge(objectAt(base[key]), value) : value])
  )
})

export const rejected = (reason: RequestRejected["reason"], message: string): Either.Either<never, RequestRejected> =>
  Either.left(new RequestRejected({ reason, message }))

/** A request's body: its small fields, with the user's `providerOptions` over them, then the parts already encoded. */
export const bodyOf = (
  fields: JsonObject,
  encoded: Readonly<Record<string, Pieces | undefined>>,
  options: JsonObject | undefined
): Either.Either<Uint8Array, RequestRejected> => {
  const taken = options && [...Object.keys(encoded), "model", "stream"].find((name) => name in options)
  if (taken) return rejected("invalid", `providerOptions cannot set ${taken}, which comes from the run.`)
  let pieces = [bytes(JSON.stringify(options ? merge(fields, options) : fields).slice(0, -1))]
  for (const [name, value] of Object.entries(encoded)) if (value) pieces = pieces.concat(bytes(`,"${name}":`), value)
  pieces.push(closeObject)
  return Either.right(Buffer.concat(pieces))
}

export const dataUrl = (part: ImagePart | FilePart): string => `data:${part.mediaType};base64,${part.data}`

/** A file that is text goes as text, which every model reads. */
export const textIn = (file: FilePart): string | undefined =>
  /^text\/|^application\/(.+\+)?(json|xml|yaml)\b/i.test(file.mediaType)
    ? `${file.name ?? "Attached file"}:\n${Buffer.from(file.data, "base64").toString()}`
    : undefined

/** A result for a wire that takes only text there: its text, and the images and files that must follow it. */
export const resultIn = (
  content: ReadonlyArray<Content>
): { readonly text: string; readonly media: ReadonlyArray<Content> } => ({
  text:
    content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n\n") || "The result is attached below.",
  media: content.filter((part) => part.type !== "text")
})
