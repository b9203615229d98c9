import type * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as S from "effect/Schema"
import type { AST, Check, LiteralValue, ParseOptions } from "effect/SchemaAST"
import * as Getter from "effect/SchemaGetter"
import type { Issue } from "effect/SchemaIssue"
import * as Fields from "effect/Struct"
import * as Either from "./Either.js"
import { describedAs } from "./forJson.js"
import { overrideKey } from "./ParseResult.js"

export {
  Duration as DurationFromSelf,
  encodeEffect as encode,
  fromJsonString as parseJson,
  Natural as NonNegativeInt,
  ObjectKeyword as Object,
  RedactedFromValue as Redacted,
  toStandardSchemaV1 as standardSchemaV1,
  toType as typeSchema
} from "effect/Schema"
export type { Simplify } from "effect/Types"

export type Schema<A, I = A> = S.Codec<A, I>

/* eslint-disable @typescript-eslint/no-namespace */
export declare namespace Schema {
  type Type<X> = S.Schema.Type<X>
  type AnyNoContext = S.Codec<unknown, unknown>
}

export declare namespace Struct {
  type Fields = S.Struct.Fields
  type Type<F extends Fields> = S.Struct.Type<F>
}
/* eslint-enable @typescript-eslint/no-namespace */

// Annotations

interface Annotations {
  readonly identifier?: string
  readonly title?: string
  readonly description?: string
  readonly jsonSchema?: object
  readonly message?: () => string | { readonly message: string; readonly override: boolean }
}

const translated = ({ message, jsonSchema, ...same }: Annotations = {}) => {
  const said = message?.()
  return {
    ...same,
    ...(jsonSchema && { toJsonSchema: () => ({ ...jsonSchema }) }),
    ...(typeof said === "object" ? { [overrideKey]: said.message } : said && { message: said })
  }
}

export const annotations =
  ({ jsonSchema, ...others }: Annotations) =>
  <X extends S.Top>(self: X): X["Rebuild"] =>
    jsonSchema ? self.check(describedAs(jsonSchema, translated(others))) : self.annotate(translated(others))

// Constructors. Effect 4's have the same names, and ignore all but their first argument.

export const declare = <A>(is: (value: unknown) => value is A, given: Annotations = {}): S.Codec<A> => {
  const { jsonSchema, ...others } = given
  // With this, it is its own JSON form.
  const declared = S.declare(is, { ...translated(others), toCodecJson: () => undefined })
  return jsonSchema ? declared.check(describedAs(jsonSchema, translated(others))) : declared
}

export function Literal<const L extends LiteralValue>(literal: L): S.Literal<L>
export function Literal<const L extends ReadonlyArray<LiteralValue>>(...literals: L): S.Literals<L>
export function Literal(...literals: Array<LiteralValue>): S.Top {
  const [only, second] = literals
  return only !== undefined && second === undefined ? S.Literal(only) : S.Literals(literals)
}

export const Union = <const Members extends ReadonlyArray<S.Constraint>>(...members: Members): S.Union<Members> =>
  S.Union(members)

interface Index<K = S.Record.Key, V = S.Constraint> {
  readonly key: K
  readonly value: V
}

export const Record = <K extends S.Record.Key, V extends S.Constraint>({ key, value }: Index<K, V>): S.$Record<K, V> =>
  S.Record(key, value)

export type TypeLiteral<F extends S.Struct.Fields, Rest extends readonly [Index]> = S.StructWithRest<
  S.Struct<F>,
  readonly [S.$Record<Rest[0]["key"], Rest[0]["value"]>]
>

export type Struct<F extends S.Struct.Fields> = S.Struct<F>

export function Struct<const F extends S.Struct.Fields>(fields: F): S.Struct<F>
export function Struct<const F extends S.Struct.Fields, I extends Index>(fields: F, rest: I): TypeLiteral<F, [I]>
export function Struct(fields: S.Struct.Fields, rest?: Index): S.Top {
  return rest ? S.StructWithRest(S.Struct(fields), [Record(rest)]) : S.Struct(fields)
}

type Elements = ReadonlyArray<S.Constraint>

export function Tuple<const E extends Elements>(...elements: E): S.Tuple<E>
export function Tuple<const E extends Elements, R extends S.Constraint>(
  elements: E,
  rest: R
): S.TupleWithRest<S.Tuple<E>, readonly [R]>
export function Tuple(...given: Array<S.Constraint | Elements>): S.Top {
  const [first, rest] = given
  // The overloads say which is which.
  return S.isSchema(first) || first === undefined
    ? S.Tuple(given as Elements)
    : S.TupleWithRest(S.Tuple(first as Elements), [rest as S.Constraint])
}

