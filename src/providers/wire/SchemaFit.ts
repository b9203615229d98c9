import { canonicalJson, isJsonArray, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { keyOf } from "../../domain/JsonPointer.js"
import { branches, intersected, resolve, typeOf } from "../../schema/branches.js"
import { arrayAt, objectAt, stringAt } from "./Fields.js"

/** The part of JSON Schema that a vendor accepts. */
export interface Subset {
  /** The constraints that it takes. Any other is told to the model in the description. The default is nearly all. */
  readonly takes?: (keyword: string, value: Json) => boolean
  /** Every value has a type and every object lists its keys, so there are no records. */
  readonly closed?: boolean
  /** Every property is required, so an optional one becomes nullable. */
  readonly allRequired?: boolean
  readonly recursion?: "never" | "when-optional"
  /** It drops a property's `$ref` and `additionalProperties`, so those are told in the description too. */
  readonly flat?: boolean
}

const refsIn = (value: Json | undefined): ReadonlyArray<string> =>
  typeof value !== "object" || value === null
    ? []
    : Object.entries(value).flatMap(([key, inner]) =>
        key === "$ref" && typeof inner === "string"
          ? inner
          : key === "$defs" || key === "definitions"
            ? []
            : refsIn(inner)
      )

const leadsBack = (root: JsonObject, ref: string): boolean => {
  const reached = new Set(refsIn(resolve(root, ref)))
  for (const next of reached) for (const found of refsIn(resolve(root, next))) reached.add(found)
  return reached.has(ref)
}

const unionOf = (members: ReadonlyArray<Json | undefined>): Json => {
  const distinct = [
    ...new Map(members.flatMap((one) => (one === undefined ? [] : [[canonicalJson(one), one] as const]))).values()
  ]
  return distinct.length > 1 ? { anyOf: distinct } : (distinct[0] ?? {})
}

/** No vendor takes a union at the root, so it becomes one object that has the properties of every member. */
export const rooted = (schema: JsonObject): JsonObject => {
  const { anyOf, oneOf, ...own } = intersected(schema, schema)
  if (!anyOf && !oneOf) return { ...own, type: "object", properties: own.properties ?? {} }
  const members = branches(schema, { anyOf: anyOf ?? oneOf })
  const names = [...new Set(members.flatMap((member) => Object.keys(objectAt(member.properties))))]
  const merged = names.map(
    (name) => [name, unionOf(members.map((member) => objectAt(member.properties)[name]))] as const
  )
  const required = names.filter((name) => members.every((member) => arrayAt(member.required).includes(name)))
  return {
    ...own,
    type: "object",
    properties: { ...Object.fromEntries(merged), ...objectAt(own.properties) },
    required: [...new Set([...arrayAt(own.required), ...required])]
  }
}

const structure =
  /^(type|title|description|properties|required|additionalProperties|items|prefixItems|additionalItems|anyOf|oneOf)$/
/** In characters. Definitions that each use the next one twice would otherwise grow without end. */
const maxInlined = 100_000

/** OpenAI refuses a request for any pattern with a look-around, a back-reference or a Unicode property. */
export const isPlainPattern = (pattern: string): boolean => !/\(\?<?[=!]|\\[1-9kpP]/.test(pattern)

const takenEverywhere = (keyword: string, value: Json): boolean =>
  /^(enum|default|examples)$/.test(keyword) || isPlainPattern(JSON.stringify(value))

const bookkeeping = /^(\$.*|definitions)$/

const mapFields = (fields: JsonObject, change: (value: Json | undefined, key: string) => Json): JsonObject =>
  Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, change(value, key)]))

