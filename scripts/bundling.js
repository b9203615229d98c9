// What of Effect goes into the bundles.
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "./install.js"

/** The packages that a test's program is bundled with, so that it starts quickly. */
export const inlinedInTests = /^(effect|@effect\/(platform|platform-node))$/

/** For the command line's bundle. Copies of Effect 3 share their state by themselves. */
export const plugins = []

/** Copies the OTLP exporters into the one module that names them, so that users install no OpenTelemetry SDK. */
export const inlineExporters = async () => {
  const { build } = await import("esbuild")
  const file = join(root, "dist/cli/telemetry/otlp.js")
  const licence = readFileSync(join(root, "node_modules/@effect/opentelemetry/LICENSE"), "utf8")
  await build({
    entryPoints: [file],
    outfile: file,
    allowOverwrite: true,
    bundle: true,
    format: "esm",
    platform: "node",
    target: "node20",
    external: ["effect", "@effect/platform"],
    banner: { js: `/*! @effect/opentelemetry\n\n${licence}*/` },
    logLevel: "error"
  })
}
