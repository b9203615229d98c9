import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "../support/bundle.js"

/** The files under a folder of the project with this ending, relative to its root. */
export const filesIn = (folder: string, ending: string) =>
  readdirSync(join(root, folder), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(ending) && !name.includes("node_modules"))
    .map((name) => join(folder, name))

export const pages = ["README.md", ...filesIn("docs", ".md")]

/** A page's TypeScript blocks. One that begins with a comment such as `// agent.ts` is that file, for others to import. */
export const blocksOf = (page: string) => {
  const text = readFileSync(join(root, page), "utf8")
  return Array.from(text.matchAll(/^```ts\n(.*?)^```$/gms), (match) => ({
    name: /^\/\/ ([\w.]+\.ts)\n/.exec(match[1])?.[1] ?? `${text.slice(0, match.index).split("\n").length}.ts`,
    code: match[1]
  }))
}
