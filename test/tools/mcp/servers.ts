import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { testDirectory } from "../../support/directory.js"

const here = (name) => fileURLToPath(new URL(name, import.meta.url))

export const everything = createRequire(import.meta.url).resolve(
  "@modelcontextprotocol/server-everything/dist/index.js"
)

export const linesOf = (log) => (existsSync(log) ? readFileSync(log, "utf8").split("\n").slice(0, -1) : [])

/** The hand-written stdio server in one of its modes, with what it has logged. */
export const plain = (mode, more = {}) => {
  const log = join(testDirectory(), "log")
  const lines = () => linesOf(log)
  return {
    server: { name: "s", approval: false, command: [process.execPath, here("plain-server.js"), mode, log], ...more },
    lines,
    pids: () => lines().flatMap((line) => (line.startsWith("pid ") ? Number(line.slice(4)) : []))
  }
}

/** The SDK's HTTP server as a process. It ends when this one does. */
export const startHttp = async (log, port = 0) => {
  const child = spawn(process.execPath, [here("sdk-server.js"), log, String(port)], {
    stdio: ["pipe", "pipe", "inherit"]
  })
  const [printed] = await once(child.stdout, "data")
  const kill = async () => child.kill("SIGKILL") && (await once(child, "exit"))
  return { port: Number(printed), url: `http://127.0.0.1:${Number(printed)}`, kill }
}

/** A zombie counts as gone: in a container, nothing may be there to collect it. */
export const isRunning = (pid) => {
  try {
    process.kill(pid, 0)
    return !existsSync("/proc") || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"))
  } catch {
    return false
  }
}
