import * as Effect from "effect/Effect"
import { spawn } from "node:child_process"
import { SandboxFailed } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import type { CommandResult } from "../../services/Sandbox.js"
import { type CommandOptions, type Sink, supervise } from "./Command.js"
import { inputFile, outputPipe } from "./Stdio.js"
import { tethered, watch } from "./Tether.js"

export interface ProcessOptions extends CommandOptions {
  readonly cwd: string
  /** The whole environment: nothing is inherited. */
  readonly env: Readonly<Record<string, string>>
  /**
   * For a program that sees to its own death with ours, and so is started with no watcher. It finds the lifeline on
   * descriptor 3, and what it writes to descriptor 4 goes to `onReport`.
   */
  readonly selfTethered?: { readonly onReport: (text: string) => void } | undefined
}

const toSandboxFailed = (program: string, cwd: string, cause: unknown): SandboxFailed =>
  new SandboxFailed({ reason: "exec", message: `${program} could not start in ${cwd}: ${messageOf(cause)}`, cause })

/**
 * Runs a program in a session of its own, with no terminal, until it exits. Whatever is left in its process group is
 * then killed. No shell reads the arguments. As in a shell, a program that is not found exits with 127, and one that a
 * signal ended with 128 and the signal's number.
 */
export const run = (
  argv: readonly [string, ...Array<string>],
  options: ProcessOptions
): Effect.Effect<CommandResult, SandboxFailed> => {
  const { cwd, env, stdin, selfTethered } = options
  const [program, ...args] = selfTethered ? argv : tethered(argv)
  const failed = (cause: unknown) => toSandboxFailed(argv[0], cwd, cause)
  const start = (sink: Sink) =>
    Effect.gen(function* () {
      const onStdout = (chunk: Buffer) => sink("stdout", chunk)
      const onStderr = (chunk: Buffer) => sink("stderr", chunk)
      const input = stdin === undefined ? "ignore" : yield* inputFile(stdin)
      const outputs = [yield* outputPipe(onStdout), yield* outputPipe(onStderr)]
      const stdio = [input, outputs[0]?.fd, outputs[1]?.fd, undefined, selfTethered ? undefined : "ignore"] as const
      const launch = () => {
        const child = spawn(program, args, {
          cwd,
          env,
          detached: true,
          stdio: stdio.map((each) => each ?? "pipe")
        })
        for (const pipe of outputs) pipe?.handOver()
        const watched = watch(
          child,
          outputs.flatMap((pipe) => pipe?.reader ?? []),
          selfTethered ? 0 : undefined
        )
        child.stdin?.end(stdin)
        child.stdout?.on("data", onStdout)
        child.stderr?.on("data", onStderr)
        child.stdio[4]?.on("data", (chunk: Buffer) => selfTethered?.onReport(chunk.toString()))
        return watched
      }
      const { exited } = yield* Effect.acquireRelease(Effect.try({ try: launch, catch: failed }), ({ stop }) =>
        Effect.promise(stop)
      )
      return Effect.tryPromise({ try: () => exited, catch: failed })
    })
  return supervise(start, options)
}
