import { Effect } from "effect"
import { join } from "node:path"
import { Agent, Answer, Run } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import { expect, it } from "vitest"
import { tool } from "../support/agents.js"
import { bundle } from "../support/bundle.js"
import { user } from "./cli.js"

const refunds = () => ["--agent", bundle(new URL("fixtures/refunds.ts", import.meta.url))]
const context = ["--context", '{"since":"2020-06-01T00:00:00.000Z"}']
const refund = { calls: [{ name: "refund" }] }

it("a turn gets --context, and show says who approved and who signalled", async () => {
  const { surefoot, model } = await user([refund, "Done."])
  const run = (...args) => surefoot([...args, ...model, ...refunds()])
  expect(await run("run", "go")).toMatchObject({ status: 2, stderr: expect.stringContaining("--context JSON") })
  expect((await run("run", "go", "--context", "{")).stderr).toContain("--context must be JSON")
  expect((await run("run", "go", "--context", "{}")).stderr).toContain("--context does not fit")
  expect((await run("run", "go", "--session", "s", ...context)).status).toBe(4)
  await run("resume", "s", "--allow", "call00001", "--actor", "manager", ...context)
  expect((await surefoot(["signal", "s", "cleared", "--payload", "5", "--actor", "bank"])).status).toBe(0)
  const { events } = await run("resume", "s", "--json")
  expect(events.find(({ _tag }) => _tag === "ToolEnded").output).toBe("2020 5")
  const { stdout } = await surefoot(["show", "s"])
  expect(stdout).toMatch(/manager +approved call00001/)
  expect(stdout).toMatch(/bank +signalled cleared/)
}, 180_000)

it("--allow with a call's id does not allow the other input that it is asked for again with", async () => {
  const { surefoot, model } = await user([refund])
  const run = (...args) => surefoot([...args, ...model, ...refunds()], { env: { FEE: "1" } })
  await surefoot(["run", "go", "--session", "s", ...model, ...refunds(), ...context])
  expect((await run("resume", "s", "--allow", "call00001")).stderr).toContain("call00001~2")
  expect(await run("resume", "s", "--allow", "call00001")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('now with {"fee":9}')
  })
}, 180_000)

it("a grant is shown and revoked, actors are recorded, and sessions are listed by tenant", async () => {
  const { surefoot, home } = await user()
  const path = join(home, "store.db")
  const agent = Agent.make({ name: "desk", tools: [tool("pay", () => Effect.interrupt, { approval: true })] })
  await Effect.gen(function* () {
    yield* Run.prompt(agent, "Hi", { session: "other", tenant: "globex" })
    yield* Effect.flip(Run.prompt(agent, "Pay", { session: "s", tenant: "acme" }))
    const { requests } = yield* Effect.flip(Run.resume(agent, "s"))
    yield* Effect.exit(
      Run.resume(agent, "s", { answers: { [requests[0].request]: Answer.allow({ forSession: true }) } })
    )
  }).pipe(
    Effect.provide(Sqlite.layer({ path })),
    Effect.provide(Scripted.make(["Hi.", Scripted.call("pay")]).layer),
    Effect.runPromise
  )
  const run = (...args) => surefoot([...args, "--store", path])
  expect((await run("sessions", "--tenant", "acme", "--json")).events.map(({ session }) => session)).toEqual(["s"])
  expect((await run("show", "s")).stdout).toMatch(/Allowed for the session.*\n +pay +of desk/)
  expect((await run("reconcile", "s", "call00001", "--not-run", "--actor", "finance")).status).toBe(0)
  expect((await run("revoke", "s", "pay", "--actor", "manager")).status).toBe(0)
  expect((await run("revoke", "s", "pay")).status).toBe(2)
  await run("cancel", "s", "--actor", "clerk")
  const { stdout } = await run("show", "s")
  expect(stdout).toMatch(/finance +reconciled call00001 as not run\n.*manager +revoked pay\n.*clerk +cancelled/)
  expect(stdout).not.toContain("Allowed for the session")
}, 180_000)
