import { execFile, fork, spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import { promptOf } from "./plays.js"

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url))
const now = () => Number(process.hrtime.bigint()) / 1e6

/** No key or proxy of the caller's, and every peer's switch for telemetry and tracing. */
const environment = (directory) => ({
  PATH: process.env.PATH,
  HOME: directory,
  NODE_ENV: "production",
  DO_NOT_TRACK: "1",
  LANGSMITH_TRACING: "false",
  MASTRA_TELEMETRY_DISABLED: "1",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  OTEL_SDK_DISABLED: "true",
  PI_OFFLINE: "1"
})

export const startServer = async () => {
  const child = fork(pathOf("server.js"))
  const [port] = await once(child, "message")
  const url = `http://127.0.0.1:${port}`
  return { url, seen: async (token) => (await fetch(`${url}/seen/${token}`)).json(), stop: () => child.disconnect() }
}

/** Gives `use` an empty directory and a token of its own. The server reads a fault's name from the token. */
export const withPlace = async (name, use) => {
  const directory = mkdtempSync(join(tmpdir(), "surefoot-bench-"))
  try {
    return await use({ directory, token: `${name}-${randomUUID()}` })
  } finally {
    rmSync(directory, { recursive: true, force: true })
  }
}

/** Asked from outside, since a busy process may never get to answer. */
const usageOf = async (pid) => {
  const { stdout } = await promisify(execFile)("ps", ["-o", "time=,rss=", "-p", String(pid)])
  const [time, resident] = stdout.trim().split(/\s+/)
  return { cpu: time.split(":").reduce((sum, part) => sum * 60 + Number(part), 0) * 1000, memory: resident / 1024 }
}

/**
 * Gives the job's figures, or `{ failed }`, or `{ capped }` with what it had used when it passed a cap: `cpu` seconds
 * of work, or `wall` seconds in all.
 */
export const runWorker = async (server, { module, options }, job, place, cap) => {
  const task = JSON.stringify({ contender: module, options, job, url: server.url, ...place })
  const child = fork(pathOf("worker.js"), [task], {
    env: environment(place.directory),
    execArgv: [...process.execArgv, "--expose-gc"],
    stdio: ["ignore", "ignore", "pipe", "ipc"]
  })
  let [complaint, began, result] = ["", 0, undefined]
  child.stderr.on("data", (text) => (complaint = (complaint + text).slice(-2000)))
  const deadline = now() + cap.wall * 1000
  let memory = 0
  const check = (used) => {
    memory = Math.max(memory, used.memory)
    if (used.cpu - began < cap.cpu * 1000 && now() < deadline) return
    result ??= { capped: { cpu: used.cpu - began, memory } }
    child.kill("SIGKILL")
  }
  // `ps` fails for a process that has just ended.
  const watch = setInterval(() => usageOf(child.pid).then(check, () => undefined), 5000)
  child.on("message", (message) => (message.figures ? (result ??= message.figures) : (began = message.began)))
  child.on("exit", () => clearInterval(watch))
  const [status, signal] = await once(child, "close")
  return result ?? { failed: complaint || `It ended with ${signal ?? status}.` }
}

const runCli = async (server, { folder = "." }, { play, size }, { directory, token }, capSeconds) => {
  const { bin } = JSON.parse(readFileSync(pathOf("../../../package.json"), "utf8"))
  const flags = ["--model", "compatible/scripted", "--base-url", `${server.url}/v1`, "--json"]
  const child = spawn(
    process.execPath,
    [pathOf(`../../../${folder}/${bin.surefoot}`), "run", promptOf(play, size, token), ...flags],
    {
      cwd: directory,
      env: environment(directory),
      stdio: ["ignore", "ignore", "inherit"],
      timeout: capSeconds * 1000
    }
  )
  const [status] = await once(child, "close")
  return status === 0 ? {} : { failed: `It ended with ${status}.` }
}

/** One sample. For start-up, it is the time from the spawn until the server has the first request. */
export const sample = (server, contender, job, capSeconds) =>
  withPlace("run", async (place) => {
    const spawned = now()
    const figures = await (contender.module
      ? runWorker(server, contender, job, place, { cpu: capSeconds, wall: 20 * capSeconds })
      : runCli(server, contender, job, place, capSeconds))
    if (job.kind !== "start" || Object.keys(figures).length > 0) return figures
    return { wall: (await server.seen(place.token)).firstAt - spawned }
  })
