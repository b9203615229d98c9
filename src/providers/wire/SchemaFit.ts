import * as Either from "effect/Either"
import { RequestRejected } from "../../domain/Errors.js"
import { canonicalJson, isJsonArray, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { valueAt } from "../../domain/JsonPointer.js"
import { arrayAt, objectAt, stringAt } from "./Fields.js"

/** The part of JSON Schema that a vendor accepts. */
export interface Subset {
  /** The constraints that it takes. Any other is told to the model in the description. The default is all. */
  readonly takes?: (keyword: string, value: Json) => boolean
  /** Every value has a type and every object lists its keys, so there are no records. */
  readonly closed?: boolean
  /** Every property is required, so an optional one becomes nullable. */
  readonly allRequired?: boolean
  readonly recursion?: "never" | "when-optional"
}

const resolve = (root: JsonObject, ref: string): JsonObject => objectAt(valueAt(root, ref))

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

const firstSight = (): ((ref: string) => boolean) => {
  const seen = new Set<string>()
  return (ref) => !seen.has(ref) && Boolean(seen.add(ref))
}

/** An intersection as one schema. A reference that may not be inlined stays, and then stands for the whole. */
const intersected = (root: JsonObject, { allOf, ...own }: JsonObject, mayInline = firstSight()): JsonObject => {
  const members = arrayAt(allOf).map(objectAt)
  if (members.length < 2) return { ...members[0], ...own }
  return members
    .map((one) => (typeof one.$ref === "string" && mayInline(one.$ref) ? resolve(root, one.$ref) : one))
    .map((one) => intersected(root, one, mayInline))
    .concat(own)
    .reduce((all, one) => ({
      ...all,
      ...one,
      ...(one.properties && { properties: { ...objectAt(all.properties), ...objectAt(one.properties) } }),
      ...(one.required && { required: [...new Set([...arrayAt(all.required), ...arrayAt(one.required)])] })
    }))
}

/** The plain schemas that a value may match, through references and unions. */
export const branches = (root: JsonObject, schema: JsonObject, mayFollow = firstSight()): ReadonlyArray<JsonObject> => {
  const node = intersected(root, schema)
  const { $ref, anyOf = node.oneOf } = node
  if (typeof $ref === "string") return mayFollow($ref) ? branches(root, resolve(root, $ref), mayFollow) : []
  return isJsonArray(anyOf) ? anyOf.flatMap((member) => branches(root, objectAt(member), mayFollow)) : [node]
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
  const members = branches(schema, schema)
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
/** Definitions that each use the next one twice would otherwise grow without end. */
const maxInlined = 1000

const bookkeeping = /^(\$.*|definitions)$/

const mapFields = (fields: JsonObject, change: (value: Json | undefined, key: string) => Json): JsonObject =>
  Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, change(value, key)]))

const typeOf = (value: Json): string => (value === null ? "null" : typeof value)

