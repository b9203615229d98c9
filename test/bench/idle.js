// What idle event streams cost `surefoot serve` on SQLite, each at the end of a session of 200 turns.
// Usage: node test/bench/idle.js [STREAMS] [SESSIONS]. The streams are spread evenly over the sessions.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import { request } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { Run, Session, Store } from "../../dist/index.js"
import * as Sqlite from "../../dist/stores/Sqlite.js"
import { Scripted } from "../../dist/testing/index.js"
import agent from "./harness/served.js"

const [streams = 10_000, sessions = 1000] = process.argv.slice(2).map(Number)
const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url))

/** Runs one chat, copies its journal to each session, and gives the cursor of its last event. */
const fill = (path) =>
  Effect.gen(function* () {
    const turn = Run.prompt(agent, "A question of some length. ".repeat(4), { session: "chat" })
    yield* Effect.repeatN(turn, 199)
    const store = yield* Store
    const entries = yield* store.read("chat")
    const summary = { status: "completed", agent: agent.name, title: "", needsPerson: false }
    for (let number = 0; number < sessions; number++)
      yield* Effect.scoped(Effect.flatMap(store.open(`s${number}`), (journal) => journal.append(entries, { summary })))
    return (yield* Effect.flatten(Stream.runLast(Session.events("chat", { follow: false })))).cursor
  }).pipe(
    Effect.provide(Sqlite.layer({ path })),
    Effect.provide(Scripted.make(() => "A reply of some length. ".repeat(8)).layer),
    Effect.runPromise
  )

const home = mkdtempSync(join(tmpdir(), "surefoot-bench-"))
const store = join(home, "sessions.db")
const after = await fill(store)
const flags = ["--store", store, "--model", "llamacpp/unused", "--sandbox", "host", "--port", "0", "--json"]
const child = spawn(
  process.execPath,
  [pathOf("../../dist/cli/surefoot.js"), "serve", "--agent", pathOf("harness/served.js"), ...flags],
  { cwd: home, env: { PATH: process.env.PATH, HOME: home }, stdio: ["ignore", "pipe", "inherit"] }
)
const proc = (name) => readFileSync(`/proc/${child.pid}/${name}`, "utf8")
const cpuSeconds = () => {
  const [user, system] = proc("stat").split(") ")[1].split(" ").slice(11)
  return (Number(user) + Number(system)) / 100
}
const open = []
try {
  const { url, token } = JSON.parse((await once(child.stdout, "data"))[0])
  const headers = { authorization: `Bearer ${token}` }
  const before = cpuSeconds()
  let next = 0
  let spoiled = 0
  const client = async () => {
    while (next < streams) {
      const sent = request(`${url}/v1/sessions/s${next++ % sessions}/events?after=${after}`, { headers, agent: false })
      const [response] = await once(sent.end(), "response")
      // An idle stream carries only comments.
      response.on("data", (bytes) => /[^:\n]/.test(bytes) && spoiled++).on("end", () => spoiled++)
      open.push(response)
    }
  }
  await Promise.all(Array.from({ length: 50 }, client))
  // A stream sends its headers before it reads the store.
  await sleep(3000)
  const cpu = cpuSeconds() - before
  const peak = /VmHWM:\s*(\d+)/.exec(proc("status"))[1] / 1024
  console.log(
    `${open.length} streams on ${sessions} sessions: ${cpu.toFixed(1)} s of CPU, ${peak.toFixed(0)} MB at the peak`
  )
  if (spoiled > 0) console.log(`${spoiled} times, a stream ended or carried an event`)
  if (spoiled > 0 || cpu > 15 || peak > 500) process.exitCode = 1
} finally {
  for (const response of open) response.destroy()
  child.kill()
  await once(child, "close")
  rmSync(home, { recursive: true, force: true })
}
