import { type OutputUnit, Validator } from "@cfworker/json-schema"
import * as Either from "effect/Either"
import type { JsonObject } from "../domain/Json.js"
import { messageOf } from "../domain/Text.js"
import type { AnySchema } from "./Codec.js"

/** The validator also reports each failure once more for every schema around it. */
const innermost = (errors: ReadonlyArray<OutputUnit>): ReadonlyArray<OutputUnit> =>
  errors.filter((error, index) => !errors[index + 1]?.keywordLocation.startsWith(`${error.keywordLocation}/`))

/** A schema for `Tool.make` or `Agent.make` from a plain JSON Schema. The type `A` is yours to state, and is not checked. */
export const make = <A = JsonObject>(schema: JsonObject): AnySchema<A> => {
  let validator: Validator | undefined
  // The validator writes into the schema that it is given.
  const build = () =>
    (validator ??= new Validator(
      structuredClone(schema),
      /draft-04/.test(String(schema.$schema)) ? "4" : "2020-12",
      false
    ))
  const jsonSchema = () => (build(), schema)
  return {
    "~standard": {
      version: 1,
      vendor: "surefoot",
      jsonSchema: { input: jsonSchema, output: jsonSchema },
      validate: (value) => {
        const result = Either.try({ try: () => build().validate(value), catch: messageOf })
        if (Either.isLeft(result)) return { issues: [{ message: `the schema cannot be applied: ${result.left}` }] }
        // The caller has said that what fits this schema is an `A`.
        if (result.right.valid) return { value: value as A }
        const issues = innermost(result.right.errors)
        return {
          issues: issues.map(({ error, instanceLocation }) => ({
            message: error,
            path: instanceLocation.split("/").slice(1)
          }))
        }
      }
    }
  }
}
