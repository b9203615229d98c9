import { buildSync } from "esbuild"
import { mkdirSync, mkdtempSync, readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { basename, join } from "node:path"
import { fileURLToPath } from "node:url"
import { inlinedInTests } from "../../scripts/bundling.js"

export const root = fileURLToPath(new URL("../..", import.meta.url))

const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))

/** Each public name, with the source file behind it. */
export const paths = Object.fromEntries(
  Object.entries<{ default?: string }>(manifest.exports).flatMap(([subpath, target]) =>
    target.default
      ? [[`surefoot${subpath.slice(1)}`, [join(root, target.default.replace(/dist(.*)js$/, "src$1ts"))]]]
      : []
  )
)

const external = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies, "@libsql/client": "" }).filter(
  (name) => !inlinedInTests.test(name)
)

const bundles = new Map<string, string>()

/**
 * Bundles a TypeScript program against the sources, and gives a file that `node` starts quickly. Only Effect, and
 * the packages that `inlined` matches, are inlined with it; the file lies under node_modules so that the other packages still resolve.
 */
export const bundle = (entry: string | URL, inlined?: RegExp) => {
  const source = entry instanceof URL ? fileURLToPath(entry) : entry
  if (bundles.has(source)) return bundles.get(source)!
  const cache = join(root, "node_modules/.cache/surefoot")
  mkdirSync(cache, { recursive: true })
  const outdir = mkdtempSync(join(cache, "bundle-"))
  buildSync({
    entryPoints: [source],
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    external: external.filter((name) => !inlined?.test(name)),
    nodePaths: createRequire(import.meta.url).resolve.paths("effect"),
    tsconfigRaw: { compilerOptions: { paths } },
    banner: {
      js: 'import { createRequire as __require0 } from "node:module"; const require = __require0(import.meta.url);'
    }
  })
  bundles.set(source, join(outdir, basename(source).replace(/\.\w+$/, ".mjs")))
  return bundles.get(source)!
}