/** Rewrites a schema within a subset. It only ever widens, so the answer must still be checked against the original. */
const rewrite = (
  original: JsonObject,
  subset: Subset
): { readonly schema: JsonObject; readonly problems: ReadonlyArray<string> } => {
  const root = rooted(original)
  const { takes = () => true, closed, allRequired, recursion } = subset
  const problems: Array<string> = []
  let inlined = 0
  const cycles = new Map<string, boolean>()
  const isCycle = (ref: string) => cycles.get(ref) ?? cycles.set(ref, leadsBack(root, ref)).get(ref)

  const fitObject = (node: JsonObject, path: string): JsonObject => {
    const { properties, additionalProperties: others } = node
    const listed = objectAt(properties)
    const open =
      others !== false &&
      (Object.keys(objectAt(others)).length > 0 ||
        node.patternProperties ||
        !properties ||
        (others && Object.keys(listed).length === 0))
    if (closed && open) problems.push(`${path} is a record, whose keys are not known`)
    const required = arrayAt(node.required).filter(
      (name) => recursion !== "when-optional" || !refsIn(listed[stringAt(name)]).some(isCycle)
    )
    return {
      properties: mapFields(listed, (property, name) => {
        const fitted = fit(property, `${path}.${name}`)
        return allRequired && !required.includes(name) ? { anyOf: [fitted, { type: "null" }] } : fitted
      }),
      required: allRequired ? Object.keys(listed) : node.required && required,
      additionalProperties: closed ? false : isJsonObject(others) ? fit(others, `${path}.*`) : others
    }
  }

  /** Tuples take the newer spelling, and every array has `items`, which OpenAI insists on. */
  const fitArray = ({ items, prefixItems, additionalItems }: JsonObject, path: string): JsonObject => {
    const [leading, rest] = isJsonArray(items) ? [items, additionalItems] : [arrayAt(prefixItems), items]
    const tuple = leading.map((item, index) => fit(item, `${path}[${index}]`))
    const other = isJsonObject(rest) || tuple.length === 0 ? fit(rest, `${path}[]`) : undefined
    if (closed || tuple.length === 0) return { items: unionOf([...tuple, other]) }
    return { prefixItems: tuple, items: other ?? unionOf(tuple) }
  }

  const fit = (schema: Json | undefined, path: string): JsonObject => {
    const node = intersected(root, objectAt(schema), (ref) => !isCycle(ref) && inlined++ < maxInlined)
    const { $ref, title, description, anyOf = node.oneOf } = node
    if (typeof $ref === "string") {
      if (recursion === "never" && isCycle($ref)) problems.push(`${path} is recursive`)
      return { $ref: $ref.replace(/^#\/definitions\//, "#/$defs/"), ...(!subset.takes && { description }) }
    }
    const kept: Record<string, Json> = {}
    const notes = description ? [stringAt(description)] : []
    for (const [keyword, value] of Object.entries(node)) {
      if (value === undefined || structure.test(keyword) || bookkeeping.test(keyword)) continue
      const [name, constraint] = keyword === "const" ? ["enum", [value]] : [keyword, value]
      if (takes(name, constraint)) kept[name] = constraint
      else notes.push(`${keyword}: ${JSON.stringify(value)}`)
    }
    const literals = [...new Set(arrayAt(node.enum ?? kept.enum).map(typeOf))]
    const type = node.type ?? (node.properties ? "object" : literals.length > 1 ? literals : literals[0])
    const is = (name: string) => !anyOf && [type].flat().includes(name)
    if (closed && !type && !anyOf) problems.push(`${path} can be any value`)
    return {
      ...(anyOf ? { anyOf: arrayAt(anyOf).map((member) => fit(member, path)) } : { type }),
      ...(anyOf && !closed && node.properties && { type, ...fitObject(node, path) }),
      title,
      description: notes.join("\n") || undefined,
      ...(is("object") && fitObject(node, path)),
      ...(is("array") && fitArray(node, path)),
      ...kept
    }
  }

  const schema = fit(root, "$")
  const $defs = mapFields({ ...objectAt(root.definitions), ...objectAt(root.$defs) }, fit)
  return { schema: Object.keys($defs).length > 0 ? { ...schema, $defs } : schema, problems }
}

/**
 * Rewrites a schema for a subset that refuses none. The default subset is what every vendor takes for a tool's input.
 */
export const fitted = (schema: JsonObject, subset: Omit<Subset, "closed"> = {}): JsonObject =>
  rewrite(schema, subset).schema

/** A schema within a subset, or the refusal that names the part which does not fit. */
export const fittedOrRejected = (schema: JsonObject, subset: Subset): Either.Either<JsonObject, RequestRejected> => {
  const { schema: fit, problems } = rewrite(schema, subset)
  if (problems.length === 0) return Either.right(fit)
  const message = `The model cannot enforce the output schema: ${problems.slice(0, 5).join("; ")}.`
  const remedy = 'Simplify that part of the schema, or set the model\'s nativeOutput to "never".'
  return Either.left(new RequestRejected({ reason: "unsupported-schema", message, remedy }))
}

/** The string formats that both OpenAI and Anthropic enforce. */
export const isCommonFormat = (format: Json): boolean =>
  /^(date-time|time|date|duration|email|hostname|ipv4|ipv6|uuid)$/.test(stringAt(format))
