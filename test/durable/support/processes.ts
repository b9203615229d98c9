import { spawn } from "node:child_process"
import { once } from "node:events"
import { createInterface } from "node:readline"
import { onTestFinished } from "vitest"

/** Starts a bundled program that prints lines of JSON. It is killed when the test ends. */
export const start = (program: string, ...args: Array<string>) => {
  const child = spawn(process.execPath, [program, ...args])
  onTestFinished(() => void child.kill("SIGKILL"))
  let stderr = ""
  child.stderr.on("data", (chunk) => (stderr += chunk))
  const closed = once(child, "close").then(([code, signal]) => ({ code, signal, stderr }))
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  return {
    child,
    closed,
    send: (line: string) => void child.stdin.write(`${line}\n`),
    /** The next line, or nothing once the program has ended. */
    next: async () => {
      const { done, value } = await lines.next()
      return done ? undefined : JSON.parse(value)
    }
  }
}
