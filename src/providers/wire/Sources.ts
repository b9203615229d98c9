import type { Citation } from "../../domain/Citation.js"
import type { Json, JsonObject } from "../../domain/Json.js"
import { countAt, objectAt, stringAt } from "./Fields.js"
import type { OpenPart } from "./ReplyBuilder.js"

/** A source as a vendor names it, and where in the reply it counts: by its place in a part, or by the words there. */
export interface Source {
  readonly url?: Json | undefined
  readonly title?: Json | undefined
  readonly quote?: Json | undefined
  readonly part?: OpenPart | undefined
  /** It is read once the reply is whole. */
  readonly span?: { readonly start: number; readonly end?: number; readonly inCodePoints?: boolean } | undefined
  readonly words?: string | undefined
}

/** One of OpenAI's annotations, on either of its wires. `offset` is where its text begins in the part. */
export const annotated = (annotation: JsonObject, part?: OpenPart, offset = 0): Source => {
  const { url, title, filename, file_id, content, start_index, end_index } = objectAt(
    annotation.url_citation ?? annotation
  )
  const span = { start: offset + countAt(start_index), end: offset + countAt(end_index), inCodePoints: true }
  return { url, title: title ?? filename ?? file_id, quote: content, part, span }
}

/** A front end makes a link of a `url`, so an address of any other kind is only a title. */
export const citationOf = (source: Source): Citation | undefined => {
  const [address, title, quote] = [source.url, source.title, source.quote].map((one) => stringAt(one).toWellFormed())
  const url = /^https?:\/\/./i.test(address ?? "") ? address?.replace(/[\s\p{Cc}]/gu, encodeURIComponent) : ""
  const name = title || (url ? "" : address)
  return url || name || quote
    ? { ...(url && { url }), ...(name && { title: name }), ...(quote && { quote }) }
    : undefined
}

const offsetsOf = (text: string): ReadonlyArray<number> => {
  const offsets = [0]
  for (const character of text) offsets.push((offsets.at(-1) ?? 0) + character.length)
  return offsets
}

/** The citations of each part of text. One with no place goes to the last. */
export const placed = (
  sources: Iterable<readonly [Source, Citation]>,
  texts: ReadonlyArray<OpenPart>
): ReadonlyMap<OpenPart, ReadonlyArray<Citation>> => {
  const byPart = new Map<OpenPart, Array<Citation>>()
  const offsets = new Map<OpenPart, ReadonlyArray<number>>()
  const rangeIn = (part: OpenPart, { span, words }: Source): readonly [number | undefined, number | undefined] => {
    if (words) return [part.text.indexOf(words), part.text.indexOf(words) + words.length]
    const { start = -1, end = part.text.length, inCodePoints } = span ?? {}
    if (!inCodePoints || !/[\ud800-\udbff]/.test(part.text)) return [start, end]
    if (!offsets.has(part)) offsets.set(part, offsetsOf(part.text))
    return [offsets.get(part)?.[start], offsets.get(part)?.[end]]
  }
  for (const [source, citation] of sources) {
    const { words } = source
    const own = texts.find((part) => (words ? part.text.includes(words) : part === source.part))
    const part = own ?? texts.at(-1)
    if (part === undefined) continue
    const [start = -1, end = -1] = own ? rangeIn(own, source) : []
    const isPlaced = start >= 0 && start < end && end <= part.text.length
    if (!byPart.has(part)) byPart.set(part, [])
    byPart.get(part)?.push(isPlaced ? { ...citation, start, end } : citation)
  }
  return byPart
}
