import { build } from "esbuild"
import { fileURLToPath } from "node:url"

// The tests' own way to start a server, without their runner.
const { outputFiles } = await build({
  stdin: {
    contents: 'export { startPostgres } from "../support/postgres.ts"',
    resolveDir: fileURLToPath(new URL("..", import.meta.url))
  },
  plugins: [
    {
      name: "runner",
      setup: (on) => on.onResolve({ filter: /^vitest$/ }, () => ({ external: true, sideEffects: false }))
    }
  ],
  bundle: true,
  write: false,
  format: "esm",
  platform: "node"
})

export const { startPostgres } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`)
