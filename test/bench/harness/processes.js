import { execFileSync, fork, spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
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
const cpuOfProcess = (pid) => {
  const time = execFileSync("ps", ["-o", "time=", "-p", String(pid)], { encoding: "utf8" })
  return time.split(":").reduce((sum, part) => sum * 60 + Number(part), 0) * 1000
}

/** Gives the job's figures, or `{ failed }`, or `{ capped }` with the CPU time that it had used when it was stopped. */
export const runWorker = async (server, { module, options }, job, place, capSeconds) => {
  const task = JSON.stringify({ contender: module, options, job, url: server.url, ...place })
  const child = fork(pathOf("worker.js"), [task], {
    env: environment(place.directory),
    execArgv: [...process.execArgv, "--expose-gc"],
    stdio: ["ignore", "ignore", "pipe", "ipc"]
  })
  let [complaint, began, result] = ["", 0, undefined]
  child.stderr.on("data", (text) => (complaint = (complaint + text).slice(-2000)))
  const cap = setTimeout(() => {
    result = { capped: Math.max(cpuOfProcess(child.pid) - began, 0) }
    child.kill("SIGKILL")
  }, capSeconds * 1000)
  child.on("message", (message) => {
    if (message.figures) result ??= message.figures
    else {
      began = message.began
      cap.refresh()
    }
  })
  child.on("exit", () => clearTimeout(cap))
  const [status, signal] = await once(child, "close")
  return result ?? { failed: complaint || `It ended with ${signal ?? status}.` }
}

const runCli = async (server, { play, size }, { directory, token }, capSeconds) => {
  const { bin } = JSON.parse(readFileSync(pathOf("../../../package.json"), "utf8"))
  const flags = ["--model", "compatible/scripted", "--base-url", `${server.url}/v1`, "--json"]
  const child = spawn(
    process.execPath,
    [pathOf(`../../../${bin.surefoot}`), "run", promptOf(play, size, token), ...flags],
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
      ? runWorker(server, contender, job, place, capSeconds)
      : runCli(server, job, place, capSeconds))
    if (job.kind !== "start" || Object.keys(figures).length > 0) return figures
    return { wall: (await server.seen(place.token)).firstAt - spawned }
  })
