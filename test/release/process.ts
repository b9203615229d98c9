import { buildSync } from "esbuild"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { fileURLToPath } from "node:url"

const answer = fileURLToPath(new URL("fixtures/answer.ts", import.meta.url))

/** The fixture as one module, in which `surefoot` and every other package are still to be resolved. */
const programOf = (fixture: URL) =>
  buildSync({
    stdin: {
      contents: `import * as fixture from ${JSON.stringify(fileURLToPath(fixture))}
        import { answer } from ${JSON.stringify(answer)}
        await answer(fixture)`,
      resolveDir: import.meta.dirname
    },
    bundle: true,
    packages: "external",
    format: "esm",
    platform: "node",
    write: false
  }).outputFiles[0].text

/**
 * Starts a process on the package in a folder: `built(release)`, or `root` for today's build. The fixture is a module
 * that exports a `layer`, and `commands`: functions from JSON to an effect that needs that layer.
 */
export const startProcess = (folder: string, fixture: URL, env: Record<string, string>) => {
  // A module on stdin resolves its imports from the working directory, where a package finds itself by name.
  const child = spawn(process.execPath, ["--input-type=module"], {
    cwd: folder,
    env,
    stdio: ["pipe", "inherit", "inherit", "ipc"]
  })
  child.stdin.end(programOf(fixture))
  const exited = once(child, "exit")
  const died = exited.then(([code, signal]) => ({ error: { _tag: "ProcessEnded", code, signal } }))

  const waiting = new Map()
  const replyTo = (id) => Promise.race([new Promise((resolve) => waiting.set(id, resolve)), died])
  child.on("message", (reply) => waiting.get(reply.id)(reply))
  const ready = replyTo("ready")

  return {
    /** Gives a command's value, or rejects with its encoded error. Any number may run at once. */
    call: async (command: string, ...args: Array<unknown>) => {
      await ready
      const id = waiting.size
      const replied = replyTo(id)
      // If it cannot be sent, the process has ended, and `died` says so.
      child.send({ id, command, args }, () => {})
      const reply = await replied
      if ("error" in reply) throw reply.error
      return reply.value
    },
    isAlive: () => child.exitCode === null && child.signalCode === null,
    kill: async () => {
      child.kill("SIGKILL")
      await exited
    }
  }
}
