import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { bundle, root } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"

it("the expense claim's commands print what its page says, and pay once", () => {
  const cwd = testDirectory()
  const program = bundle(join(root, "examples/expenses/claim.ts"))
  const page = readFileSync(join(root, "examples/expenses/README.md"), "utf8")
  for (const [, words, printed] of page.matchAll(/^\$ npx tsx claim\.ts (.*)\n(.*\n)/gm)) {
    expect(spawnSync(process.execPath, [program, ...words.split(" ")], { cwd, encoding: "utf8" }).stdout).toBe(printed)
  }
  const books = readFileSync(join(cwd, "books.txt"), "utf8").replace(/^\S+ /gm, "")
  expect(books).toBe("reserved 240\npaid ann 240\nreserved 240\nreleased 240\n")
})
