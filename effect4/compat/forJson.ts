import * as Arr from "effect/Array"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"

// Effect 4's JSON has NaN and the infinities as strings, and `undefined` as null. Neither should be offered to a model,
// or be taken from one: "Infinity" is no amount. So a user's schema is adjusted before its JSON form is derived.

/** A check that refuses nothing, and adds to the JSON Schema. */
export const describedAs = (jsonSchema: object, annotations?: Schema.Annotations.Filter): AST.Filter<unknown> =>
  Schema.makeFilter(() => true, { ...annotations, toJsonSchema: () => ({ ...jsonSchema }) })

/** Marks the member of a union that stands for a missing key. */
export const absentMark = "x-absent"

const absent = Schema.declare((value) => value === undefined, {
  expected: "undefined",
  toCodecJson: () => undefined
}).check(describedAs({ [absentMark]: true })).ast

/** Effect has no public way to rebuild a node of any kind with other fields. */
const copy = <A extends AST.AST>(ast: A, fields: Partial<A>): A =>
  Object.assign(Object.create(Reflect.getPrototypeOf(ast)) as A, ast, fields) // It is given the rest of an `A`.

const checkedFirst = <A extends AST.AST>(ast: A, check: AST.Check<number>): A => {
  // A node's annotations are those of its last check.
  const checks: AST.Checks = ast.checks ? [check, ...ast.checks] : [check.annotate({ ...ast.annotations })]
  return copy<AST.AST>(ast, { checks }) as A // Only its checks differ.
}

/** What Effect 3 tells a model of a check, where Effect 4 would say less, or add the bounds of a safe integer. */
const keywordsOf = ({ annotations }: AST.Check<unknown>): object | undefined => {
  const { id, payload } = annotations?.representation ?? {}
  if (id === "effect/schema/isInt") return { type: "integer" }
  if (!Predicate.isObject(payload)) return undefined
  if (id === "effect/schema/isMinLength") return { minLength: payload.minLength }
  return id === "effect/schema/isPattern" && payload.flags === "" ? { pattern: payload.source } : undefined
}

const withPlainChecks = <A extends AST.String | AST.Number>(ast: A): A => {
  const plain = (check: AST.Check<unknown>) => {
    const keywords = keywordsOf(check)
    return keywords ? check.annotate({ toJsonSchema: () => ({ ...keywords }) }) : check
  }
  return copy<AST.AST>(ast, { checks: ast.checks && Arr.map(ast.checks, plain) }) as A // Only its checks differ.
}

const withAdjustedParts = (ast: AST.AST): AST.AST => {
  switch (ast._tag) {
    case "String":
      return withPlainChecks(ast)
    case "Number":
      return checkedFirst(withPlainChecks(ast), Schema.isFinite())
    case "Unknown":
      // Its JSON form would refuse what `toJson` takes, such as a field that is undefined.
      return new AST.Any(ast.annotations, ast.checks, ast.encoding, ast.context)
    case "Objects": {
      const { propertySignatures: fields, indexSignatures: others } = ast
      return copy(ast, {
        propertySignatures: fields.map(({ name, type }) => new AST.PropertySignature(name, forJson(type))),
        indexSignatures: others.map(({ parameter, type }) => new AST.IndexSignature(parameter, forJson(type)))
      })
    }
    case "Arrays":
      return copy(ast, { elements: ast.elements.map(forJson), rest: ast.rest.map(forJson) })
    case "Declaration":
      return copy(ast, { typeParameters: ast.typeParameters.map(forJson) })
    case "Union": {
      const memberOf = (type: AST.AST) => (AST.isOptional(ast) && AST.isUndefined(type) ? absent : forJson(type))
      return copy(ast, { types: ast.types.map(memberOf) })
    }
    case "Suspend":
      return copy(ast, { thunk: () => forJson(ast.thunk()) })
    default:
      return ast
  }
}

const known = new WeakMap<AST.AST, AST.AST>()

/** A description may be on a node, on any of its checks, or on its key. */
const descriptionOf = ({ context, checks, annotations }: AST.AST): unknown =>
  context?.annotations?.description ??
  checks?.findLast((check) => check.annotations?.description)?.annotations?.description ??
  annotations?.description

/** Effect 4 describes only what is encoded, and so would tell a model nothing of a field that is transformed. */
const describedLike = (encoded: AST.AST, decoded: AST.AST): AST.AST => {
  const expected = AST.isString(encoded) && encoded.annotations?.expected
  const description = descriptionOf(decoded) ?? expected
  return typeof description === "string" && descriptionOf(encoded) === undefined
    ? Schema.make<Schema.Top>(encoded).annotate({ description }).ast
    : encoded
}

const adjust = (ast: AST.AST): AST.AST => {
  if (ast.encoding === undefined) return withAdjustedParts(ast)
  // Only the far end of a transformation is JSON.
  const [first, ...rest] = ast.encoding
  const last = rest.pop()
  const adjusted = ({ to, transformation }: AST.Link) => new AST.Link(forJson(describedLike(to, ast)), transformation)
  return copy(ast, { encoding: last ? [first, ...rest, adjusted(last)] : [adjusted(first)] })
}

/** The same node always gives the same result, so that a recursive schema stays finite. */
export const forJson = (ast: AST.AST): AST.AST => {
  let adjusted = known.get(ast)
  if (adjusted === undefined) known.set(ast, (adjusted = adjust(ast)))
  return adjusted
}
