import * as Effect from "effect/Effect"
import { createRequire } from "node:module"
import type * as Unpdf from "unpdf"
import type { ToolFailure } from "../../domain/Errors.js"
import { excerpt } from "../../domain/Text.js"
import * as Guest from "../wasm/Guest.js"
import { refuse } from "./exchange.js"

interface Data {
  readonly library: string
  readonly bytes: Uint8Array
  readonly maxLength: number
}

/** Runs in a thread of its own, which a time limit can end at any point. */
const extract: Guest.Program<Data> = (port, { library, bytes, maxLength }) => {
  port.listen(() => {
    void port
      .load<typeof Unpdf>(library)
      .getDocumentProxy(new Uint8Array(bytes), { verbosity: 0 })
      .then(async (pdf) => {
        let text = ""
        for (let number = 1; number <= pdf.numPages; number++) {
          if (text.length > maxLength) return `${text}[The pages from ${number} on are too long to convert.]`
          let page = ""
          let line = { y: 0, height: 0 }
          let shift = ""
          let space = ""
          let right = 0
          for (const item of (await (await pdf.getPage(number)).getTextContent()).items) {
            if (!("str" in item)) continue
            if (item.str.trim() !== "") {
              // Small type off the line is an exponent or an index, and must not run into the number before it.
              const rise = Number(item.transform[5]) - line.y
              const isOff =
                item.height < 0.9 * line.height &&
                Math.abs(rise) > 0.1 * line.height &&
                Math.abs(rise) < 0.7 * line.height
              // After a wide gap, text is put in its column, so that an empty cell of a table shifts no other.
              const left = Number(item.transform[4])
              if (Math.abs(rise) < item.height && left - right > 1.5 * item.height && !space.includes("\n")) {
                const column = Math.min(Math.round(left / 5), 200) - (page.length - page.lastIndexOf("\n") - 1)
                space = " ".repeat(Math.max(2, column))
              }
              right = left + item.width
              const next = isOff ? (rise > 0 ? "sup" : "sub") : ""
              if (next !== shift) page += shift ? `</${shift}>${space}${next && `<${next}>`}` : `${space}<${next}>`
              else page += space
              space = ""
              if ((shift = next) === "") line = { y: Number(item.transform[5]), height: item.height }
            }
            const words = item.str.trimEnd()
            page += words
            space += item.str.slice(words.length) + (item.hasEOL ? "\n" : "")
          }
          page += shift && `</${shift}>`
          text += `[Page ${number} of ${pdf.numPages}]\n${page.trim() || "[It has no text. It may be a scan.]"}\n\n`
        }
        return text.trimEnd()
      })
      .then(
        (text) => port.say({ _tag: "Done", text }),
        (error: unknown) => port.say({ _tag: "Failed", text: String(error) })
      )
  })
  port.say({ _tag: "Ready" })
}

const maxGrowth = 2 ** 30

/** A small file can unpack to gigabytes, in buffers that no limit on a thread's heap counts. */
const outgrown: Effect.Effect<Guest.Stop> = Effect.gen(function* () {
  const before = process.memoryUsage.rss()
  while (process.memoryUsage.rss() - before < maxGrowth) yield* Effect.sleep(50)
  return { _tag: "Failed", text: "It needs more than 1 GiB of memory." }
})

/** The text of a PDF, page by page. The caller limits the time. */
export const pdfText = (bytes: Uint8Array, maxLength: number): Effect.Effect<string, ToolFailure> =>
  Effect.gen(function* () {
    const library = yield* Effect.try({
      try: () => createRequire(import.meta.url).resolve("unpdf"),
      catch: () => refuse("The page is a PDF, and the package unpdf, which reads those, is missing.")
    })
    const guest = yield* Guest.start(extract, { library, bytes, maxLength }, Infinity)
    const stop = yield* Effect.raceFirst(guest.resume([]), outgrown)
    if (stop._tag === "Done") return stop.text.replaceAll("\0", "").toWellFormed()
    return yield* refuse(
      `The page is application/pdf, and could not be read. ${"text" in stop ? excerpt(stop.text) : ""}`
    )
  }).pipe(Effect.scoped)
