import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { join, relative } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { blocksOf, filesIn } from "../docs/blocks.js"
import { root } from "../support/bundle.js"
import { describeReleases } from "./describeReleases.js"
import { upgraded } from "./history.js"

const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc")

// The release's own tests run these programs: see vitest.config.ts.
describeReleases("its manual, examples and tests, on today's build", (release) => {
  it("every TypeScript block and example compiles against today's declarations", { timeout: 600_000 }, async () => {
    const folder = relative(root, upgraded(release))
    const project = mkdtempSync(join(upgraded(release), "blocks-"))
    onTestFinished(() => rmSync(project, { recursive: true }))

    const blocks = [join(folder, "README.md"), ...filesIn(join(folder, "docs"), ".md")].flatMap((page) => {
      const directory = join(project, relative(folder, page))
      mkdirSync(directory, { recursive: true })
      return blocksOf(page).map(({ name, code }) => ({ file: join(directory, name), code }))
    })
    for (const { file, code } of blocks) writeFileSync(file, `${code}export {}`)
    const examples = filesIn(join(folder, "examples"), ".ts").map((file) => join(root, file))
    expect(Math.min(blocks.length, examples.length)).toBeGreaterThan(0)

    const config = {
      extends: "../tsconfig.json",
      compilerOptions: { rootDir: "..", outDir: null, declaration: false, noEmit: true },
      include: [],
      files: [...blocks.map(({ file }) => file), ...examples]
    }
    writeFileSync(join(project, "tsconfig.json"), JSON.stringify(config))
    const result = await new Promise((resolve) =>
      execFile(process.execPath, [tsc], { cwd: project }, (error, problems) => resolve({ failed: !!error, problems }))
    )
    expect(result).toEqual({ failed: false, problems: "" })
  })
})
