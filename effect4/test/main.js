// `npm run test:effect4`: the whole suite, on Effect 4. Its arguments go to vitest.
import { join } from "node:path"
import { root, step } from "../../scripts/install.js"
import { scriptsOf, stage } from "../stage.js"

const cwd = stage({ withTests: true })
await (await scriptsOf(cwd)).compileIfChanged()
const vitest = [
  join(root, "node_modules/vitest/vitest.mjs"),
  "run",
  "--config",
  join(root, "effect4/test/vitest.config.ts")
]
step(process.execPath, [...vitest, ...process.argv.slice(2)], { cwd, stdio: "inherit" })
