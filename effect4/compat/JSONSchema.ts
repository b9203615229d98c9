import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { absentMark, forJson } from "./forJson.js"

export type JsonSchema7Root = Record<string, unknown>

/** Puts one part of a JSON Schema as Effect 3 would, and takes out the members that `forJson` has marked. */
const tidy = (_: string, part: unknown): unknown => {
  if (!Predicate.isObject(part)) return part
  const { anyOf, not, ...rest } = part
  // Effect writes a struct with no fields as "anything but null".
  if (JSON.stringify(not) === '{"type":"null"}') return { type: "object", properties: {}, ...rest }
  // It sets a key's description apart like this, where vendors do not look.
  const { allOf, ...own } = part
  const added: unknown = Array.isArray(allOf) && allOf.length === 1 && allOf[0]
  if (Predicate.isObject(added) && Object.keys(added).join() === "description") return tidy("", { ...own, ...added })
  if (!Array.isArray(anyOf)) return part
  const members = anyOf.filter((member) => !Predicate.hasProperty(member, absentMark))
  const only: unknown = members[0]
  return members.length === 1 && Predicate.isObject(only) ? { ...only, ...rest } : { ...part, anyOf: members }
}

export const make = ({ ast }: Schema.Constraint): JsonSchema7Root => {
  // The second pass describes the transformations that the JSON codec has added, as for a date.
  const json = forJson(Schema.toCodecJson(Schema.make(forJson(ast))).ast)
  const { schema, definitions } = Schema.toJsonSchemaDocument(Schema.make(json), { onExcessProperty: "error" })
  const whole = { ...schema, ...(Object.keys(definitions).length > 0 && { $defs: definitions }) }
  return JSON.parse(JSON.stringify(whole), tidy) as JsonSchema7Root // It gives an object for an object.
}
