import type { Json, JsonObject } from "../domain/Json.js"
import { issueLine } from "../domain/Text.js"
import * as JsonSchema from "./JsonSchema.js"

/** Why a value does not fit a JSON Schema. A schema that cannot be applied finds nothing, and leaves it to the decoder. */
export const misfitsOf = async (schema: JsonObject, value: Json): Promise<ReadonlyArray<string>> => {
  const made = JsonSchema.make(schema)
  const { issues = [] } = "~standard" in made ? await made["~standard"].validate(value) : {}
  return issues.flatMap(({ path, message }) => (path ? issueLine(path.map(String), message) : [])).slice(0, 20)
}
