import * as Either from "effect/Either"
import type { InvalidWorkspace } from "../../domain/Errors.js"
import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { valueAt } from "../../domain/JsonPointer.js"
import { type Document, maxProblems, type Path } from "./Jsonc.js"

// The validator takes any schema. With one of these mistakes, no value fits, or one fits that should not.

const types: ReadonlyArray<Json> = ["object", "array", "string", "number", "integer", "boolean", "null"]

const isList = (value: Json): value is ReadonlyArray<Json> => Array.isArray(value)
const isText = (value: Json): boolean => typeof value === "string"
const isPattern = (value: Json): boolean =>
  typeof value === "string" && Either.isRight(Either.try(() => new RegExp(value, "u")))

/** The validator finds nothing by a `%` that escapes nothing, or by an escaped slash. */
const badEscape = /%(?![\da-f]{2})|%2f/i

const leadsSomewhere = (ref: Json, root: JsonObject): boolean =>
  typeof ref === "string" && /^#(\/|$)/.test(ref) && !badEscape.test(ref) && valueAt(root, ref) !== undefined

const rules: ReadonlyArray<readonly [keywords: RegExp, holds: (value: Json, root: JsonObject) => boolean, string]> = [
  [/^type$/, (value) => [value].flat().every((type) => types.includes(type)), `must be one of ${types.join(", ")}`],
  [/^required$/, (value) => isList(value) && value.every(isText), "must be a list of the object's property names"],
  [/^(enum|allOf|anyOf|oneOf|prefixItems)$/, isList, "must be a list"],
  [/^(properties|patternProperties)$/, isJsonObject, "must be an object with a schema for each name"],
  [/^((min|max)(imum|Length|Items|Properties)|multipleOf)$/, Number.isFinite, "must be a number"],
  [/^pattern$/, isPattern, "must be a regular expression"],
  [/^\$ref$/, leadsSomewhere, 'must lead to a part of this schema, as "#/$defs/name" does']
]

const holdsOne = /^(items|additionalItems|additionalProperties|propertyNames|contains|not|if|then|else)$/
const holdsSeveral = /^(properties|patternProperties|\$defs|definitions|allOf|anyOf|oneOf|prefixItems)$/

/** What is wrong with a JSON Schema that stands at `path` in a document. Keywords that it does not know may hold anything. */
export const problemsOf = (document: Document, path: Path, root: JsonObject): ReadonlyArray<InvalidWorkspace> => {
  const problems: Array<InvalidWorkspace> = []
  // A reference may then be to a name of the schema's own making, which is left to the validator.
  const hasNames = /"(\$?id|\$anchor)":"/.test(JSON.stringify(root))
  const report = (at: Path, what: string) => {
    if (problems.length < maxProblems) problems.push(document.problem(at, what))
  }
  const visit = (schema: Json, at: Path): void => {
    if (typeof schema === "boolean") return
    if (!isJsonObject(schema)) return report(at, 'must be a schema, such as { "type": "string" }')
    for (const [keyword, value = null] of Object.entries(schema)) {
      if (keyword === "$ref" && hasNames) continue
      const broken = rules.find(([keywords, holds]) => keywords.test(keyword) && !holds(value, root))
      if (broken) report([...at, keyword], broken[2])
      else if (isList(value) && (keyword === "items" || holdsSeveral.test(keyword))) {
        value.forEach((part, index) => visit(part, [...at, keyword, index]))
      } else if (isJsonObject(value) && holdsSeveral.test(keyword)) {
        for (const [name, part = null] of Object.entries(value)) visit(part, [...at, keyword, name])
      } else if (holdsOne.test(keyword)) visit(value, [...at, keyword])
    }
  }
  visit(root, path)
  return problems
}
