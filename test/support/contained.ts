import { spawn } from "node:child_process"
import { once } from "node:events"
import { createInterface } from "node:readline"
import { text } from "node:stream/consumers"
import { bundle, root } from "./bundle.js"
import { testDirectory } from "./directory.js"

/**
 * Runs a program under a cap on its heap, and gives the JSON lines that it wrote to descriptor 3. It is killed once it
 * has written none for `silence` milliseconds, which is how a loop that never yields is caught.
 */
export const contained = async (entry: URL, args: ReadonlyArray<string>, { heapMiB = 256, silence = 30_000 } = {}) => {
  const child = spawn(process.execPath, [`--max-old-space-size=${heapMiB}`, bundle(entry), ...args], {
    cwd: root,
    env: { ...process.env, TMPDIR: testDirectory() },
    stdio: ["ignore", "ignore", "pipe", "pipe"]
  })
  const lines = []
  const watchdog = setTimeout(() => child.kill("SIGKILL"), silence)
  createInterface(child.stdio[3]).on("line", (line) => (lines.push(JSON.parse(line)), watchdog.refresh()))
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "close")])
  clearTimeout(watchdog)
  const why = child.killed ? "It hung" : `It crashed with ${stderr.slice(0, 2000)}`
  return { lines, death: code === 0 ? undefined : `${why} after ${JSON.stringify(lines.at(-1))}` }
}
