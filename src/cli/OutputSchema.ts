import * as Effect from "effect/Effect"
import { createReadStream } from "node:fs"
import { InvalidConfig } from "../domain/Errors.js"
import { isJsonObject } from "../domain/Json.js"
import type { AnySchema } from "../schema/Codec.js"
import * as JsonSchema from "../schema/JsonSchema.js"
import * as Jsonc from "../workspace/files/Jsonc.js"
import { problemsOf } from "../workspace/files/JsonSchemas.js"
import { readText } from "./readText.js"

const refuse = (...problems: ReadonlyArray<{ readonly message: string }>) =>
  new InvalidConfig({
    reason: "invalid",
    field: "--output-schema",
    message: problems.map(({ message }) => message).join("\n"),
    remedy: "Give --output-schema a UTF-8 file that holds one JSON Schema."
  })

/** The schema in the file that `--output-schema` names, which may be a pipe. */
export const load = (file: string): Effect.Effect<AnySchema<unknown>, InvalidConfig> =>
  Effect.gen(function* () {
    const { found, problems } = yield* readText(file, 1, () => createReadStream(file)).pipe(
      Effect.flatMap((text) => Jsonc.parse({ kind: "config", file, real: file, text })),
      Effect.mapError(refuse)
    )
    if (problems.length > 0) return yield* refuse(...problems)
    const [document] = found
    if (document === undefined || !isJsonObject(document.value)) {
      return yield* refuse({ message: `${file} does not hold a JSON object.` })
    }
    const mistakes = problemsOf(document, [], document.value)
    return mistakes.length > 0 ? yield* refuse(...mistakes) : JsonSchema.make(document.value)
  })
