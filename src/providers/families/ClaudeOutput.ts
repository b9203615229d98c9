import { isJsonArray, type Json, type JsonObject } from "../../domain/Json.js"
import { typeOf } from "../../schema/branches.js"
import { byIdentity } from "../wire/Body.js"
import { arrayAt, objectAt } from "../wire/Fields.js"
import { fittedClosed, isCommonFormat, type Subset } from "../wire/SchemaFit.js"

const enforced: Subset = {
  recursion: "never",
  takes: (keyword, value) =>
    keyword === "enum" ||
    (keyword === "format" && (isCommonFormat(value) || value === "uri")) ||
    (keyword === "minItems" && (value === 0 || value === 1))
}

/** Anthropic states 24 optional properties, but its grammar fails to compile from 13, and on Vertex from 11. */
const most = { optional: 10, unions: 16 }

const compiles = (root: JsonObject): boolean => {
  const total = { optional: 0, unions: 0 }
  const visit = (schema: Json | undefined): boolean => {
    const { type, properties, required, items, anyOf, enum: literals } = objectAt(schema)
    const fields = objectAt(properties)
    total.optional += Object.keys(fields).filter((name) => !arrayAt(required).includes(name)).length
    if (anyOf || isJsonArray(type)) total.unions++
    // Each member of an enum is checked against one plain type.
    if (literals && (isJsonArray(type) || arrayAt(literals).some((one) => /array|object/.test(typeOf(one)))))
      return false
    return [...Object.values(fields), ...arrayAt(anyOf), ...(items ? [items] : [])].every(visit)
  }
  return visit(root) && total.optional <= most.optional && total.unions <= most.unions
}

/** An output schema as Claude enforces it. There is none for one that it would refuse. */
export const claudeOutput = byIdentity((output: JsonObject): { readonly schema?: JsonObject } => {
  const schema = fittedClosed(output, enforced)
  return schema && compiles(schema) ? { schema } : {}
})
