import * as Effect from "effect/Effect"
import { dirname, resolve } from "node:path"
import * as Formats from "./files/Formats.js"
import { type Document, open } from "./files/Jsonc.js"
import { failed, type Findings, joined, type Kind } from "./files/Source.js"

export type { Hook, Origin, Server, Tool } from "./files/Formats.js"

const reader =
  <A>(kind: Kind, parse: (document: Document, base: Formats.Base) => Effect.Effect<Findings<A>>) =>
  (file: string, directory = dirname(file)): Effect.Effect<Findings<A>> =>
    Effect.gen(function* () {
      const { found, problems } = yield* open(kind, resolve(file))
      const base = { cwd: resolve(directory), workspace: resolve(directory) }
      return joined([failed(...problems), ...(yield* Effect.forEach(found, (document) => parse(document, base)))])
    })

/** Reads a `hooks.json` that you trust, for `Declared.make`. Its programs start in `directory`, or beside the file. */
export const hooks: (file: string, directory?: string) => Effect.Effect<Findings<Formats.Hook>> = reader(
  "hooks",
  Formats.hooksIn
)

/** Reads a `tools.json` that you trust, for `make` of `tools/Declared`. */
export const tools: (file: string, directory?: string) => Effect.Effect<Findings<Formats.Tool>> = reader(
  "tools",
  Formats.toolsIn
)

/** Reads an `.mcp.json` that you trust, for `Mcp.connect`. */
export const servers: (file: string, directory?: string) => Effect.Effect<Findings<Formats.Server>> = reader(
  "mcp",
  (document, base) =>
    Effect.map(Formats.serversIn(document, base), ({ found, problems, passing }) => ({
      found,
      problems: [...problems, ...passing]
    }))
)
