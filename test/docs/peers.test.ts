import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import manifest from "../../package.json" with { type: "json" }

// Their newest versions are for Effect 4, so an install that names no version fails.
it.each([
  "docs/cluster.md",
  "docs/stores.md",
  "examples/deploy/Dockerfile",
  "src/providers/effectai/library.ts",
  "src/server/Cluster.ts",
  "src/stores/postgres/PostgresDriver.ts"
])("%s says which version of each peer to install", (file) => {
  const text = readFileSync(new URL(`../../${file}`, import.meta.url), "utf8").replaceAll("\\\n", "")
  const advice = text.match(/npm install .*|loadPeer\(".*?"/g)!.join("\n")
  const named = [...advice.matchAll(/(@effect\/[\w-]+)@?([\d.]*)/g)]
  expect(named).not.toEqual([])
  for (const [, name, version] of named) expect(version).toBe(/\d+\.\d+/.exec(manifest.peerDependencies[name])![0])
})
