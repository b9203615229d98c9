import { join } from "node:path"
import ts from "typescript"
import { paths, root } from "./bundle.js"

/** What the compiler says of one file, when another or the same has this text. */
const complaints = (checked: string, changed: string, source: string, config: string) => {
  const { fileNames, options } = ts.getParsedCommandLineOfConfigFile(
    join(root, config),
    { noEmit: true, declaration: false, paths },
    {
      ...ts.sys,
      onUnRecoverableConfigFileDiagnostic: ({ messageText }) => {
        throw new Error(String(messageText))
      }
    }
  )!
  const file = join(root, "src", checked)
  const host = ts.createCompilerHost(options)
  host.readFile = (name) => (name === join(root, "src", changed) ? source : ts.sys.readFile(name))
  const program = ts.createProgram([file, ...fileNames.filter((name) => name.endsWith(".d.ts"))], options, host)
  const sample = program.getSourceFile(file)
  return [...program.getSyntacticDiagnostics(sample), ...program.getSemanticDiagnostics(sample)].map(
    ({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "\n")
  )
}

/** What the compiler says of a module, under one of our configurations. By default that is a user's view of the types. */
export const complaintsAbout = (source: string, config = "tsconfig.build.json") =>
  complaints("sample.ts", "sample.ts", source, config)

/** What the compiler says of a file in src after an edit of another. */
export const complaintsAfter = (edited: string, text: string, replacement: string, checked: string) =>
  complaints(checked, edited, ts.sys.readFile(join(root, "src", edited))!.replace(text, replacement), "tsconfig.json")
