import type { Attributes, Reader } from "./Reader.js"

const group = (part = ""): string => (part.length === 1 ? part : `{${part}}`)

const scripts = ([base = "", below, above]: ReadonlyArray<string>) => `${base}_${group(below)}^${group(above)}`
const lowered = ([base = "", below]: ReadonlyArray<string>) => `${base}_${group(below)}`
const raised = ([base = "", above]: ReadonlyArray<string>) => `${base}^${group(above)}`

/** How each MathML element joins its children in TeX. Any other puts them side by side. */
const layouts = new Map<string, (parts: ReadonlyArray<string>) => string>(
  Object.entries({
    mfrac: ([above, below]) => `\\frac{${above}}{${below}}`,
    msqrt: (parts) => `\\sqrt{${parts.join(" ")}}`,
    mroot: ([base, index]) => `\\sqrt[${index}]{${base}}`,
    msup: raised,
    mover: raised,
    msub: lowered,
    munder: lowered,
    msubsup: scripts,
    munderover: scripts,
    mfenced: (parts) => `(${parts.join(", ")})`,
    mtr: (parts) => parts.join(" & "),
    mtable: (parts) => `\\begin{matrix}${parts.join(" \\\\ ")}\\end{matrix}`,
    mphantom: () => "",
    "annotation-xml": () => ""
  } satisfies Record<string, (parts: ReadonlyArray<string>) => string>)
)

/** Reads MathML as TeX: the author's own where the page has it. */
export class Formula implements Reader {
  private parts: Array<string> = []

  constructor(private source: string | undefined) {}

  open(name: string, { encoding = "" }: Attributes): () => void {
    const outer = this.parts
    this.parts = []
    return () => {
      const text =
        layouts.get(name)?.(this.parts) ??
        this.parts.filter(Boolean).join(/^m[ino]$|^annotation$/.test(name) ? "" : " ")
      if (name !== "annotation") outer.push(text)
      else if (/tex/i.test(encoding)) this.source ??= text
      this.parts = outer
    }
  }

  text(text: string): void {
    if (text.trim() !== "") this.parts.push(text)
  }

  finish(): string {
    return (this.source ?? this.parts.join(" ")).replace(/\s+/g, " ").trim()
  }
}
