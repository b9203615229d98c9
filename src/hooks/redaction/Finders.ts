import * as Effect from "effect/Effect"
import type { InvalidConfig } from "../../domain/Errors.js"
import { invalidSetting, loadPeer } from "../../domain/Settings.js"
import { messageOf } from "../../domain/Text.js"

/** Reports each place in a text that must be hidden. */
export type Finder = (text: string, found: (start: number, end: number, label: string) => void) => void

/** What secretlint's rules use of their host. */
interface LintRule {
  readonly meta: { readonly id: string }
  readonly create: (context: object, options: object) => { readonly file?: (source: object) => unknown }
}

// The first obeys `secretlint-disable` comments in the text itself, and the second reads files from disk.
const unfit = new Set(["filter-comments", "gcp"])

export const secrets: Effect.Effect<ReadonlyArray<Finder>, InvalidConfig> = Effect.map(
  loadPeer(
    "@secretlint/secretlint-rule-preset-recommend@12",
    () => import("@secretlint/secretlint-rule-preset-recommend")
  ),
  (preset) =>
    // The package's own types need secretlint's whole host, of which these rules call only this much.
    (preset.rules as unknown as ReadonlyArray<LintRule>).flatMap((rule): ReadonlyArray<Finder> => {
      const label = rule.meta.id.replace("@secretlint/secretlint-rule-", "")
      const finder: Finder = (content, found) => {
        const report = ({ range: [start, end] }: { readonly range: readonly [number, number] }) => {
          // Some rules report a range that begins at the key's name and has the value's length.
          const rest = /^\S*/.exec(content.slice(end))?.[0] ?? ""
          found(start, label === "aws" ? end + rest.length : end, label)
        }
        rule
          .create({ report, createTranslator: () => () => ({}), sharedOptions: {} }, { enableIDScanRule: true })
          .file?.({ content, ext: "", contentType: "text" })
      }
      return unfit.has(label) ? [] : [finder]
    })
)

const passesLuhn = (text: string): boolean =>
  (text.match(/\d/g) ?? [])
    .toReversed()
    .map((digit, place) => Number(digit) * (place % 2 === 0 ? 1 : 2))
    .reduce((sum, value) => sum + (value > 9 ? value - 9 : value), 0) %
    10 ===
  0

const matching =
  (label: string, pattern: RegExp, holds: (match: string) => boolean = () => true): Finder =>
  (text, found) => {
    for (const { 0: match, index } of text.matchAll(pattern))
      if (holds(match)) found(index, index + match.length, label)
  }

export const personal: ReadonlyArray<Finder> = [
  matching("email", /[\w.%+-]{1,64}@(?:[a-z\d-]{1,63}\.){1,8}[a-z]{2,24}/gi),
  matching("ssn", /\b\d{3}-\d{2}-\d{4}\b/g),
  matching("card", /\b[2-6]\d{3}(?:[ -]?\d{4}){3}\b|\b3\d{3}[ -]?\d{6}[ -]?\d{5}\b/g, passesLuhn)
]

/** A user's pattern, run by RE2, which never backtracks. */
export const custom = ([label, source]: readonly [string, string]): Effect.Effect<Finder, InvalidConfig> =>
  Effect.gen(function* () {
    const field = `redaction.rules.${label}`
    const { RE2JS } = yield* loadPeer("re2js@2", () => import("re2js"))
    const pattern = yield* Effect.try({
      try: () => RE2JS.compile(source),
      catch: (error) => invalidSetting(field, `is not an RE2 pattern: ${messageOf(error)}`)
    })
    if (pattern.matches("")) return yield* invalidSetting(field, "must not match empty text")
    return (text, found) => {
      const matcher = pattern.matcher(text)
      while (matcher.find()) found(matcher.start(), matcher.end(), label)
    }
  })
