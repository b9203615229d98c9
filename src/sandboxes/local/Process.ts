import * as Effect from "effect/Effect"
import { type ChildProcess, spawn } from "node:child_process"
import type { Socket } from "node:net"
import { SandboxFailed } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import type { CommandResult } from "../../services/Sandbox.js"
import { type CommandOptions, type Sink, supervise } from "./Command.js"
import { inputFile, outputPipe } from "./Stdio.js"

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

/**
 * Runs its arguments beside a watcher that reads descriptor 3. Only we hold the other end, so it closes when we stop
 * the command and when we die, even by SIGKILL. The watcher then kills the process group and, where /proc lists them,
 * the session's other groups, which `timeout` and `set -m` make.
 *
 * When the program ends, the shell kills what is left of the group, itself included, since we might die before we could.
 * So the status comes back on descriptor 3.
 */
export const tether = `
{
  trap '' HUP INT TERM
  read -r _ <&3
  for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" || continue
    set -- \${line##*) }
    [ "$4" = $$ ] && [ "$3" != $$ ] && kill -9 "-$3"
  done
  kill -9 0
} >/dev/null 2>&1 &
(exec "$@" 3<&-)
status=$?
{ kill -9 $!; wait $!; } 2>/dev/null
trap '' PIPE
echo $status 2>/dev/null >&3
kill -9 0`

/** Follows a tethered program. Once its descriptor 3 has closed, this gives its exit status, or `null` if it has none. */
export const statusOf = (child: ChildProcess): (() => number | null) => {
  let said = ""
  child.stdio[3]?.on("data", (chunk: Buffer) => (said += chunk.toString()))
  return () => child.exitCode ?? (said === "" ? null : Number(said))
}

const watcherMillis = 2000
const drainMillis = 100

const toSandboxFailed = (program: string, cwd: string, cause: unknown): SandboxFailed =>
  new SandboxFailed({ reason: "exec", message: `${program} could not start in ${cwd}: ${messageOf(cause)}`, cause })

/** Kills the process group that a detached child leads. */
export const killGroup = ({ pid }: ChildProcess): void => {
  try {
    if (pid !== undefined) process.kill(-pid, "SIGKILL")
  } catch {
    // The group is empty already.
  }
}

/** The timers here wait for the operating system, so they are real ones even under `TestClock`. */
const watch = (child: ChildProcess, readers: ReadonlyArray<Socket>, graceMillis: number) => {
  const pipes = [...child.stdio, ...readers]
  let timer: NodeJS.Timeout | undefined
  const closed = [child, ...readers].map((each) => new Promise((resolve) => each.once("close", resolve)))
  const status = statusOf(child)
  const said = new Promise((resolve) => child.stdio[3]?.once("close", resolve))
  const exited = new Promise<number | null>((resolve, reject) =>
    child.once("exit", (code) => resolve(code ?? said.then(status))).once("error", reject)
  )
  child.once("exit", () => {
    clearTimeout(timer)
    killGroup(child)
    // A daemon that left the group may hold the pipes for ever. What was written before the exit is read by then.
    timer = setTimeout(() => setImmediate(() => pipes.forEach((pipe) => pipe?.destroy())), drainMillis)
  })
  // An interrupt may come before anything waits for the exit.
  exited.catch(() => {})
  // A command may end without reading its input.
  for (const pipe of pipes) pipe?.on("error", () => {})
  const stop = async () => {
    child.stdio[3]?.destroy()
    timer ??= setTimeout(() => killGroup(child), graceMillis)
    await Promise.all(closed)
    clearTimeout(timer)
  }
  return { exited, stop }
}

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
  const [program, ...args] = selfTethered ? argv : (["/bin/sh", "-c", tether, "sh", ...argv] as const)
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
          selfTethered ? 0 : watcherMillis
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
