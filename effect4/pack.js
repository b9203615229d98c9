// `npm run pack:effect4`: checks and builds surefoot-effect4, and leaves its tarball in the checkout.
import { createRequire } from "node:module"
import { root, step } from "../scripts/install.js"
import { scriptsOf, stage } from "./stage.js"

const cwd = stage({ withTests: false })
const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc")
for (const project of [".", "src/server/inspector/page"])
  step(process.execPath, [tsc, "--noEmit", "-p", project], { cwd })
await (await scriptsOf(cwd)).compile({ declaration: true })
step("npm", ["pack", "--loglevel=error", "--pack-destination", root], { cwd, shell: process.platform === "win32" })
