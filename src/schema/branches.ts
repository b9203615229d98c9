import { isJsonArray, isJsonObject, type Json, type JsonObject } from "../domain/Json.js"
import { valueAt } from "../domain/JsonPointer.js"

// Reads a JSON Schema through its references, unions and intersections.

const none: JsonObject = {}

const objectOf = (value: Json | undefined): JsonObject => (isJsonObject(value) ? value : none)
const listOf = (value: Json | undefined): ReadonlyArray<Json> => (isJsonArray(value) ? value : [])

/** What a `$ref` points to. One that points nowhere allows any value. */
export const resolve = (root: JsonObject, ref: string): JsonObject =>
  ref.startsWith("#") ? objectOf(valueAt(root, ref)) : none

const firstSight = (): ((ref: string) => boolean) => {
  const seen = new Set<string>()
  return (ref) => !seen.has(ref) && Boolean(seen.add(ref))
}

/** An intersection as one schema. A reference that may not be inlined stays, and then stands for the whole. */
export const intersected = (root: JsonObject, { allOf, ...own }: JsonObject, mayInline = firstSight()): JsonObject => {
  const members = listOf(allOf).map(objectOf)
  if (members.length < 2) return { ...members[0], ...own }
  return members
    .map((one) => (typeof one.$ref === "string" && mayInline(one.$ref) ? resolve(root, one.$ref) : one))
    .map((one) => intersected(root, one, mayInline))
    .concat(own)
    .reduce((all, one) => ({
      ...all,
      ...one,
      ...(one.properties && { properties: { ...objectOf(all.properties), ...objectOf(one.properties) } }),
      ...(one.required && { required: [...new Set([...listOf(all.required), ...listOf(one.required)])] })
    }))
}

/** The plain schemas that a value may match. */
export const branches = (root: JsonObject, schema: JsonObject, mayFollow = firstSight()): ReadonlyArray<JsonObject> => {
  const node = intersected(root, schema)
  const { $ref, anyOf = node.oneOf } = node
  if (typeof $ref === "string") return mayFollow($ref) ? branches(root, resolve(root, $ref), mayFollow) : []
  if (!isJsonArray(anyOf)) return [node]
  const members = anyOf.flatMap((member) => branches(root, objectOf(member), mayFollow))
  return node.properties ? [node, ...members] : members
}

export type JsonType = "null" | "boolean" | "number" | "string" | "array" | "object"

export const typeOf = (value: Json): JsonType =>
  // Any other JSON value has one of those names.
  value === null ? "null" : isJsonArray(value) ? "array" : (typeof value as JsonType)

const literalsOf = (schema: JsonObject): ReadonlyArray<Json> | undefined =>
  schema.const === undefined ? (isJsonArray(schema.enum) ? schema.enum : undefined) : [schema.const]

const hasType = (schema: JsonObject, wanted: JsonType): boolean => {
  const type = schema.type ?? literalsOf(schema)?.map(typeOf) ?? (schema.properties && "object")
  return type === undefined || [type].flat().some((name) => (name === "integer" ? "number" : name) === wanted)
}

const fieldOf = (schema: JsonObject, key: string): Json | undefined => {
  const properties = objectOf(schema.properties)
  if (Object.hasOwn(properties, key)) return properties[key]
  const patterns = Object.values(objectOf(schema.patternProperties)).map(objectOf)
  return patterns.length > 0 ? { anyOf: patterns } : (schema.additionalProperties ?? none)
}

const itemOf = ({ prefixItems, items = none, additionalItems = none }: JsonObject, index: number): Json =>
  isJsonArray(items) ? (items[index] ?? additionalItems) : (listOf(prefixItems)[index] ?? items)

/** What a schema allows at one place in a value. It knows types and literals, and no other constraint. */
export class Place {
  private constructor(
    private readonly root: JsonObject,
    private readonly schemas: ReadonlyArray<JsonObject>,
    /** Each schema's branches, worked out once for all the places of one root. */
    private readonly known: Map<JsonObject, ReadonlyArray<JsonObject>>
  ) {}

  static of(root: JsonObject): Place {
    return new Place(root, branches(root, root), new Map())
  }

  /** The place of a field, or of an item. */
  at(key: string | number): Place {
    const { root, known } = this
    const inner = this.schemas.flatMap((schema) => {
      if (!hasType(schema, typeof key === "number" ? "array" : "object")) return []
      const found = typeof key === "number" ? itemOf(schema, key) : fieldOf(schema, key)
      if (found === false) return []
      const child = objectOf(found)
      if (!known.has(child)) known.set(child, branches(root, child))
      return known.get(child) ?? []
    })
    return new Place(root, [...new Set(inner)], known)
  }

  /** Whether an object here has this key among its `properties`. */
  lists(key: string): boolean {
    return this.schemas.some(({ properties }) => Object.hasOwn(objectOf(properties), key))
  }

  allowsType(type: JsonType): boolean {
    return this.schemas.some((schema) => hasType(schema, type))
  }

  /** Whether a string here need not be one of some literals. */
  allowsAnyText(): boolean {
    return this.schemas.some((schema) => hasType(schema, "string") && literalsOf(schema) === undefined)
  }

  allows(value: null | boolean | number | string): boolean {
    return this.schemas.some(
      (schema) => hasType(schema, typeOf(value)) && (literalsOf(schema)?.includes(value) ?? true)
    )
  }
}
