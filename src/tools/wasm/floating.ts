import { type AnyNode, parse } from "acorn"
import * as Either from "effect/Either"

// QuickJS does not say when a promise is rejected and nothing handles it. So each promise that the code could drop is
// first passed to the prelude, which watches it.

const isNode = (value: unknown): value is AnyNode => typeof value === "object" && value !== null && "type" in value

const isCall = (node: AnyNode): boolean =>
  (node.type === "CallExpression" && node.callee.type !== "Super") ||
  node.type === "NewExpression" ||
  node.type === "ChainExpression"

const isAsyncCallback = (node: AnyNode): boolean =>
  (node.type === "ArrowFunctionExpression" || node.type === "FunctionExpression") && node.async && !node.generator

/** The children of a node that are to be watched. */
const droppable = (node: AnyNode): ReadonlyArray<AnyNode> => {
  switch (node.type) {
    case "ExpressionStatement":
      return [node.expression].filter(isCall)
    case "VariableDeclarator":
      return node.init ? [node.init].filter(isCall) : []
    case "AssignmentExpression":
    case "LogicalExpression":
      return [node.right].filter(isCall)
    case "UnaryExpression":
      return node.operator === "void" ? [node.argument].filter(isCall) : []
    case "ArrowFunctionExpression":
      return [node.body].filter(isCall)
    case "CallExpression":
      return node.arguments.filter(isAsyncCallback)
    default:
      return []
  }
}

/** The code with those promises watched, on the same lines. Code that does not parse is left for QuickJS to refuse. */
export const withWatchedPromises = (code: string): string => {
  const options = { ecmaVersion: "latest", allowReturnOutsideFunction: true, allowAwaitOutsideFunction: true } as const
  const program = Either.getOrUndefined(Either.try(() => parse(code, options)))
  const marks: Array<readonly [at: number, text: string]> = []
  const pending: Array<AnyNode> = program ? [program] : []
  for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
    for (const child of droppable(node))
      marks.push([child.start, isCall(child) ? " __watch(" : " __watchCalls("], [child.end, ")"])
    for (const child of Object.values(node).flat()) if (isNode(child)) pending.push(child)
  }
  marks.sort(([a], [b]) => a - b)
  return (
    marks.map(([at, text], index) => code.slice(marks[index - 1]?.[0] ?? 0, at) + text).join("") +
    code.slice(marks.at(-1)?.[0] ?? 0)
  )
}
