import * as Record from "effect/Record"
import { isJsonArray, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { byIdentity } from "../wire/Body.js"
import { arrayAt, objectAt, stringAt } from "../wire/Fields.js"
import { branches } from "../../schema/branches.js"
import { fitted, rooted, type Subset } from "../wire/SchemaFit.js"

const subset: Subset = {
  allRequired: true,
  takes: (keyword, value) =>
    keyword === "enum" ||
    (keyword === "format" && /^(date|time|date-time)$/.test(stringAt(value))) ||
    // A grammar spells a bound out, and llama.cpp refuses a long one.
    (/^(min|max)(Length|Items)$/.test(keyword) && Number(value) <= 256)
}

const anyValue: ReadonlyArray<Json> = [
  { type: ["string", "number", "boolean", "null"] },
  { type: "array" },
  { type: "object", additionalProperties: true }
]

/** The library knows only `oneOf`, and reads a schema that it does not understand as `null`. */
const respelled = (schema: Json | undefined): JsonObject => {
  const { anyOf, $defs, ...node } = objectAt(schema)
  const { $ref, additionalProperties: others, description, properties, type } = node
  if ($ref) return { description, $ref: $ref === "#" ? "#/$defs/$root" : $ref }
  if (node.enum) return { description, enum: node.enum }
  if (anyOf) return { description, oneOf: arrayAt(anyOf).map(respelled) }
  if (isJsonArray(type)) return { description, oneOf: type.map((one) => respelled({ ...node, type: one })) }
  if (type === "array") {
    return {
      ...node,
      items: respelled(node.items),
      prefixItems: node.prefixItems && arrayAt(node.prefixItems).map(respelled)
    }
  }
  if (type !== "object") return type ? node : { description, oneOf: anyValue }
  return {
    type,
    description,
    properties: Record.map(objectAt(properties), respelled),
    additionalProperties: isJsonObject(others) ? respelled(others) : others
  }
}

/** A schema as the library's grammars take it. They require every property, so an optional one may be `null`. */
export const grammarOf = byIdentity((original: JsonObject): JsonObject => {
  const fit = fitted(original, subset)
  const schema = respelled(fit)
  const $defs = Record.map(objectAt(fit.$defs), respelled)
  if (JSON.stringify(fit).includes('"$ref":"#"')) $defs.$root = schema
  return Record.isEmptyRecord($defs) ? schema : { ...schema, $defs }
})

const takesNull = ({
  const: only,
  enum: values = only === undefined ? undefined : [only],
  type = "null"
}: JsonObject): boolean => (values ? arrayAt(values).includes(null) : [type].flat().includes("null"))

/** Takes out of a value that a grammar shaped each `null` that stands for a property left out. */
export const restored = (original: JsonObject, shaped: Json): Json => {
  const root = rooted(original)
  const options = (schemas: ReadonlyArray<Json | undefined>) =>
    schemas.filter(isJsonObject).flatMap((schema) => branches(root, schema))
  const restore = (value: Json, places: ReadonlyArray<JsonObject>): Json => {
    if (isJsonArray(value)) {
      const inner = options(places.flatMap((place) => [place.items, place.prefixItems, place.additionalItems].flat()))
      return value.map((item) => restore(item, inner))
    }
    if (!isJsonObject(value)) return value
    return Record.map(value, (field = null, key) => {
      const inner = options(places.map((place) => objectAt(place.properties)[key] ?? place.additionalProperties))
      return field === null && inner.length > 0 && !inner.some(takesNull) ? undefined : restore(field, inner)
    })
  }
  return restore(shaped, [root])
}
