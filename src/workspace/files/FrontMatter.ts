import * as Effect from "effect/Effect"
import type { InvalidWorkspace } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import { problem, type Source } from "./Source.js"

export interface Document<Key extends string> {
  /** Nothing, when the file has no front matter. */
  readonly fields: { readonly [K in Key]?: string } | undefined
  readonly body: string
}

interface Entry {
  readonly line: number
  value: string
}

const entriesOf = (lines: ReadonlyArray<string>, firstLine: number): ReadonlyMap<string, Entry> => {
  const entries = new Map<string, Entry>()
  let open: Entry | undefined
  for (const [index, text] of lines.entries()) {
    const [, key, value = ""] = /^["']?([\w-]+)["']?[ \t]*:(.*)$/s.exec(text) ?? []
    if (key !== undefined) {
      open = { line: firstLine + index, value }
      entries.set(key.toLowerCase(), open)
    } else if (open !== undefined && !text.startsWith("#")) {
      open.value += `\n${text}`
    }
  }
  return entries
}

/** A value that needs no parser: bare, in quotes with nothing escaped, or one folded paragraph. Most are. */
const evident = (value: string): string | undefined => {
  if (!/^\s*["'|>]/.test(value)) return value.replace(/[ \t]# .*/g, "").replace(/\s+/g, " ")
  const [, double, single, folded] =
    /^ *(?:"([^"\\\n]*)"|'([^'\n]*)'|>-?((?:\n {2}\S.*)+))$/.exec(value.trimEnd()) ?? []
  return double ?? single ?? folded?.replaceAll("\n  ", " ")
}

const viaYaml = ({ kind, file }: Source, key: string, { line, value }: Entry) =>
  Effect.flatMap(
    Effect.promise(() => import("js-yaml")),
    (Yaml) =>
      Effect.try({
        try: (): unknown => Yaml.load(value.replace(/\n(?=\S)/g, "\n "), { schema: Yaml.FAILSAFE_SCHEMA }),
        catch: (cause) => {
          const why = cause instanceof Yaml.YAMLException ? cause.reason : messageOf(cause)
          return problem(kind, file, line, `${key} is not valid YAML: ${why}.`)
        }
      })
  ).pipe(
    Effect.filterOrFail(
      (parsed) => typeof parsed === "string",
      () => problem(kind, file, line, `${key} must be text.`)
    )
  )

/**
 * Splits off YAML front matter and reads the text of some keys. A value without quotes is taken as it stands, since
 * people write `description: Use when: …` and `argument-hint: [file] [line]`, which YAML refuses and other agents accept.
 */
export const parse = <Key extends string>(
  source: Source,
  keys: ReadonlyArray<Key>
): Effect.Effect<Document<Key>, InvalidWorkspace> =>
  Effect.gen(function* () {
    const { kind, file, text } = source
    const opening = /^\s*---[ \t]*\n/.exec(text)?.[0]
    if (opening === undefined) return { fields: undefined, body: text.trim() }
    const firstLine = opening.split("\n").length
    const rest = text.slice(opening.length)
    const closing = /^(---|\.\.\.)[ \t]*$/m.exec(rest)
    if (closing === null) return yield* problem(kind, file, firstLine - 1, "the front matter has no closing --- line.")
    const entries = entriesOf(rest.slice(0, closing.index).split("\n"), firstLine)
    const fields: { [K in Key]?: string } = {}
    for (const key of keys) {
      const entry = entries.get(key)
      if (entry === undefined) continue
      const value = evident(entry.value) ?? (yield* viaYaml(source, key, entry))
      if (value.trim() !== "") fields[key] = value.trim()
    }
    return { fields, body: rest.slice(closing.index + closing[0].length).trim() }
  })
