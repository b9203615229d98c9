import { Effect, Layer, Redacted } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { chmodSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Answer, Run } from "surefoot"
import * as Postgres from "surefoot/stores/Postgres"
import { storeContract } from "surefoot/testing"
import { expect, it, onTestFinished } from "vitest"
import { agentOf, echo, tool } from "../durable/support/scene.js"
import { testDirectory } from "../support/directory.js"
import { describeWith, program } from "../support/needs.js"
import { freePort } from "../support/port.js"
import { describePostgres, password } from "../support/postgres.js"
import { connect, eventually, failure, run } from "./support/harness.js"

/** Starts PgBouncer before a database until the test ends, with its defaults but for the mode, and gives its URL. */
const bounce = async (url) => {
  const [directory, port, target] = [testDirectory(), await freePort(), new URL(url)]
  chmodSync(directory, 0o755)
  writeFileSync(join(directory, "users"), `"surefoot" "${password}"\n`)
  const settings = [
    "[databases]",
    `* = host=127.0.0.1 port=${target.port}`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_file = users",
    "pool_mode = transaction"
  ]
  writeFileSync(join(directory, "settings"), settings.join("\n"))
  // It refuses to run as root.
  const user = process.getuid() === 0 && { uid: 65534, gid: 65534 }
  const child = spawn("pgbouncer", ["settings"], { ...user, cwd: directory, stdio: ["ignore", "ignore", "pipe"] })
  const exited = once(child, "exit")
  onTestFinished(() => (child.kill("SIGKILL"), exited))
  let log = ""
  child.stderr.on("data", (chunk) => (log += chunk))
  await eventually(() => expect(log).toContain("process up"))
  return url.replace(`:${target.port}/`, `:${port}/`)
}

describeWith("PgBouncer", program("pgbouncer"), "PgBouncer in transaction mode", () =>
  describePostgres("before the PostgreSQL store", ({ server }) => {
    const pooled = async (options = {}) =>
      Postgres.layer({ url: Redacted.make(await bounce(await server().database())), poll: "50 millis", ...options })

    it("keeps the store's contract", async () => {
      const layer = await pooled()
      for (const { run: check } of storeContract(layer)) await run(check)
    })

    it("lets one node go on with a turn that another began, and a third follow it", async () => {
      const layer = await pooled()
      const refund = tool("refund", undefined, { approval: true })
      const on = (effect) => run(Effect.provide(effect, Layer.merge(echo().layer, layer)))
      const { requests } = await on(Effect.flip(Run.prompt(agentOf(refund), "+refund", { session: "s" })))
      const { follow, store } = await connect(layer)
      const { length } = await run(store.read("s"))
      const next = await follow(store.changes("s", length))
      const report = await on(Run.resume(agentOf(refund), "s", { answers: { [requests[0].request]: Answer.allow() } }))
      expect([report.text, refund.keys.length, (await next()).seq]).toEqual(["refund", 1, length + 1])
    })

    it("still has a transaction's wait for a lock bounded", async () => {
      const layer = await pooled({ timeout: "1 second" })
      const [here, there] = [await connect(layer), await connect(layer)]
      const refused = Effect.promise(() => failure(there.database.transaction("pool", Effect.void)))
      expect(await run(here.database.transaction("pool", refused))).toMatchObject({ reason: "locked" })
    })
  })
)
