import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { forJson } from "../compat/forJson.js"
import * as JSONSchema from "../compat/JSONSchema.js"
import { issuesOf } from "../domain/Text.js"
import type { Parts } from "./Codec.js"

export interface EffectSchema<A> {
  readonly Type: A
  /** The run has no services to give a schema. */
  readonly DecodingServices: never
  readonly EncodingServices: never
  readonly ast: object
}

const options = { errors: "all", reportInput: true } as const

export const fromEffect = (schema: Schema.Codec<unknown>): Parts => {
  // A `Schema.Date` is a date and no more, and it is this codec that reads one from text.
  const json = Schema.toCodecJson(Schema.make<Schema.Codec<unknown>>(forJson(schema.ast)))
  const decode = Schema.decodeUnknownEffect(json, options)
  const encode = Schema.encodeUnknownEffect(json, options)
  return {
    jsonSchema: () => JSONSchema.make(schema),
    decode: (json) => Effect.mapError(decode(json), issuesOf),
    encode: (value) => Effect.mapError(encode(value), issuesOf)
  }
}

export const fromLegacy = (_: unknown): Effect.Effect<Parts, string> =>
  Effect.fail("it is an @effect/schema schema, which needs Effect 3")
