import * as Effect from "effect/Effect"
import { createReadStream } from "node:fs"
import { InvalidConfig } from "../domain/Errors.js"
import { isJsonObject, parseJson } from "../domain/Json.js"
import type { AnySchema } from "../run/Codec.js"
import * as JsonSchema from "../run/JsonSchema.js"
import { readText } from "./readText.js"

/** The schema in the file that `--output-schema` names. */
export const load = (file: string): Effect.Effect<AnySchema<unknown>, InvalidConfig> =>
  Effect.gen(function* () {
    const refuse = (message: string) =>
      new InvalidConfig({
        reason: "invalid",
        field: "--output-schema",
        message,
        remedy: "Give --output-schema a UTF-8 file that holds one JSON Schema, without comments or trailing commas."
      })
    const text = yield* Effect.mapError(
      readText(file, 1, () => createReadStream(file)),
      ({ message }) => refuse(message)
    )
    const schema = yield* Effect.mapError(parseJson(text), (why) => refuse(`${file} is not JSON: ${why}.`))
    return isJsonObject(schema) ? JsonSchema.make(schema) : yield* refuse(`${file} does not hold a JSON object.`)
  })
