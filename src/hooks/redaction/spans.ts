import { context, type Finder } from "./Finders.js"

/** A stretch of a text that must be hidden. */
export interface Span {
  readonly start: number
  end: number
  readonly label: string
}

/** The longest match that is always found whole. Rules see twice this at a time, which keeps any rule linear. */
export const reach = 4096

/** Sorts spans, and joins those that overlap. */
export const merged = (found: Array<Span>): Array<Span> => {
  const spans: Array<Span> = []
  for (const span of found.sort((a, b) => a.start - b.start)) {
    const last = spans.at(-1)
    if (last !== undefined && span.start < last.end) last.end = Math.max(last.end, span.end)
    else spans.push(span)
  }
  return spans
}

/** A text is read again before each request, and what was hidden in it must stay as it is. */
const isHidden = (text: string, start: number, end: number): boolean => {
  const from = Math.max(0, start - context)
  const near = text.slice(from, start + "[redacted:".length)
  const at = near.lastIndexOf("[redacted:")
  const mark = at < 0 ? undefined : /^\[redacted:[^\]\n]*\]/.exec(text.slice(from + at, start + context))?.[0]
  return mark !== undefined && end <= from + at + mark.length
}

/** What the finders find in a text, less what is allowed. */
export const spansOf = (
  finders: ReadonlyArray<Finder>,
  isAllowed: (match: string) => boolean,
  text: string
): Array<Span> => {
  const found: Array<Span> = []
  for (let from = 0, isLast = false; !isLast; from += reach) {
    const offset = Math.max(0, from - context)
    const window = text.slice(offset, from + 2 * reach)
    isLast = from + 2 * reach >= text.length
    for (const find of finders) {
      find(window, (first, last, label) => {
        const [start, end] = [offset + first, offset + last]
        // A short match at a window's edge may be the piece of something else, and another window sees it whole.
        const isInside = (isLast || start < from + reach) && (start >= from || end > from + context)
        if (isInside && !isHidden(text, start, end) && !isAllowed(text.slice(start, end)))
          found.push({ start, end, label })
      })
    }
  }
  return merged(found)
}

/** A number of JSON text stays a number. */
const markFor = (text: string, { start, end, label }: Span): string =>
  /^\d+$/.test(text.slice(start, end)) &&
  /": ?$/.test(text.slice(Math.max(0, start - 3), start)) &&
  /^\s*[,}]|^\n$/.test(text.slice(end, end + context))
    ? "0"
    : `[redacted:${label}]`

export const hide = (text: string, spans: ReadonlyArray<Span>): string =>
  spans.map((span, index) => text.slice(spans[index - 1]?.end ?? 0, span.start) + markFor(text, span)).join("") +
  text.slice(spans.at(-1)?.end ?? 0)

/** How much of a stream no later text can make part of a match: whole lines, short of an open PEM block. */
export const settled = (text: string): number => {
  const lines = text.slice(0, text.lastIndexOf("\n") + 1)
  const begin = lines.lastIndexOf("-----BEGIN")
  const cut = begin > lines.lastIndexOf("-----END") ? begin : lines.length
  if (text.length - cut <= 2 * reach) return cut
  // A long line is cut between words, or the end of a fraction could pass for a number of its own.
  const latest = text.length - reach
  return latest - (/[\w.]*$/.exec(text.slice(latest - context, latest))?.[0].length ?? 0)
}
