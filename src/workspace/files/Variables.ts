import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { InvalidWorkspace } from "../../domain/Errors.js"
import { isJsonArray, isJsonObject, type Json } from "../../domain/Json.js"
import { type Document, maxProblems, type Path } from "./Jsonc.js"
import { variable } from "./Places.js"

export interface Expansion {
  readonly value: Json
  /** What came from the environment, and so may be a credential. */
  readonly secrets: ReadonlyArray<Redacted.Redacted>
  readonly problems: ReadonlyArray<InvalidWorkspace>
}

// An unclosed `${` matches too. Otherwise many of them would take quadratic time.
const reference = /\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?(?:\}|$)/g

/** What Surefoot and other agents call the workspace's directory. */
const directoryNames = ["SUREFOOT_WORKSPACE", "CLAUDE_PROJECT_DIR", "workspaceFolder"]

/** Fills in `${VAR}` and `${VAR:-default}` in every string of one part of a document. */
export const expand = (document: Document, start: Path, part: Json, directory: string): Effect.Effect<Expansion> =>
  Effect.gen(function* () {
    const values = new Map<string, string | undefined>()
    for (const [, name = ""] of JSON.stringify(part).matchAll(reference)) {
      if (!values.has(name)) values.set(name, directoryNames.includes(name) ? directory : yield* variable(name))
    }
    const problems: Array<InvalidWorkspace> = []
    const fill = (value: Json, path: Path): Json => {
      if (isJsonArray(value)) return value.map((item, index) => fill(item, [...path, index]))
      if (isJsonObject(value)) {
        return Object.fromEntries(Object.entries(value).map(([key, item = null]) => [key, fill(item, [...path, key])]))
      }
      if (typeof value !== "string") return value
      return value.replace(reference, (whole, name: string, fallback: string | undefined) => {
        if (!whole.endsWith("}")) return whole
        const found = values.get(name) ?? fallback
        if (found === undefined && problems.length < maxProblems)
          problems.push(document.problem(path, `the variable ${name} is not set`))
        return found ?? whole
      })
    }
    const secrets = [...values].flatMap(([name, value]) =>
      value === undefined || name === "HOME" || directoryNames.includes(name) ? [] : [Redacted.make(value)]
    )
    return { value: fill(part, start), secrets, problems }
  })
