import { Effect } from "effect"
import { join } from "node:path"
import { Agent, Run } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import { expect, it } from "vitest"
import { user } from "./cli.js"

it("spending and sessions show what each tenant spent, and an archive leaves the index out", async () => {
  const { surefoot, home } = await user()
  expect(await surefoot(["spending"])).toMatchObject({
    status: 0,
    stdout: "",
    stderr: "There is no spending to report.\n"
  })

  const path = join(home, "store.db")
  const usage = { inputTokens: 1200, outputTokens: 30 }
  const model = Scripted.make([1.5, 2, null].map((cost) => ({ text: "Hi", usage, cost })))
  await Effect.forEach(["acme", "acme", undefined], (tenant) =>
    Run.prompt(Agent.make({ name: "desk" }), "Hi", { tenant })
  ).pipe(Effect.provide(Sqlite.layer({ path })), Effect.provide(model.layer), Effect.runPromise)
  const run = (...args) => surefoot([...args, "--store", path])
  expect((await run("spending", "--by", "tenant,agent")).stdout.split("\n")).toEqual([
    "TENANT  AGENT  REPLIES  TOKENS IN  TOKENS OUT  COST",
    "-       desk   1        1,200      30          unpriced",
    "acme    desk   2        2,400      60          $3.50",
    "Total          3        3,600      90          $3.50 and 1 unpriced",
    ""
  ])
  expect(
    JSON.parse((await run("spending", "--tenant", "acme", "--from", "2020-01-01", "--json")).stdout)
  ).toMatchObject({
    total: { replies: 2, cost: 3.5 }
  })
  for (const flag of ["--by=owner", "--to=2026-02-30"]) expect((await run("spending", flag)).status).toBe(2)
  expect((await run("sessions")).stdout).toMatch(/TENANT +COST +PROMPT\n.* unpriced +Hi\n.* acme +\$2\.00 +Hi\n/)

  const exported = await run("export", "--all", "-")
  expect([exported.status, exported.stderr, exported.stdout.includes("spending")]).toEqual([0, "", false])
})