/** Rewrites a schema within a subset. It only ever widens, so the answer must still be checked against the original. */
const rewrite = (original: JsonObject, subset: Subset): { readonly schema: JsonObject; readonly isClosed: boolean } => {
  const root = rooted(original)
  const { takes = takenEverywhere, closed, allRequired, recursion, flat } = subset
  let isClosed = true
  let inlined = 0
  const cycles = new Map<string, boolean>()
  const isCycle = (ref: string) => cycles.get(ref) ?? cycles.set(ref, leadsBack(root, ref)).get(ref)
  const mayInline = (ref: string) =>
    inlined < maxInlined && !isCycle(ref) && (inlined += JSON.stringify(resolve(root, ref)).length) < maxInlined

  /** Some servers drop a reference, and others what stands beside it. So only one that leads back to itself stays. */
  const inline = (schema: JsonObject): JsonObject => {
    const { $ref, ...own } = intersected(root, schema, mayInline)
    if (typeof $ref !== "string") return own
    return mayInline($ref) ? { ...inline(resolve(root, $ref)), ...own } : { ...own, $ref }
  }

  const fitObject = (node: JsonObject): JsonObject => {
    const { properties, additionalProperties: others } = node
    const listed = objectAt(properties)
    const open =
      others !== false &&
      (Object.keys(objectAt(others)).length > 0 ||
        node.patternProperties ||
        !properties ||
        (others && Object.keys(listed).length === 0))
    if (open) isClosed = false
    const required = arrayAt(node.required).filter(
      (name) => recursion !== "when-optional" || !refsIn(listed[stringAt(name)]).some(isCycle)
    )
    return {
      properties: mapFields(listed, (property, name) => {
        const fitted = fit(property)
        return allRequired && !required.includes(name) ? { anyOf: [fitted, { type: "null" }] } : fitted
      }),
      required: allRequired ? Object.keys(listed) : node.required && required,
      additionalProperties: closed ? false : isJsonObject(others) ? fit(others) : others
    }
  }

  /** Tuples take the newer spelling, and every array has `items`, which OpenAI insists on. */
  const fitArray = ({ items, prefixItems, additionalItems }: JsonObject): JsonObject => {
    const [leading, rest] = isJsonArray(items) ? [items, additionalItems] : [arrayAt(prefixItems), items]
    const tuple = leading.map(fit)
    const other = isJsonObject(rest) || tuple.length === 0 ? fit(rest) : undefined
    if (closed || tuple.length === 0) return { items: unionOf([...tuple, other]) }
    return { prefixItems: tuple, items: other ?? unionOf(tuple) }
  }

  const fit = (schema: Json | undefined): JsonObject => {
    const node = inline(objectAt(schema))
    const { $ref, title, description, anyOf = node.oneOf } = node
    if (typeof $ref === "string") {
      if (recursion === "never") isClosed = false
      const reference = { $ref: $ref.replace(/^#\/definitions\//, "#/$defs/") }
      if (!flat) return closed || recursion ? reference : { ...reference, description }
      const told = `${stringAt(description)}\n$ref: ${reference.$ref}`.trim()
      return { ...reference, type: resolve(root, $ref).type, description: told }
    }
    const kept: Record<string, Json> = {}
    const notes = description ? [stringAt(description)] : []
    for (const [keyword, value] of Object.entries(node)) {
      if (value === undefined || structure.test(keyword) || bookkeeping.test(keyword)) continue
      const [name, constraint] = keyword === "const" ? ["enum", [value]] : [keyword, value]
      if (takes(name, constraint)) kept[name] = constraint
      else notes.push(`${keyword}: ${JSON.stringify(value)}`)
    }
    if (flat && Object.keys(objectAt(node.additionalProperties)).length > 0) {
      notes.push(`additionalProperties: ${JSON.stringify(fit(node.additionalProperties))}`)
    }
    const literals = [...new Set(arrayAt(node.enum ?? kept.enum).map(typeOf))]
    const type = node.type ?? (node.properties ? "object" : literals.length > 1 ? literals : literals[0])
    const is = (name: string) => !anyOf && [type].flat().includes(name)
    if (!type && !anyOf) isClosed = false
    return {
      ...(anyOf ? { anyOf: arrayAt(anyOf).map(fit) } : { type }),
      ...(anyOf && !closed && node.properties && { type, ...fitObject(node) }),
      title,
      description: notes.join("\n") || undefined,
      ...(is("object") && fitObject(node)),
      ...(is("array") && fitArray(node)),
      ...kept
    }
  }

  const schema = fit(root)
  const defined = new Map(Object.entries({ ...objectAt(root.definitions), ...objectAt(root.$defs) }))
  const used = new Map<string, JsonObject>()
  const refs = new Set(refsIn(schema))
  for (const ref of refs) {
    const name = keyOf(/^#\/\$defs\/([^/]*)/.exec(ref)?.[1] ?? "")
    if (!defined.has(name) || used.has(name)) continue
    used.set(name, fit(defined.get(name)))
    for (const next of refsIn(used.get(name))) refs.add(next)
  }
  return { schema: used.size > 0 ? { ...schema, $defs: Object.fromEntries(used) } : schema, isClosed }
}

/**
 * Rewrites a schema for a subset that refuses none. The default subset is what every vendor takes for a tool's input.
 */
export const fitted = (schema: JsonObject, subset: Omit<Subset, "closed"> = {}): JsonObject =>
  rewrite(schema, subset).schema

/** A schema within a closed subset. It gives nothing for a record, an untyped value, or recursion that is not taken. */
export const fittedClosed = (schema: JsonObject, subset: Omit<Subset, "closed">): JsonObject | undefined => {
  const { schema: fit, isClosed } = rewrite(schema, { ...subset, closed: true })
  return isClosed ? fit : undefined
}

/** The string formats that both OpenAI and Anthropic enforce. */
export const isCommonFormat = (format: Json): boolean =>
  /^(date-time|time|date|duration|email|hostname|ipv4|ipv6|uuid)$/.test(stringAt(format))