export const optionalWith = <X extends S.Constraint>(self: X, _: { readonly exact: true }): S.optionalKey<X> =>
  S.optionalKey(self)

export const partial = <F extends S.Struct.Fields>(self: S.Struct<F>) => self.mapFields(Fields.map(S.optional))

// Filters

const checked =
  <T>(check: Check<T>) =>
  <X extends S.Top & { readonly Type: T }>(self: X): X["Rebuild"] =>
    self.check(check)

export const positive = (given?: Annotations) =>
  checked(S.isGreaterThan(0, { expected: "a positive number", ...translated(given) }))
export const nonNegative = (given?: Annotations) =>
  checked(S.isGreaterThanOrEqualTo(0, { expected: "a non-negative number", ...translated(given) }))
export const greaterThanOrEqualTo = (least: number, given?: Annotations) =>
  checked(S.isGreaterThanOrEqualTo(least, translated(given)))
export const between = (minimum: number, maximum: number) => checked(S.isBetween({ minimum, maximum }))
export const pattern = (regex: RegExp, given?: Annotations) => checked(S.isPattern(regex, translated(given)))
export const minLength = (least: number, given?: Annotations) => checked(S.isMinLength(least, translated(given)))
export const maxLength = (most: number, given?: Annotations) => checked(S.isMaxLength(most, translated(given)))
export { minLength as minItems, maxLength as maxItems }

export function filter<X extends S.Top, B extends X["Type"]>(
  is: (value: X["Type"]) => value is B,
  given?: Annotations
): (self: X) => S.refine<B, X>
export function filter<X extends S.Top>(
  holds: (value: X["Type"]) => boolean | string,
  given?: Annotations
): (self: X) => X["Rebuild"]
export function filter(holds: (value: unknown) => boolean | string, given?: Annotations) {
  return checked(S.makeFilter(holds, translated(given)))
}

export const Positive = S.Number.pipe(positive())
export const NonNegative = S.Number.pipe(nonNegative())
export const NonEmptyTrimmedString = S.Trimmed.check(S.isNonEmpty())

// Transformations

export function transform<A, I, B, J>(
  from: Schema<A, I>,
  to: Schema<B, J>,
  steps:
    | { readonly decode: (from: A) => NoInfer<J>; readonly encode: (to: J) => NoInfer<A> }
    | { readonly strict: false; readonly decode: (from: A) => unknown; readonly encode: (to: J) => unknown }
): Schema<B, I>
export function transform(
  from: Schema<unknown>,
  to: Schema<unknown>,
  { decode, encode }: Record<"decode" | "encode", (value: unknown) => unknown>
): Schema<unknown> {
  return from.pipe(S.decodeTo(to, { decode: Getter.transform(decode), encode: Getter.transform(encode) }))
}

type Step<From, To> = (value: From, options: ParseOptions, ast: AST) => Effect.Effect<To, Issue>

export const transformOrFail = <A, I, B, J>(
  from: Schema<A, I>,
  to: Schema<B, J>,
  steps: { readonly decode: Step<A, NoInfer<J>>; readonly encode: Step<J, NoInfer<A>> }
): Schema<B, I> =>
  from.pipe(
    S.decodeTo(to, {
      decode: Getter.transformEffect((value: A, options) => steps.decode(value, options, from.ast)),
      encode: Getter.transformEffect((value: J, options) => steps.encode(value, options, to.ast))
    })
  )

// Decoding. Effect 4 leaves the value that was found out of an issue, unless it is asked for it.

export const decodeUnknown = <A, I>(schema: Schema<A, I>, options?: ParseOptions) =>
  S.decodeUnknownEffect(schema, { ...options, reportInput: true })

export const encodeUnknown = <A, I>(schema: Schema<A, I>, options?: ParseOptions) =>
  S.encodeUnknownEffect(schema, { ...options, reportInput: true })

export const decodeUnknownEither = <A, I>(schema: Schema<A, I>, options?: ParseOptions) => {
  const decode = S.decodeUnknownResult(schema, { ...options, reportInput: true })
  return (value: unknown): Either.Either<A, S.SchemaError> => {
    const result = decode(value)
    return Result.isSuccess(result) ? Either.right(result.success) : Either.left(result.failure)
  }
}

export const validateEither = <A, I>(schema: Schema<A, I>, options?: ParseOptions) =>
  decodeUnknownEither<A, A>(S.toType(schema), options)
