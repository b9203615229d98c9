import * as Formatter from "effect/Formatter"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as Issue from "effect/SchemaIssue"

export type ParseError = Schema.SchemaError

export const parseError = (issue: Issue.Issue): ParseError => new Schema.SchemaError(issue)

export class Type extends Issue.InvalidValue {
  constructor(_ast: AST.AST, _actual: unknown, message: string) {
    super({ message })
  }
}

/** The annotation whose message stands for whatever is wrong inside its schema. */
export const overrideKey = "surefoot/override"

interface Problem {
  readonly path: ReadonlyArray<PropertyKey>
  readonly message: string
}

const describe = Issue.makeFormatterStandardSchemaV1()

/** Models, files' authors and clients get the same words from both packages. */
const wordsFor = (issue: Issue.Issue): string => {
  if (issue._tag === "MissingKey") return issue.annotations?.messageMissingKey ?? "is missing"
  if (issue._tag === "UnexpectedKey" && AST.isObjects(issue.ast)) {
    const keys = issue.ast.propertySignatures.map(({ name }) => Formatter.format(name))
    return `is unexpected, expected: ${keys.join(" | ") || "never"}`
  }
  return describe(issue).issues[0]?.message.replace(/^(Expected .*?)( \| undefined)?, got /s, "$1, actual ") ?? ""
}

const isOfAbsent = (issue: Issue.Issue) =>
  "ast" in issue && AST.isDeclaration(issue.ast) && issue.ast.annotations?.expected === "undefined"

const problemsOf = (issue: Issue.Issue, path: Problem["path"]): Array<Problem> => {
  const annotations = issue._tag === "Filter" ? issue.filter.annotations : "ast" in issue && AST.resolve(issue.ast)
  const override = annotations && issue._tag !== "UnexpectedKey" && annotations[overrideKey]
  if (typeof override === "string") return [{ path, message: override }]
  if (issue._tag === "Pointer") return problemsOf(issue.issue, [...path, ...issue.path])
  if (issue._tag === "Encoding") return problemsOf(issue.issue, path)
  // Nobody can send `undefined`, so it is no help to hear that an optional key may hold it.
  if (issue._tag === "AnyOf" && issue.issues.some(isOfAbsent)) {
    const others = issue.issues.filter((inner) => !isOfAbsent(inner))
    return problemsOf(new Issue.AnyOf(issue.ast, others, issue.input, { reportInput: true }), path)
  }
  if ("issues" in issue && issue.issues.length > 0) return issue.issues.flatMap((inner) => problemsOf(inner, path))
  if (issue._tag === "Filter" && ["Pointer", "Composite"].includes(issue.issue._tag))
    return problemsOf(issue.issue, path)
  return [{ path, message: wordsFor(issue) }]
}

export const ArrayFormatter = { formatErrorSync: ({ issue }: ParseError): Array<Problem> => problemsOf(issue, []) }
