// `npm run build`. With --if-changed, it is also what `npm test` does first.
import { compile, compileIfChanged } from "./compile.js"
import { install } from "./install.js"

if (process.argv.includes("--if-changed")) {
  install()
  await compileIfChanged()
} else {
  await compile({ declaration: true })
}
