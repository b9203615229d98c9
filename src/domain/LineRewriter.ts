import { Buffer } from "node:buffer"

/** Rewrites a stream of bytes a line at a time. A line is given as Latin-1, so bytes that are not ASCII pass as they are. */
export class LineRewriter {
  private held = ""

  /** A line that outgrows `maxLine` is passed on in pieces, for its reader to refuse. */
  constructor(
    private readonly rewrite: (line: string) => string,
    private readonly maxLine: number
  ) {}

  feed(bytes: Uint8Array): Uint8Array {
    const text = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("latin1")
    const cut = Math.max(text.lastIndexOf("\n"), text.lastIndexOf("\r")) + 1
    if (cut === 0) return (this.held += text).length > this.maxLine ? this.end() : Buffer.alloc(0)
    this.held += text.slice(0, cut)
    const lines = this.end()
    this.held = text.slice(cut)
    return lines
  }

  end(): Uint8Array {
    const lines = this.held.split("\n").map(this.rewrite)
    this.held = ""
    return Buffer.from(lines.join("\n"), "latin1")
  }

  /** The same as a web stream. */
  stream(): TransformStream<Uint8Array, Uint8Array> {
    return new TransformStream({
      transform: (chunk, stream) => stream.enqueue(this.feed(chunk)),
      flush: (stream) => stream.enqueue(this.end())
    })
  }
}
