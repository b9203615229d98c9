import * as Effect from "effect/Effect"
import * as JSONSchema from "effect/JSONSchema"
import * as Schema from "effect/Schema"
import { issueLine, issuesOf } from "../domain/Text.js"
import type { Parts } from "./Codec.js"

/** An `effect/Schema` or `@effect/schema` schema, by the shape that they share. */
export interface EffectSchema<A> {
  readonly Type: A
  /** The run has no services to give a schema. */
  readonly Context: never
  readonly ast: object
}

const options = { errors: "all" } as const

export const fromEffect = (schema: Schema.Schema<unknown>): Parts => {
  const decode = Schema.decodeUnknown(schema, options)
  const encode = Schema.encodeUnknown(schema, options)
  return {
    jsonSchema: () => JSONSchema.make(schema),
    decode: (json) => Effect.mapError(decode(json), issuesOf),
    encode: (value) => Effect.mapError(encode(value), issuesOf)
  }
}

const loadLegacy = async () => {
  // A bundler takes an import in a `try` as optional, and so needs no package that the user does not have.
  try {
    return [
      await import("@effect/schema/Schema"),
      await import("@effect/schema/JSONSchema"),
      await import("@effect/schema/ArrayFormatter")
    ] as const
  } catch {
    return undefined
  }
}

// effect/JSONSchema accepts these schemas too, but drops their refinements and descriptions in silence.
export const fromLegacy = (schema: unknown): Effect.Effect<Parts, string> =>
  Effect.filterOrFail(
    Effect.promise(loadLegacy),
    (modules) => modules !== undefined,
    () => "it is an @effect/schema schema, and that package could not be loaded"
  ).pipe(
    Effect.map(([Legacy, LegacyJson, Formatter]) => {
      // The caller saw this package's type id on it.
      const legacy = schema as import("@effect/schema/Schema").Schema<unknown>
      const issues = (error: import("@effect/schema/ParseResult").ParseError) =>
        Formatter.formatErrorSync(error)
          .slice(0, 20)
          .map(({ path, message }) => issueLine(path, message))
      return {
        jsonSchema: () => LegacyJson.make(legacy),
        decode: (json) => Effect.mapError(Legacy.decodeUnknown(legacy, options)(json), issues),
        encode: (value) => Effect.mapError(Legacy.encodeUnknown(legacy, options)(value), issues)
      }
    })
  )
