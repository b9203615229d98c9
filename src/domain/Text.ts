import * as ParseResult from "effect/ParseResult"

/** The start of a text, for quoting in a message. */
export const excerpt = (text: string, length = 500): string =>
  (text.length <= length ? text : `${text.slice(0, length)}…`).toWellFormed()

/** Keeps the head and the tail of a long text, and says how much lay between them. */
export const headAndTail = (text: string, length: number): string => {
  if (text.length <= length) return text
  const half = Math.floor(length / 2)
  const gap = `\n[… ${text.length - 2 * half} characters left out …]\n`
  return (text.slice(0, half) + gap + text.slice(text.length - half)).toWellFormed()
}

/** What a failure of any shape says about itself. */
export const messageOf = (failure: unknown): string => {
  if (typeof failure !== "object" || failure === null) return String(failure)
  if ("message" in failure && typeof failure.message === "string" && failure.message !== "") return failure.message
  if ("_tag" in failure && typeof failure._tag === "string") return failure._tag
  return failure instanceof Error ? failure.name : "an unknown failure"
}

/** One line for a problem in a value, led by the path to it. */
export const issueLine = (path: ReadonlyArray<PropertyKey>, message: string): string =>
  excerpt(path.length === 0 ? message : `${path.map(String).join(".")}: ${message}`, 300)

/** One line for each of the first problems that a schema found. */
export const issuesOf = (error: ParseResult.ParseError): ReadonlyArray<string> =>
  ParseResult.ArrayFormatter.formatErrorSync(error)
    .slice(0, 20)
    .map(({ path, message }) => issueLine(path, message))
