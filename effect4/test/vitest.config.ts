// Runs the staged project's own suite. It is given that project's directory as its root.
import { fileURLToPath } from "node:url"
import suite, { system } from "../stage/tested/vitest.config.js"

const here = (path) => fileURLToPath(new URL(path, import.meta.url))

export default {
  ...suite,
  root: here("../stage/tested"),
  test: { ...suite.test, include: [...suite.test.include, ...system], exclude: [], setupFiles: [here("setup.ts")] }
}
