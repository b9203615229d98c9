import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { createContext, Script } from "node:vm"
import type { SandboxError, ToolFailure } from "../../domain/Errors.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import * as Tool from "../../agent/Tool.js"
import type { Box, FileError, Sandbox } from "../../services/Sandbox.js"
import { isBinary } from "./bytes.js"
import { ifReadable, refuse, tellModel } from "./failures.js"
import { type Walk, walk } from "./walk.js"

const maxMatches = 100
const maxColumns = 200
const maxPatternLength = 10_000
const maxMatchMillis = 2000
const noRipgrep = 127

/** The same text for every search: the pattern is its first line of input, and the files follow, ended by NULs. */
const ripgrepCommand = `command -v rg >/dev/null || exit ${noRipgrep}
IFS= read -r pattern
xargs -0 rg --no-config --no-messages --no-heading --with-filename --line-number --color never --crlf --threads 1 \
--no-mmap --max-columns ${maxColumns} --max-columns-preview --regexp="$pattern" -- | head -n ${maxMatches + 1}`

/** The matching lines, or `undefined` if the sandbox has no ripgrep. */
const withRipgrep = (box: Box, pattern: string, files: ReadonlyArray<string>) =>
  Effect.gen(function* () {
    // Even after `--`, a file named `-` would mean standard input.
    const stdin = `${pattern}\n${files.map((path) => (path === "-" ? "./-" : path)).join("\0")}\0`
    const { exitCode, stdout, stderr, limit } = yield* box.exec(ripgrepCommand, { stdin })
    if (exitCode === noRipgrep) return undefined
    if (limit !== undefined) return yield* refuse(`The search reached the sandbox's ${limit} limit. Narrow it.`)
    if (stdout === "" && stderr !== "") return yield* refuse(`The search failed: ${excerpt(stderr.trim())}`)
    return stdout
      .replace(/^\.\/(?=-:)/gm, "")
      .split(/\r?\n/)
      .filter((line) => line !== "")
  })

/** Reads each file and matches it here. A script's timeout is the only thing that can stop a runaway expression. */
const withoutRipgrep = (box: Box, pattern: string, files: ReadonlyArray<string>) =>
  Effect.gen(function* () {
    const source = pattern.replace(/^\(\?i\)/, "")
    const flags = (source === pattern ? "" : "i") + (/\\p\{/i.test(source) ? "u" : "")
    const expression = yield* Effect.try({
      try: () => new RegExp(source, flags),
      catch: (cause) => refuse(`The search failed: ${messageOf(cause)}`)
    })
    const found: Array<string> = []
    const context = createContext()
    const script = new Script("match()")
    for (const path of files) {
      if (found.length > maxMatches) break
      const file = yield* box.read(path).pipe(
        Effect.tapErrorTag("LimitExceeded", () => Effect.sync(() => found.push(`[${path} is too large to search.]`))),
        ifReadable
      )
      if (file === undefined || file.size === 0 || isBinary(file.bytes)) continue
      const lines = new TextDecoder()
        .decode(file.bytes)
        .replace(/\r?\n$/, "")
        .split(/\r?\n/)
      context.match = () => {
        for (const [index, line] of lines.entries()) {
          if (found.length > maxMatches) break
          if (expression.test(line)) found.push(`${path}:${index + 1}:${excerpt(line, maxColumns)}`)
        }
      }
      yield* Effect.try({
        try: () => void script.runInContext(context, { timeout: maxMatchMillis }),
        catch: () => refuse(`The pattern took too long on ${path}. Simplify it.`)
      })
    }
    return found
  })

const filesAt = (box: Box, path: string): Effect.Effect<Walk, FileError> =>
  box.read(path, { offset: 0, length: 0 }).pipe(
    Effect.as({ files: [path], notes: [] }),
    Effect.catchTag("InvalidPath", () => walk(box, path))
  )

const search = (box: Box, pattern: string, path: string): Effect.Effect<string, FileError | ToolFailure> =>
  Effect.gen(function* () {
    if (pattern.length > maxPatternLength || /[\n\0]/.test(pattern)) {
      return yield* refuse(
        `A pattern is one line of at most ${maxPatternLength} characters, and matches within a line.`
      )
    }
    const { files, notes } = yield* filesAt(box, path)
    const found =
      files.length === 0
        ? []
        : ((yield* withRipgrep(box, pattern, files)) ?? (yield* withoutRipgrep(box, pattern, files)))
    return [
      ...(found.length === 0 ? ["No matches."] : found.slice(0, maxMatches)),
      ...(found.length > maxMatches ? [`[More than ${maxMatches} lines match. Narrow the pattern or the path.]`] : []),
      ...notes
    ].join("\n")
  })

/** Finds the lines that match a regular expression, in the files that git does not ignore. */
export const grep: Tool.Tool<SandboxError, Sandbox> = Tool.make({
  name: "grep",
  description:
    "Find the lines that match a regular expression, as path:line:text. Files that .gitignore names are left out.",
  input: Schema.Struct({
    pattern: Schema.String.annotations({ description: "A regular expression. Start it with (?i) to ignore case." }),
    path: Schema.optional(
      Schema.String.annotations({ description: "A file or directory to search; the whole workspace by default" })
    )
  }),
  sideEffect: "none",
  timeout: "2 minutes",
  run: ({ pattern, path }, call) => Effect.flatMap(call.sandbox, (box) => tellModel(search(box, pattern, path || ".")))
})
