// `npm start`: sets up what is missing, then runs the command line, or the sample task if no model is named.
import { join } from "node:path"
import { compileIfChanged } from "./compile.js"
import { install, readJson, root } from "./install.js"

install()
await compileIfChanged()

const bin = join(root, readJson("package.json").bin.surefoot)
const words = process.argv.slice(2)

if (words.length === 0 && !process.env.SUREFOOT_MODEL) {
  const { runSample } = await import("./sample.js")
  process.exitCode = await runSample(bin)
} else {
  const { commands } = await import("../dist/cli/commands.js")
  const isCommand = commands.has(words[0]) || ["help", "--help", "-h", "--version", "-v"].includes(words[0])
  // npm moves to the package's root, but paths are typed for where the user is.
  process.chdir(process.env.INIT_CWD ?? ".")
  process.argv = [process.execPath, bin, ...(isCommand ? [] : ["run"]), ...words]
  await import("../dist/cli/surefoot.js")
}
