import * as Effect from "effect/Effect"
import type { InvalidConfig } from "../domain/Errors.js"
import { isJsonArray, isJsonObject, type Json } from "../domain/Json.js"
import type { Content } from "../domain/Message.js"
import { countSetting } from "../domain/Settings.js"
import type { Hook } from "../services/Hooks.js"
import * as Finders from "./redaction/Finders.js"

/** What to hide. */
export interface Options {
  /** secretlint's recommended rules. Default true. */
  readonly secrets?: boolean | undefined
  /** Email addresses, card numbers and US social security numbers. Default true. */
  readonly personal?: boolean | undefined
  /** RE2 patterns, by the label that replaces their matches. */
  readonly rules?: Readonly<Record<string, string>> | undefined
  /** Past this many matches in one text the hook fails, and nothing is sent. Default 10,000. */
  readonly maxMatches?: number | undefined
}

interface Span {
  readonly start: number
  end: number
  readonly label: string
}

/** The longest match that is always found whole. Rules see twice this at a time, which keeps any rule linear. */
const reach = 4096

/** A name is read again for each item of its list, so a long one is cut to its end. */
const maxName = 128

/** Adds spans to a sorted list, and joins those that overlap. */
const merge = (spans: Array<Span>, found: Array<Span>): Array<Span> => {
  for (const span of found.sort((a, b) => a.start - b.start)) {
    const last = spans.at(-1)
    if (last !== undefined && span.start < last.end) last.end = Math.max(last.end, span.end)
    else spans.push(span)
  }
  return spans
}

const spansOf = (finders: ReadonlyArray<Finders.Finder>, maxMatches: number, text: string) =>
  Effect.gen(function* () {
    const spans: Array<Span> = []
    for (let from = 0; from === 0 || from + reach < text.length; from += reach) {
      const window = text.slice(from, from + 2 * reach)
      const found: Array<Span> = []
      for (const find of finders) {
        find(window, (start, end, label) => found.push({ start: from + start, end: from + end, label }))
      }
      // Windows overlap, so the last spans may be found again.
      while ((spans.at(-1)?.end ?? -1) > from) found.push(...spans.splice(-1))
      merge(spans, found)
      if (spans.length > maxMatches) return yield* Effect.fail(`a text has more than ${maxMatches} matches`)
    }
    return spans
  })

const hide = (text: string, spans: ReadonlyArray<Span>): string =>
  spans
    .map(({ start, label }, index) => `${text.slice(spans[index - 1]?.end ?? 0, start)}[redacted:${label}]`)
    .join("") + text.slice(spans.at(-1)?.end ?? 0)

/** How much of a stream no later text can make part of a match: whole lines, short of an open PEM block. */
const settled = (text: string): number => {
  const lines = text.slice(0, text.lastIndexOf("\n") + 1)
  const begin = lines.lastIndexOf("-----BEGIN")
  const cut = begin > lines.lastIndexOf("-----END") ? begin : lines.length
  return text.length - cut > 2 * reach ? text.length - reach : cut
}

const textual = /^text\/|[/+](?:json|xml|yaml|toml)\b/i

/** A hook that replaces secrets and personal data in prompts, tool results and streamed text with `[redacted:label]`. */
export const make = (options: Options = {}): Effect.Effect<Hook, InvalidConfig> =>
  Effect.gen(function* () {
    const maxMatches = yield* countSetting("redaction.maxMatches", options.maxMatches ?? 10_000)
    const finders = [
      ...(options.secrets === false ? [] : yield* Finders.secrets),
      ...(options.personal === false ? [] : Finders.personal),
      ...(yield* Effect.forEach(Object.entries(options.rules ?? {}), Finders.custom))
    ]
    const inText = (text: string) => Effect.map(spansOf(finders, maxMatches, text), (spans) => hide(text, spans))

    /** Many rules know a secret only by its name, so a value is read both alone and as `"name":"value"`. */
    const inField = (name: string, value: string | number) =>
      Effect.gen(function* () {
        const [text, quote] = [String(value), typeof value === "string" ? '"' : ""]
        const lead = `"${name.slice(-maxName)}":${quote}`
        const named = yield* spansOf(finders, maxMatches, lead + `${text}${quote}`.slice(0, 2 * reach - lead.length))
        const inside = named.flatMap(({ start, end, label }) => {
          const span = { start: Math.max(0, start - lead.length), end: Math.min(text.length, end - lead.length), label }
          return span.start < span.end ? [span] : []
        })
        const spans = merge([], [...(yield* spansOf(finders, maxMatches, text)), ...inside])
        return spans.length === 0 ? value : hide(text, spans)
      })

    const inJson = (json: Json | undefined, name?: string): Effect.Effect<Json, string> => {
      if (name !== undefined && (typeof json === "string" || typeof json === "number")) return inField(name, json)
      if (typeof json === "string") return inText(json)
      if (isJsonArray(json)) return Effect.forEach(json, (item) => inJson(item, name))
      if (!isJsonObject(json)) return Effect.succeed(json ?? null)
      const fields = Effect.forEach(Object.entries(json), ([key, value], index) =>
        // Two hidden keys must stay two keys.
        Effect.zipWith(inText(key), inJson(value, key), (name, kept): [string, Json] => [
          name === key ? key : `${name}#${index}`,
          kept
        ])
      )
      return Effect.map(fields, (entries) => Object.fromEntries(entries))
    }

    const inPart = (part: Content): Effect.Effect<Content, string> => {
      if (part.type === "text") return Effect.map(inText(part.text), (text) => ({ ...part, text }))
      if (part.type === "image" || !textual.test(part.mediaType)) return Effect.succeed(part)
      const before = Buffer.from(part.data, "base64").toString()
      return Effect.map(inText(before), (text) =>
        text === before ? part : { ...part, data: Buffer.from(text).toString("base64") }
      )
    }

    return {
      name: "surefoot/redaction",
      beforeTurn: (event) => Effect.map(Effect.forEach(event.input, inPart), (input) => ({ input })),
      afterTool: (event) => Effect.map(inJson(event.output), (output) => ({ output })),
      onDeltas: ({ text, final }) =>
        Effect.gen(function* () {
          if (final) return { text: yield* inText(text) }
          const limit = settled(text)
          const spans = limit === 0 ? [] : yield* spansOf(finders, maxMatches, text)
          const cut = spans.find(({ start, end }) => start < limit && end > limit)?.start ?? limit
          if (text.length - cut > 3 * reach) return yield* Effect.fail("a match in the stream is too long to hold")
          const done = spans.filter(({ end }) => end <= cut)
          return { text: hide(text.slice(0, cut), done), hold: text.slice(cut) }
        })
    }
  })
