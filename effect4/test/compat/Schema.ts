import * as Effect from "effect/Effect"
import * as S from "effect/Schema"

// Effect 4's `NumberFromString` reads any text, as NaN.
export { decodeEffect as decode, FiniteFromString as NumberFromString } from "effect/Schema"

export { Enum as Enums } from "effect/Schema"

export const propertySignature = (self) => self

export const lessThan =
  (bound: number, given?: { message: () => string }) =>
  <X extends S.Top & { readonly Type: number }>(self: X): X["Rebuild"] =>
    self.check(S.isLessThan(bound, { message: given?.message() }))

export const validateSync = (schema, options) => S.decodeUnknownSync(S.toType(schema), options)

export const optionalWith = (self, options) =>
  options.default ? self.pipe(S.withDecodingDefaultType(Effect.sync(options.default))) : S.optionalKey(self)

export const TemplateLiteral = (...parts) => S.TemplateLiteral(parts)

export const rename = (struct, names) =>
  S.Struct(Object.fromEntries(Object.entries(struct.fields).map(([key, field]) => [names[key] ?? key, field]))).pipe(
    S.encodeKeys(Object.fromEntries(Object.entries(names).map(([from, to]) => [to, from])))
  )

/** Golden recordings hold a digest of this schema as Effect 3 words it. */
export const Positive = S.Number.check(
  S.isGreaterThan(0, { title: "positive", description: "a positive number", expected: "a positive number" })
)
