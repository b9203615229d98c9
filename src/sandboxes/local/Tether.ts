import type { ChildProcess } from "node:child_process"
import type { Socket } from "node:net"

/**
 * Runs its arguments beside a watcher that reads descriptor 3. Only we hold the other end, so it closes when we stop
 * the command and when we die, even by SIGKILL. The watcher then kills the process group and, where /proc lists them,
 * the session's other groups, which `timeout` and `set -m` make.
 *
 * When the program ends, the shell kills what is left of the group, itself included, since we might die before we could.
 * So the status comes back on descriptor 3.
 */
const tether = `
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

/** The command that runs `argv` on the tether. Spawn it detached, with a pipe on descriptor 3. */
export const tethered = (argv: ReadonlyArray<string>): readonly [string, ...Array<string>] => [
  "/bin/sh",
  "-c",
  tether,
  "sh",
  ...argv
]

const watcherMillis = 2000
const drainMillis = 100

/** Kills the process group that a detached child leads. */
const killGroup = ({ pid }: ChildProcess): void => {
  try {
    if (pid !== undefined) process.kill(-pid, "SIGKILL")
  } catch {
    // The group is empty already.
  }
}

export interface Watched {
  /** The program's exit status, or `null` if it has none. It rejects if the program could not start. */
  readonly exited: Promise<number | null>
  /** The program has gone, and all of its output has been read. This gives the exit status too. */
  readonly closed: Promise<number | null>
  /** Cuts the tether, and waits until it is closed. The group is killed if that takes longer than the grace. */
  readonly stop: () => Promise<void>
}

/**
 * Follows a tethered program, and kills what is left of its group when it exits. `readers` are its pipes that Node did
 * not make. The timers here wait for the operating system, so they are real ones even under `TestClock`.
 */
export const watch = (
  child: ChildProcess,
  readers: ReadonlyArray<Socket> = [],
  graceMillis = watcherMillis
): Watched => {
  const pipes = [...child.stdio, ...readers]
  const lifeline = child.stdio[3]
  let timer: NodeJS.Timeout | undefined
  let said = ""
  lifeline?.on("data", (chunk: Buffer) => (said += chunk.toString()))
  const status = () => child.exitCode ?? (said === "" ? null : Number(said))
  const reported = new Promise((resolve) => lifeline?.once("close", resolve))
  const exited = new Promise<number | null>((resolve, reject) =>
    child.once("exit", (code) => resolve(code ?? reported.then(status))).once("error", reject)
  )
  const closings = [child, ...readers].map((each) => new Promise((resolve) => each.once("close", resolve)))
  const closed = Promise.all(closings).then(() => {
    clearTimeout(timer)
    return status()
  })
  child.once("exit", () => {
    clearTimeout(timer)
    killGroup(child)
    // A daemon that left the group may hold the pipes for ever. What was written before the exit is read by then.
    timer = setTimeout(() => setImmediate(() => pipes.forEach((pipe) => pipe?.destroy())), drainMillis)
  })
  // An interrupt may come before anything waits for the exit.
  exited.catch(() => {})
  // A program may end without reading its input.
  for (const pipe of pipes) pipe?.on("error", () => {})
  const stop = async () => {
    lifeline?.destroy()
    timer ??= setTimeout(() => killGroup(child), graceMillis)
    await closed
    clearTimeout(timer)
  }
  return { exited, closed, stop }
}
