import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as ParseResult from "effect/ParseResult"
import * as Schema from "effect/Schema"
import type { ParseOptions } from "effect/SchemaAST"

// A union picks its member by `String(tag)`, which throws for JSON such as `{"type":{"toString":1}}`. So data from
// outside meets a schema here, where that is a misfit like any other.

const badTag = "a field that tells a union's members apart holds an object"

/** Decodes with a schema of our own. */
export const decodeShape = <A, I>(
  schema: Schema.Schema<A, I>,
  options?: ParseOptions
): ((value: unknown) => Either.Either<A, ParseResult.ParseError>) => {
  const decode = Schema.decodeUnknownEither(schema, options)
  return (value) => {
    try {
      return decode(value)
    } catch {
      return Either.left(ParseResult.parseError(new ParseResult.Type(schema.ast, undefined, badTag)))
    }
  }
}

/** Tests a value against a schema of our own. */
export const hasShape = <A, I>(schema: Schema.Schema<A, I>): ((value: unknown) => value is A) => {
  const is = Schema.is(schema)
  return (value): value is A => {
    try {
      return is(value)
    } catch {
      return false
    }
  }
}

/** The same for a user's schema, in which anything else that is thrown stays a defect. */
export const catchBadTag = <A>(
  decode: () => Effect.Effect<A, ReadonlyArray<string>>
): Effect.Effect<A, ReadonlyArray<string>> =>
  Effect.catchSomeDefect(Effect.suspend(decode), (defect) =>
    defect instanceof TypeError && defect.message === "Cannot convert object to primitive value"
      ? Option.some(Effect.fail([badTag]))
      : Option.none()
  )
