type Attributes = Readonly<Record<string, string | undefined>>

const names = (list: string) => new Set(list.split(" "))

const unread = names("script style noscript template svg canvas iframe nav footer dialog button select textarea")
const unreadRoles = names("navigation banner contentinfo search dialog")
const blocks = names("p div section article main header aside figure figcaption details summary dl dt dd address form")
const emphasis = new Map(Object.entries({ b: "**", strong: "**", i: "*", em: "*", del: "~~", s: "~~", code: "`" }))

/** Deeper lists and quotes are not indented further. */
const maxIndent = 40

/** Parsing a host that is not ASCII takes time in the square of its length. */
const maxLinkLength = 2048

const isUnread = (name: string, { hidden, role = "", style = "", "aria-hidden": aria }: Attributes): boolean =>
  unread.has(name) || unreadRoles.has(role) || hidden !== undefined || aria === "true" || /display: ?none/i.test(style)

/** Writes a page's elements as Markdown as they go by. It builds no tree, so each costs a bounded amount. */
export class Markdown {
  /** For each open element, what its end does. */
  private readonly ends: Array<(() => void) | undefined> = []
  private readonly all: Array<string> = []
  private readonly main: Array<string> = []
  private length = 0
  private title = ""
  private inMain = false
  private baseIsSet = false
  /** Takes the text, while it is not prose. */
  private sink: ((text: string) => void) | undefined
  private indent = ""
  // These four wait for the next word, so that an element with no text leaves no mark.
  private breaks = 0
  private space = false
  private bullet = ""
  private marks = ""
  private list = { next: NaN, depth: 0 }
  private table = { rows: 0, cells: 0 }
  private inCell = false
  private innerTables = 0

  constructor(
    private base: URL,
    private readonly maxLength: number
  ) {}

  get depth(): number {
    return this.ends.length
  }

  get isFull(): boolean {
    return this.length > this.maxLength
  }

  open(name: string, attributes: Attributes): void {
    if (this.sink && name === "br") this.sink("\n")
    this.ends.push(this.sink || this.isFull ? this.mute(name) : this.begin(name, attributes))
  }

  close(): void {
    this.ends.pop()?.()
  }

  text(text: string): void {
    if (this.sink) return this.sink(text)
    const spaced = text.replace(/\s+/g, " ")
    this.space ||= spaced.startsWith(" ")
    if (spaced.trim() === "") return
    this.word(spaced.trim())
    this.space = spaced.endsWith(" ")
  }

  /** The page's `main` element if that has text, and otherwise all of it. */
  finish(): string {
    const body = (this.main.length > 0 ? this.main : this.all).join("").trim()
    const title = this.title.replace(/\s+/g, " ").trim()
    const cut = this.isFull ? "[The rest of the page is too long to convert.]" : ""
    return [title && !body.startsWith("# ") ? `# ${title}` : "", body, cut].filter(Boolean).join("\n\n")
  }

  private mute(name: string): (() => void) | undefined {
    return unread.has(name) ? this.divert(() => {}) : undefined
  }

  private divert(sink: (text: string) => void, then?: () => void): () => void {
    const before = this.sink
    this.sink = sink
    return () => {
      this.sink = before
      then?.()
    }
  }

  private put(text: string): void {
    if (this.isFull) return
    this.length += text.length
    this.all.push(text)
    if (this.inMain) this.main.push(text)
  }

  private word(text: string): void {
    const gap = this.breaks > 1 ? "\n\n" : "\n"
    const lead = this.breaks > 0 ? gap + (this.bullet || this.indent) : this.space ? " " : ""
    this.put(lead + this.marks + (this.inCell ? text.replaceAll("|", "\\|") : text))
    this.breaks = 0
    this.space = false
    this.bullet = this.marks = ""
  }

  private gap(lines: number): void {
    if (this.inCell) this.space = true
    else if (this.bullet === "") this.breaks = Math.max(this.breaks, lines)
  }

  private wrap(before: string, after: string): () => void {
    const waiting = this.marks
    this.marks += before
    return () => {
      if (this.marks === "") this.put(after)
      else this.marks = waiting
    }
  }

