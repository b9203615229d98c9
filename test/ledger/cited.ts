import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect } from "vitest"
import { root } from "../support/bundle.js"

/** The source of a test, from its title to the end of its block. It fails if the file has no such title. */
export const cited = (file: string, title: string) => {
  const source = readFileSync(join(root, "test", file), "utf8")
  const at = file.startsWith("types/") ? source.indexOf(`// ${title}`) : source.indexOf(JSON.stringify(title))
  expect(at, `test/${file} has "${title}"`).toBeGreaterThan(-1)
  const [, own] = /([^]*?)(\n\s*(it|test|scene|check|describe\w*)[.(]|$)/.exec(source.slice(at + title.length))!
  return title + own
}
