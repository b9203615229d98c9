import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { SandboxError } from "../../domain/Errors.js"
import * as Tool from "../../agent/Tool.js"
import type { CommandResult, Sandbox } from "../../services/Sandbox.js"
import { refuse } from "./failures.js"

const defaultTimeout = 120_000
/** Linux refuses an argument of 128 KiB. */
const maxCommandBytes = 120_000

const endingOf = ({ exitCode, limit }: CommandResult, timeout: number): string => {
  if (limit === "time") return `[Timed out: stopped at the time limit, which was at most ${timeout} ms.]`
  if (limit !== undefined) return `[Stopped at the sandbox's ${limit} limit.]`
  if (exitCode === null) return "[Ended by a signal.]"
  if (exitCode === 139) return "[Exit code 139: a segmentation fault, from a bad address or from the stack limit.]"
  return exitCode === 0 ? "" : `[Exit code ${exitCode}.]`
}

const describe = (result: CommandResult, timeout: number): string => {
  const parts = [result.stdout, result.stderr && `[stderr]\n${result.stderr}`, endingOf(result, timeout)]
  const text = parts.reduce((all, part) =>
    all === "" || part === "" || all.endsWith("\n") ? all + part : `${all}\n${part}`
  )
  return text === "" ? "[No output.]" : text
}

/** Runs a shell command, and streams its output as `{ stream, text }` progress. It needs approval. */
export const bash: Tool.Tool<SandboxError, Sandbox> = Tool.make({
  name: "bash",
  description:
    "Run a shell command in the workspace, with no terminal and no input. Each call starts a new shell, and what it " +
    "leaves in the background is stopped when it ends. Long output keeps only its start and its end.",
  input: Schema.Struct({
    command: Schema.String,
    timeout_ms: Schema.optional(
      Schema.Int.pipe(Schema.greaterThanOrEqualTo(1, { description: `${defaultTimeout} by default` }))
    )
  }),
  approval: true,
  sequential: true,
  run: ({ command, timeout_ms: timeout = defaultTimeout }, call) =>
    Effect.gen(function* () {
      if (command.includes("\0")) return yield* refuse("A command cannot hold a NUL.")
      if (Buffer.byteLength(command) > maxCommandBytes) {
        return yield* refuse(`A command can be at most ${maxCommandBytes} bytes. Write it to a file, and run that.`)
      }
      const box = yield* call.sandbox
      const result = yield* box.exec(command, { timeout, onOutput: (text, stream) => call.progress({ stream, text }) })
      return describe(result, timeout)
    })
})