  private block(lines: number, indent = "", then?: () => void): () => void {
    const before = this.indent
    this.gap(lines)
    if (before.length < maxIndent) this.indent += indent
    return () => {
      then?.()
      this.indent = before
      this.gap(lines)
    }
  }

  private link(href: string | undefined): string | undefined {
    const url =
      href === undefined || href.startsWith("#") || href.length > maxLinkLength ? null : URL.parse(href, this.base.href)
    return url && /^(https?|mailto):$/.test(url.protocol)
      ? url.href.replaceAll("(", "%28").replaceAll(")", "%29")
      : undefined
  }

  private begin(name: string, attributes: Attributes): (() => void) | undefined {
    if (isUnread(name, attributes)) return this.divert(() => {})
    if ((name === "main" || attributes.role === "main") && !this.inMain) {
      this.inMain = true
      return this.block(2, "", () => (this.inMain = false))
    }
    if (blocks.has(name)) return this.block(2)
    if (/^h[1-6]$/.test(name)) return this.block(2, "", this.wrap(`${"#".repeat(Number(name[1]))} `, ""))
    const mark = emphasis.get(name)
    if (mark) return this.wrap(mark, mark)
    switch (name) {
      case "title":
        return this.divert((text) => (this.title += text))
      case "base":
        if (!this.baseIsSet)
          this.base = URL.parse(attributes.href?.slice(0, maxLinkLength) ?? "", this.base.href) ?? this.base
        this.baseIsSet = true
        return undefined
      case "br":
        this.gap(1)
        return undefined
      case "hr":
        this.gap(2)
        return undefined
      case "blockquote":
        return this.block(2, "> ")
      case "a": {
        const href = this.link(attributes.href)
        return href === undefined ? undefined : this.wrap("[", `](${href})`)
      }
      case "img": {
        const alt = attributes.alt?.replace(/\s+/g, " ").trim()
        if (alt) this.word(`![${alt}](${this.link(attributes.src) ?? ""})`)
        return undefined
      }
      case "pre":
        return this.code()
      case "ul":
      case "ol": {
        const outer = this.list
        this.list = { next: name === "ol" ? parseInt(attributes.start ?? "1") : NaN, depth: outer.depth + 1 }
        return this.block(outer.depth > 0 ? 1 : 2, "", () => (this.list = outer))
      }
      case "li": {
        const bullet = Number.isSafeInteger(this.list.next) ? `${this.list.next++}. ` : "- "
        const { indent } = this
        const end = this.block(1, " ".repeat(bullet.length), () => (this.bullet = ""))
        if (!this.inCell) this.bullet = indent + bullet
        return end
      }
      default:
        return this.tabular(name)
    }
  }

  private code(): () => void {
    let code = ""
    const write = () => {
      if (code.trim() === "") return
      // The fence is longer than any run of backticks inside.
      const fence = "`".repeat((code.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), 3))
      const lines = `${fence}\n${code.replace(/^\r?\n/, "").trimEnd()}\n${fence}`.split(/\r?\n/)
      for (const [index, line] of lines.entries()) {
        this.gap(index === 0 ? 2 : 1)
        this.word(line)
      }
      this.gap(2)
    }
    return this.divert((text) => (code += text), write)
  }

  private endCell(): void {
    if (this.inCell) this.put(" |")
    this.inCell = false
  }

  private endRow(): void {
    this.endCell()
    this.gap(1)
    if (this.table.cells > 0 && this.table.rows++ === 0) this.word(`|${" --- |".repeat(this.table.cells)}`)
    this.gap(1)
    this.table.cells = 0
  }

  // A row or a cell also ends where the next begins, since their end tags are optional.
  private tabular(name: string): (() => void) | undefined {
    const isCell = name === "td" || name === "th"
    if (name === "table" && this.inCell) {
      // Markdown has no table inside a table.
      this.innerTables++
      return () => {
        this.innerTables--
      }
    }
    if (this.innerTables > 0) {
      this.space ||= isCell
      return undefined
    }
    if (name === "table") {
      this.table = { rows: 0, cells: 0 }
      return this.block(2)
    }
    if (name === "tr") {
      this.endRow()
      return () => this.endRow()
    }
    if (!isCell) return undefined
    this.endCell()
    if (this.table.cells++ === 0) this.word("|")
    this.inCell = this.space = true
    return () => this.endCell()
  }
}
