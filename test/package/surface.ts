// The package's public names and their types, read from the declarations that it ships.
import { readFileSync } from "node:fs"
import { join, relative } from "node:path"
import ts from "typescript"

const printer = ts.createPrinter({ removeComments: true })

/** `report` has every export, and the types that they mention. `undocumented` has the exports with no doc comment. */
export const surfaceOf = (root: string) => {
  const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
  const entries = Object.entries<{ types?: string }>(exports).flatMap(([subpath, { types }]) =>
    types ? [[`surefoot${subpath.slice(1)}`, join(root, types)]] : []
  )
  const options = { module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2023, types: [] }
  const program = ts.createProgram(Object.values(Object.fromEntries(entries)), options)
  const checker = program.getTypeChecker()
  const resolved = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)
  const isOurs = (node) => relative(root, node.getSourceFile().fileName).startsWith("dist/")
  const statementOf = (node) => (ts.isVariableDeclaration(node) ? node.parent.parent : node)

  const shown = new Set()
  const mentioned = new Set<ts.Symbol>()
  const undocumented = []

  const noteMentions = (node) => {
    const found = ts.isIdentifier(node) && checker.getSymbolAtLocation(node)
    const [first] = (found && resolved(found).declarations) || []
    if (first && isOurs(first) && statementOf(first).parent?.kind === ts.SyntaxKind.SourceFile)
      mentioned.add(resolved(found))
    ts.forEachChild(node, noteMentions)
  }

  /** These types are too long to read. The routes are reported from the OpenAPI document, and a placement is opaque. */
  const isOpaque = (symbol) => ["api", "group", "Placement"].includes(symbol.name)

  const declare = (symbol) => {
    shown.add(symbol)
    if (isOpaque(symbol)) return [symbol.name]
    return symbol.declarations.map(statementOf).map((node) => {
      noteMentions(node)
      return printer
        .printNode(ts.EmitHint.Unspecified, node, node.getSourceFile())
        .replace(/^(export )?(declare )?/, "")
        .replaceAll(/import\("[^"]*"\)\./g, "")
    })
  }

  const describe = (title, module) => {
    shown.add(module)
    const [lines, nested] = [[`# ${title}`, ""], []]
    for (const exported of checker.getExportsOfModule(module).toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
      const symbol = resolved(exported)
      if (shown.has(symbol)) lines.push(`${exported.name}, as above`)
      else if (symbol.declarations.some(ts.isSourceFile)) nested.push(...describe(`${title}: ${exported.name}`, symbol))
      else {
        if (symbol.getDocumentationComment(checker).length === 0) undocumented.push(`${title} ${exported.name}`)
        if (symbol.name !== exported.name) lines.push(`${exported.name} is:`)
        lines.push(...declare(symbol))
      }
    }
    return [...lines, "", ...nested]
  }

  const lines = entries
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([name, file]) => describe(name, checker.getSymbolAtLocation(program.getSourceFile(file))))
  const unnamed = []
  for (const symbol of mentioned) if (!shown.has(symbol)) unnamed.push(...declare(symbol))
  return { report: [...lines, "# Mentioned, and not exported", "", ...unnamed.sort(), ""].join("\n"), undocumented }
}
