import * as Effect from "effect/Effect"
import { decodeBuffer } from "encoding-sniffer"
import { Parser } from "htmlparser2"
import { isUtf8 } from "node:buffer"
import { setImmediate } from "node:timers/promises"
import type { MIMEType } from "node:util"
import type { ToolFailure } from "../../domain/Errors.js"
import { refuse, unreadable } from "./exchange.js"
import { Markdown } from "./Markdown.js"

/** Each tag costs the parser time in proportion to its depth. */
const maxDepth = 256
const sliceLength = 16_384

/** Converts in slices, so that other fibers run meanwhile and a time limit can stop it. */
const markdownOf = (html: string, url: URL, maxLength: number): Effect.Effect<string> =>
  Effect.gen(function* () {
    const page = new Markdown(url, maxLength)
    // Past the deepest level, every element is closed and a new parser takes the rest, so that no text is lost.
    const parserFrom = (start: number) => {
      const parser: Parser = new Parser({
        onopentag: (name, attributes) => {
          page.open(name, attributes)
          // A new parser would not know that it is inside one of these.
          if (page.depth <= maxDepth + (name === "script" || name === "style" ? 1 : 0)) return
          parser.pause()
          restart = start + parser.endIndex + 1
        },
        ontext: (text) => page.text(text),
        onclosetag: () => page.close()
      })
      return parser
    }
    let restart: number | undefined
    let parser = parserFrom(0)
    for (let at = 0; at < html.length && !page.isFull;) {
      const end = at + sliceLength
      parser.write(html.slice(at, end))
      at = restart ?? end
      if (restart !== undefined) {
        while (page.depth > 0) page.close()
        parser = parserFrom(restart)
        restart = undefined
      }
      yield* Effect.promise(() => setImmediate())
    }
    parser.end()
    return page.finish()
  })

/** A body as text, and as Markdown if it is HTML. Servers label text in many ways, so the bytes decide whether it is. */
export const readable = (
  body: Buffer,
  type: MIMEType | undefined,
  url: URL,
  maxLength: number
): Effect.Effect<string, ToolFailure> =>
  Effect.gen(function* () {
    if (type?.essence === "application/pdf" || body.toString("latin1", 0, 5) === "%PDF-") {
      return yield* (yield* Effect.promise(() => import("./pdf.js"))).pdfText(body, maxLength)
    }
    if (type && !/^text\/|[/+](json|xml|yaml|javascript)$/.test(type.essence) && !isUtf8(body)) {
      return yield* unreadable(type)
    }
    const charset = type?.params.get("charset")
    const text = yield* Effect.try({
      try: () =>
        decodeBuffer(body, {
          ...(charset && { transportLayerEncodingLabel: charset }),
          defaultEncoding: isUtf8(body) ? "utf-8" : "windows-1252"
        }),
      catch: () => refuse("The page is in a character set that cannot be read.")
    })
    if (text.slice(0, 1024).includes("\0")) return yield* refuse("The page is binary, and only text can be read.")
    const isHtml = type ? type.subtype.includes("html") : /^\s*<(!doctype html|html)/i.test(text)
    return isHtml ? yield* markdownOf(text, url, maxLength) : text
  })
