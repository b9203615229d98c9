import * as Either from "effect/Either"
import { isJsonArray, isJsonObject, type Json, type JsonObject, parseJson, toJson } from "../../domain/Json.js"
import { branches } from "../../schema/branches.js"
import { byIdentity } from "./Body.js"
import { arrayAt, objectAt, stringAt } from "./Fields.js"
import { fitted, fittedClosed, isCommonFormat, isPlainPattern, rooted, type Subset } from "./SchemaFit.js"

const strict: Subset = {
  allRequired: true,
  takes: (keyword, value) =>
    /^(enum|minimum|maximum|exclusiveMinimum|exclusiveMaximum|multipleOf|minItems|maxItems)$/.test(keyword) ||
    (keyword === "format" && isCommonFormat(value)) ||
    (keyword === "pattern" && isPlainPattern(stringAt(value)))
}

/** Whether a fitted schema is within the sizes that OpenAI states for a strict one. */
const isSmallEnough = (root: JsonObject): boolean => {
  const total = { properties: 0, literals: 0, characters: 0 }
  const lengthOf = (names: ReadonlyArray<Json>) => names.map(stringAt).join("").length
  const fits = (schema: Json | undefined, depth: number): boolean => {
    const { properties, items, anyOf, enum: given, $defs } = objectAt(schema)
    const [fields, definitions, literals] = [objectAt(properties), objectAt($defs), arrayAt(given)]
    total.properties += Object.keys(fields).length
    total.literals += literals.length
    total.characters += lengthOf([...Object.keys(fields), ...Object.keys(definitions), ...literals])
    if ((properties && depth > 10) || (literals.length > 250 && lengthOf(literals) > 15_000)) return false
    return (
      Object.values(fields).every((field) => fits(field, depth + 1)) &&
      [...arrayAt(anyOf), ...Object.values(definitions), ...(items ? [items] : [])].every((one) => fits(one, depth))
    )
  }
  return fits(root, 1) && total.properties <= 5000 && total.literals <= 1000 && total.characters <= 120_000
}

/** Drops each null that stands for an optional field left out. A null that the original schema allows stays. */
const withoutNulls = (root: JsonObject, schemas: ReadonlyArray<Json | undefined>, value: Json): Json => {
  const options = (schema: Json | undefined) => branches(root, objectAt(schema))
  const allows = (schema: Json | undefined, given: Json | undefined) =>
    options(schema).some((one) => {
      const literals = one.const === undefined ? one.enum : [one.const]
      return isJsonArray(literals)
        ? literals.includes(given ?? null)
        : given !== null || [one.type].flat().includes("null")
    })
  const candidates = [...new Set(schemas)].flatMap(options)
  if (isJsonArray(value)) {
    const inner = candidates.flatMap((one) => [one.items, one.prefixItems, one.additionalItems].flat()).filter(Boolean)
    return value.map((item) => (typeof item === "object" ? withoutNulls(root, inner, item) : item))
  }
  if (!isJsonObject(value)) return value
  const fields = Object.entries(value)
  // A strict answer has every key of the member that it chose.
  const member = candidates.find(({ properties, required }) => {
    const listed = objectAt(properties)
    const fits = ([key, field]: (typeof fields)[number]) =>
      Object.hasOwn(listed, key) && ((field === null && !arrayAt(required).includes(key)) || allows(listed[key], field))
    return properties && Object.keys(listed).length === fields.length && fields.every(fits)
  })
  const listed = objectAt((member ?? candidates.find((one) => one.properties))?.properties)
  return Object.fromEntries(
    fields.flatMap(([key, field = null]) =>
      field === null && !allows(listed[key], null) ? [] : [[key, withoutNulls(root, [listed[key]], field)]]
    )
  )
}

/** An output schema in OpenAI's form, and what turns its answer back into one for the original. */
export interface StrictOutput {
  readonly format: { readonly name: string; readonly strict: boolean; readonly schema: JsonObject }
  readonly restore?: (text: string) => string
}

/** Strict where the schema can be, and otherwise as guidance, which OpenAI also accepts. */
export const strictOutput = byIdentity((output: JsonObject): StrictOutput => {
  const schema = fittedClosed(output, strict)
  if (schema === undefined || !isSmallEnough(schema))
    return { format: { name: "output", strict: false, schema: fitted(output) } }
  const root = rooted(output)
  return {
    format: { name: "output", strict: true, schema },
    restore: (text) =>
      text.includes("null")
        ? Either.match(Either.flatMap(parseJson(text), toJson), {
            onLeft: () => text,
            onRight: (answer) => JSON.stringify(withoutNulls(root, [root], answer))
          })
        : text
  }
})
