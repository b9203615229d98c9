import * as Schema from "effect/Schema"

/** A source that a reply names. It has a `url`, a `title` or a `quote`. */
export const Citation = Schema.Struct({
  /** From Surefoot's own providers it is always `http` or `https`. */
  url: Schema.optional(Schema.String),
  title: Schema.optional(Schema.String),
  /** The source's own words. */
  quote: Schema.optional(Schema.String),
  /** `text.slice(start, end)` is what the source supports, where the vendor says so. */
  start: Schema.optional(Schema.Number),
  end: Schema.optional(Schema.Number)
})
export type Citation = typeof Citation.Type

export const Citations = Schema.optional(Schema.Array(Citation))

interface Part {
  readonly type: string
  readonly text?: string
  readonly citations?: ReadonlyArray<Citation> | undefined
}

/** The citations of a reply, with their places in its joined text, as a field to spread. */
export const citationsOf = (
  parts: ReadonlyArray<Part>
): { readonly citations: ReadonlyArray<Citation> } | undefined => {
  let citations: Array<Citation> | undefined
  let offset = 0
  for (const part of parts) {
    if (part.type !== "text") continue
    for (const citation of part.citations ?? []) {
      const { start, end } = citation
      citations ??= []
      citations.push(
        start === undefined || end === undefined ? citation : { ...citation, start: start + offset, end: end + offset }
      )
    }
    offset += part.text?.length ?? 0
  }
  return citations && { citations }
}

/** The same for a text that takes the reply's place: each source once, with no place. */
export const sourcesOf = (parts: ReadonlyArray<Part>): { readonly citations: ReadonlyArray<Citation> } | undefined => {
  const cited = citationsOf(parts)
  return cited && { citations: distinctSources(cited.citations) }
}

/** Each source once, for a list under the reply. */
export const distinctSources = (citations: ReadonlyArray<Citation>): ReadonlyArray<Citation> => {
  const sources = new Map<string, Citation>()
  for (const { url, title, quote } of citations) {
    const key = url ?? title ?? quote ?? ""
    const source = url || title ? { ...(url && { url }), ...(title && { title }) } : { quote }
    if (!sources.has(key)) sources.set(key, source)
  }
  return [...sources.values()]
}
