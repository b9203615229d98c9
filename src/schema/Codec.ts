import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { isJsonObject, type Json, type JsonObject, toJson } from "../domain/Json.js"
import { keyOf } from "../domain/JsonPointer.js"
import { catchBadTag } from "../domain/Shape.js"
import { issueLine, messageOf } from "../domain/Text.js"
import { type EffectSchema, fromEffect, fromLegacy } from "./effectSchema.js"
import { asDeclared, exactly } from "./exact.js"

/** An `effect/Schema` schema, an `@effect/schema` schema, or a Standard Schema that gives its JSON Schema. */
export type AnySchema<A = unknown> = EffectSchema<A> | (StandardSchemaV1<unknown, A> & StandardJSONSchemaV1<unknown, A>)

/** The type that a schema decodes to. */
export type TypeOf<S> = S extends EffectSchema<infer A> ? A : S extends StandardSchemaV1<unknown, infer A> ? A : never

export type Issues = ReadonlyArray<string>

/** The three kinds of schema behind one face. */
export interface Codec<out A = unknown> {
  readonly jsonSchema: JsonObject
  readonly decode: (json: unknown) => Effect.Effect<A, Issues>
  /** Also fails with each key, at any depth, that the schema neither declares nor passes on. */
  readonly decodeExact: (json: unknown) => Effect.Effect<A, Issues>
  readonly encode: (value: unknown) => Effect.Effect<Json, Issues>
}

/** Marks a schema that lets every value through, for another program to apply. */
export const AppliedElsewhere: unique symbol = Symbol.for("surefoot/AppliedElsewhere")

/** What a codec is made from, whichever kind its schema is. */
export interface Parts {
  readonly jsonSchema: () => unknown
  readonly decode: Codec["decode"]
  readonly encode: Codec["decode"]
}

const fromStandard = ({ "~standard": standard }: StandardSchemaV1 & StandardJSONSchemaV1): Parts => {
  const settle = (result: StandardSchemaV1.Result<unknown>): Effect.Effect<unknown, Issues> =>
    result.issues === undefined
      ? Effect.succeed(result.value)
      : Effect.fail(
          result.issues.slice(0, 20).map(({ path = [], message }) =>
            issueLine(
              path.map((segment) => (typeof segment === "object" ? segment.key : segment)),
              message
            )
          )
        )
  const decode = (json: unknown) =>
    Effect.suspend(() => {
      const result = standard.validate(json)
      return result instanceof Promise ? Effect.promise(() => result).pipe(Effect.flatMap(settle)) : settle(result)
    })
  return {
    jsonSchema: () => standard.jsonSchema.input({ target: "draft-2020-12" }),
    decode,
    // A Standard Schema cannot run backwards, so a value is kept only if it also reads as input.
    encode: (value) => Effect.flatMap(asJson(value), (json) => Effect.as(decode(json), json))
  }
}

const asJson = (value: unknown): Effect.Effect<Json, Issues> => Either.mapLeft(toJson(value), (problem) => [problem])

const legacyTypeId = Symbol.for("@effect/schema/Schema")

const partsOf = (schema: AnySchema): Effect.Effect<Parts, string> => {
  // `AnySchema` admits only schemas that need no services.
  if (Schema.isSchema(schema)) return Effect.succeed(fromEffect(schema as Schema.Schema<unknown>))
  if (Object(schema) === schema) {
    if (legacyTypeId in schema) return fromLegacy(schema)
    if ("~standard" in schema && "jsonSchema" in schema["~standard"]) return Effect.succeed(fromStandard(schema))
  }
  return Effect.fail(
    "it is not an effect/Schema schema, an @effect/schema schema, or a Standard Schema with JSON Schema"
  )
}

/** Vendors want the root spelt out, with no `$ref` in its place and no dialect. */
const plain = ({ $schema, $id, ...schema }: JsonObject): JsonObject => {
  // Effect writes a struct with no fields as "any object or array".
  if ($id === "/schemas/%7B%7D" || $id === "/schemas/{}") {
    return { type: "object", properties: {}, description: schema.description }
  }
  const { $ref, $defs, ...rest } = schema
  if (typeof $ref !== "string" || !isJsonObject($defs)) return schema
  const name = keyOf($ref.replace("#/$defs/", ""))
  const { [name]: root, ...others } = $defs
  if (!isJsonObject(root)) return schema
  const kept = JSON.stringify($defs).includes(JSON.stringify($ref)) ? $defs : others
  return { ...root, ...rest, ...(Object.keys(kept).length > 0 && { $defs: kept }) }
}

const codecs = new WeakMap<object, Codec>()

/** Fails with the reason why the schema cannot be used. */
export const codecOf = <S extends AnySchema>(schema: S): Effect.Effect<Codec<TypeOf<S>>, string> =>
  Effect.suspend(() => {
    const known = codecs.get(schema)
    if (known !== undefined) return Effect.succeed(known)
    return Effect.gen(function* () {
      const parts = yield* partsOf(schema)
      const made = yield* Effect.try({
        try: parts.jsonSchema,
        catch: (error) => `it has no JSON Schema: ${messageOf(error).replace(/\s+/g, " ")}`
      })
      const json = yield* toJson(made)
      const jsonSchema = isJsonObject(json) ? plain(json) : {}
      const decode = (json: unknown) => catchBadTag(() => parts.decode(json))
      // References point into the schema as it was made.
      const decodeExact = (AppliedElsewhere in schema ? asDeclared : exactly)(isJsonObject(json) ? json : {}, decode)
      const codec: Codec = {
        jsonSchema,
        decode,
        decodeExact,
        encode: (value) =>
          Effect.flatMap(
            catchBadTag(() => parts.encode(value)),
            asJson
          )
      }
      codecs.set(schema, codec)
      return codec
    })
    // All three kinds of schema decode to the type that they state.
  }) as Effect.Effect<Codec<TypeOf<S>>, string>
