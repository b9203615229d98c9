import { type Attributes, isHidden, type Reader } from "./Reader.js"

/** The classes of highlighters and editors that show code with no `pre`. */
const containers = {
  table: /(?:^|\s)(?:highlight|highlighttable|hljs-ln|js-file-line-container|code|code-table)(?:\s|$)/,
  div: /(?:^|\s)(?:code|code-?block|cm-content|CodeMirror-code|view-lines|syntaxhighlighter)(?:\s|$)/
}

const gutter = /line-?n(?:o|um)|ln-numbers|blob-num|gutter/i

export const isCodeBlock = (name: string, { class: classes = "", style = "" }: Attributes): boolean =>
  name === "pre" ||
  name === "textarea" ||
  ((name === "table" || name === "div") &&
    (containers[name].test(classes) || /white-space: ?pre\s*(?:;|$)/i.test(style)))

/** Reads code, whose lines may be text, or each an element of its own. */
export class Code implements Reader {
  /** Whether elements make lines in it. */
  hasLines = false
  private readonly pieces: Array<string> = []
  private muted = 0
  /** A line's element has just begun or ended, so a line break in the source is only the page's layout. */
  private atEdge = false

  open(name: string, attributes: Attributes): (() => void) | undefined {
    // A block with such a class may hold the code as well.
    const isGutter = /^(?:td|span|a)$/.test(name) && gutter.test(attributes.class ?? "")
    if (this.muted > 0) return undefined
    if (/^(?:script|style|button|svg)$/.test(name) || isHidden(attributes) || isGutter) {
      this.muted++
      return () => void this.muted--
    }
    if (name === "sup" || name === "sub") this.pieces.push(name === "sup" ? "^" : "_")
    if (name === "br") this.endLine(true)
    if (name === "td") return () => void (this.atEdge = true)
    if (!/^(?:div|p|pre|tr|li)$/.test(name)) return undefined
    this.endLine(false)
    const before = this.pieces.length
    return () => this.endLine(this.pieces.length === before)
  }

  text(text: string): void {
    if (this.muted > 0 || text === "" || (this.atEdge && text.includes("\n") && text.trim() === "")) return
    this.atEdge = false
    this.pieces.push(text)
  }

  finish(): string {
    return this.pieces
      .join("")
      .replaceAll("\u00a0", " ")
      .replace(/^(?:[ \t]*\r?\n)+/, "")
      .trimEnd()
  }

  private endLine(evenIfEmpty: boolean): void {
    if (evenIfEmpty || this.pieces.at(-1)?.endsWith("\n") === false) this.pieces.push("\n")
    this.hasLines = this.atEdge = true
  }
}
