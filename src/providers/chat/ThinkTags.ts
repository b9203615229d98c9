const [open, close] = ["<think>", "</think>"]

/** The length of the longest end of a text that could be the start of the closing tag. */
const partialTag = (text: string): number => {
  const start = text.lastIndexOf("<")
  return start >= 0 && close.startsWith(text.slice(start)) ? text.length - start : 0
}

/** Parts a reply that begins with `<think>…</think>`, as it comes from a server with no parser for reasoning. */
export class ThinkTags {
  private stage: "start" | "thinking" | "after" | "text" = "start"
  /** White space at the start, and what may still turn out to be a tag. */
  private space = ""
  private held = ""

  constructor(
    private readonly say: (text: string) => void,
    private readonly think: (text: string) => void
  ) {}

  /** Whether reasoning was taken off the front, so that a place in the reply is no longer that place in its text. */
  hasParted = false

  feed(piece: string): void {
    if (this.stage === "text") return this.say(piece)
    const text = this.held + piece
    this.held = ""
    if (this.stage === "thinking") {
      const end = text.indexOf(close)
      this.held = end < 0 ? text.slice(text.length - partialTag(text)) : ""
      this.think(text.slice(0, end < 0 ? text.length - this.held.length : end))
      if (end >= 0) this.enter("after", text.slice(end + close.length))
      return
    }
    const rest = text.trimStart()
    if (this.stage === "after") return rest === "" ? undefined : this.enter("text", rest)
    if (rest.startsWith(open)) return this.enter("thinking", rest.slice(open.length))
    if (!open.startsWith(rest)) return this.enter("text", this.space + text)
    this.space += text.slice(0, text.length - rest.length)
    this.held = rest
  }

  /** Gives up what was held back. */
  end(): void {
    if (this.stage === "thinking") this.think(this.held)
    else if (this.stage === "start") this.enter("text", this.space + this.held)
    this.held = ""
  }

  private enter(stage: typeof this.stage, text: string): void {
    this.stage = stage
    this.hasParted ||= stage === "thinking"
    this.feed(text)
  }
}
