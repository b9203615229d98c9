import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { posix } from "node:path"
import type { SandboxError, ToolFailure } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import * as Tool from "../../agent/Tool.js"
import type { Box, FileError, Sandbox } from "../../services/Sandbox.js"
import { refuse, tellModel } from "./failures.js"
import { walk } from "./walk.js"

const maxShown = 500
const maxPatternLength = 1000
/** Matching backtracks, so each wildcard multiplies its worst cost. */
const maxWildcards = 6

/** The longest row of wildcards that one match can pass through: of a brace's alternatives, only one counts. */
const wildcardsIn = (pattern: string): number => {
  const count = (part: string) => part.match(/\*+/g)?.length ?? 0
  return count(
    pattern.replace(/\{([^{}]*)\}/g, (_, list: string) => "*x".repeat(Math.max(...list.split(",").map(count))))
  )
}

const find = (box: Box, pattern: string): Effect.Effect<string, FileError | ToolFailure> =>
  Effect.gen(function* () {
    if (pattern === "" || pattern.length > maxPatternLength || wildcardsIn(pattern) > maxWildcards) {
      return yield* refuse(`A pattern has 1 to ${maxPatternLength} characters and at most ${maxWildcards} wildcards.`)
    }
    const segments = posix.normalize(pattern).split("/")
    const fixed = segments.findIndex((segment, index) => index === segments.length - 1 || /[*?[{\\]/.test(segment))
    const base = segments.slice(0, fixed).reduce((path, segment) => `${path}${segment}/`, "")
    const rest = segments.slice(fixed).join("/") || "*"
    const { default: picomatch } = yield* Effect.promise(() => import("picomatch"))
    const matches = yield* Effect.try({
      // picomatch would read these as a regular expression's, and directories such as `(auth)` are common.
      try: () =>
        picomatch(
          rest.replace(/\\.|[()|+]/g, (found) => (found.length === 1 ? `\\${found}` : found)),
          { dot: true, nonegate: true, noextglob: true, posix: true }
        ),
      catch: (cause) => refuse(`The pattern is not valid: ${messageOf(cause)}`)
    })
    const depth = rest.includes("**") ? Infinity : rest.split("/").length
    const { files, notes } = yield* walk(box, base || ".", { depth, links: true })
    const found = files.filter((path) => matches(path.slice(base.length)))
    const hint = depth === Infinity ? "" : " Only **/ reaches into subdirectories."
    return [
      ...(found.length === 0 ? [`No files match.${hint}`] : found.slice(0, maxShown)),
      ...(found.length > maxShown ? [`[${found.length - maxShown} more files left out. Narrow the pattern.]`] : []),
      ...notes
    ].join("\n")
  })

/** Lists the files whose paths match a pattern, less those that git ignores. */
export const glob: Tool.Tool<SandboxError, Sandbox> = Tool.make({
  name: "glob",
  description: "List the files whose paths match a pattern. Files that .gitignore names are left out.",
  input: Schema.Struct({
    pattern: Schema.String.annotations({ description: "Relative to the workspace, such as src/**/*.{ts,tsx}" })
  }),
  sideEffect: "none",
  run: ({ pattern }, call) => Effect.flatMap(call.sandbox, (box) => tellModel(find(box, pattern)))
})
