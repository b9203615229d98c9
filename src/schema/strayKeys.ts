import { isJsonArray, isJsonObject, type Json, type JsonObject } from "../domain/Json.js"
import { valueAt } from "../domain/JsonPointer.js"

export type Path = ReadonlyArray<string | number>

/** A key of a value that its JSON Schema does not declare for certain. */
export interface StrayKey {
  readonly path: Path
  /** One of several members of a union declares it, or a pattern of keys may. */
  readonly mayBeDeclared: boolean
}

/** Schemas that describe one value, each with whether it is certain to apply. */
type Schemas = Map<JsonObject, boolean>

const none: JsonObject = {}
const anyKeys: JsonObject = { additionalProperties: true }

const objectOf = (value: Json | undefined): JsonObject => (isJsonObject(value) ? value : none)
const listOf = (value: Json | undefined): ReadonlyArray<Json> => (isJsonArray(value) ? value : [])

const isNested = (value: Json | undefined): value is JsonObject | ReadonlyArray<Json> =>
  typeof value === "object" && value !== null

const othersOf = (schema: JsonObject) => schema.additionalProperties ?? schema.unevaluatedProperties

const speaksOfKeys = (schema: JsonObject): boolean =>
  (schema.properties ?? schema.patternProperties ?? othersOf(schema)) !== undefined

/** An open object with an empty list of keys is how many schemas write "any object", except at their root. */
const listsNothing = (schema: JsonObject): boolean =>
  othersOf(schema) !== false && Object.keys(objectOf(schema.properties)).length === 0

/** Rules a union's member out by its type, its required keys and its tags. */
const mayFit = ({ type, required, properties }: JsonObject, value: Json): boolean => {
  if (type !== undefined && ![type].flat().includes(isJsonArray(value) ? "array" : "object")) return false
  if (!isJsonObject(value)) return true
  return (
    listOf(required).every((key) => Object.hasOwn(value, String(key))) &&
    Object.entries(objectOf(properties)).every(([key, field]) => {
      const { const: only, enum: literals = only === undefined ? undefined : [only] } = objectOf(field)
      const given = value[key]
      return given === undefined || isNested(given) || !isJsonArray(literals) || literals.includes(given)
    })
  )
}

/** Adds a schema, and all that it refers to or combines. */
const gather = (root: JsonObject, schema: Json | undefined, value: Json, certain: boolean, into: Schemas): void => {
  if (!isJsonObject(schema) || into.get(schema) === true || into.get(schema) === certain) return
  into.set(schema, certain)
  const target = ({ $ref }: JsonObject) =>
    typeof $ref === "string" ? (/^#(\/|$)/.test($ref) && valueAt(root, $ref)) || anyKeys : undefined
  gather(root, target(schema), value, certain, into)
  for (const part of listOf(schema.allOf)) gather(root, part, value, certain, into)
  for (const union of [schema.anyOf, schema.oneOf]) {
    if (!isJsonArray(union)) continue
    const members = union.map(objectOf).filter((member) => mayFit(objectOf(target(member) ?? member), value))
    for (const member of members) {
      const isFreeForm = !speaksOfKeys(member) && member.type === "object" && member.required === undefined
      gather(root, isFreeForm ? anyKeys : member, value, certain && members.length === 1, into)
    }
  }
  const conditional = schema.dependentSchemas ?? schema.dependencies
  if ((schema.if ?? conditional) === undefined) return
  for (const part of [schema.if, schema.then, schema.else, ...Object.values(objectOf(conditional))]) {
    gather(root, part, value, false, into)
  }
}

const itemSchema = ({ prefixItems, items, additionalItems }: JsonObject, index: number): Json | undefined =>
  isJsonArray(items) ? (items[index] ?? additionalItems) : (listOf(prefixItems)[index] ?? items)

/** The schemas that one object's schema gives to a key, and whether the key is certain to get them. */
const fieldSchemas = (schema: JsonObject, key: string): readonly [ReadonlyArray<Json | undefined>, boolean] => {
  const properties = objectOf(schema.properties)
  if (Object.hasOwn(properties, key)) return [[properties[key]], true]
  const others = othersOf(schema)
  // Patterns are not run here: they may be a stranger's, and the schema's own library has the last word.
  const patterns = Object.values(objectOf(schema.patternProperties))
  if (others) return [[others, ...patterns], patterns.length === 0 && schema.propertyNames === undefined]
  return [listOf(schema.required).includes(key) ? [true] : patterns, false]
}

/** Finds the stray keys of a value, at any depth. An object whose schema says nothing of keys has none. */
export const strayKeys = (root: JsonObject, json: Json): ReadonlyArray<StrayKey> => {
  const found: Array<StrayKey> = []

  const visitItems = (schemas: Schemas, items: ReadonlyArray<Json>, path: Path) =>
    items.forEach((item, index) => {
      if (!isNested(item)) return
      const inner: Schemas = new Map()
      for (const [schema, certain] of schemas) gather(root, itemSchema(schema, index), item, certain, inner)
      visit(inner, item, [...path, index])
    })

  const visitFields = (schemas: Schemas, fields: JsonObject, path: Path) => {
    const isFreeForm = path.length > 0 && Array.from(schemas.keys()).every(listsNothing)
    for (const [key, field] of Object.entries(fields)) {
      const inner: Schemas = new Map()
      let mayBeDeclared = isFreeForm
      let isDeclared = false
      for (const [schema, certain] of schemas) {
        const [given, applies] = fieldSchemas(schema, key)
        mayBeDeclared ||= given.length > 0
        isDeclared ||= certain && applies
        if (isNested(field)) for (const one of given) gather(root, one, field, certain && applies, inner)
      }
      // Libraries leave `__proto__` out even of a record.
      if (!isDeclared || key === "__proto__") found.push({ path: [...path, key], mayBeDeclared })
      if (isNested(field)) visit(inner, field, [...path, key])
    }
  }

  const visit = (schemas: Schemas, value: Json, path: Path): void => {
    if (schemas.size === 0) return
    if (isJsonArray(value)) visitItems(schemas, value, path)
    else if (isJsonObject(value) && Array.from(schemas.keys()).some(speaksOfKeys)) visitFields(schemas, value, path)
  }

  const schemas: Schemas = new Map()
  if (isNested(json)) gather(root, root, json, true, schemas)
  visit(schemas, json, [])
  return found
}
