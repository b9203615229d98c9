import { realpathSync } from "node:fs"
import { expect, it } from "vitest"
import { bundle } from "../support/bundle.js"
import { until, user } from "./cli.js"
import { editorOf } from "./editor.js"

const claims = () => ["--agent", bundle(new URL("fixtures/claims.ts", import.meta.url)), "--sandbox", "host"]

it("a workflow is run, resumed and cancelled with no model", async () => {
  const { surefoot } = await user()
  const run = (session) => surefoot(["run", '{"amount":250}', "--session", session, ...claims()])
  expect(await run("s")).toMatchObject({ status: 4, stderr: expect.stringMatching(/✓ hold[^]*Pay 250\?/) })
  expect(await surefoot(["resume", "s", "--allow", "call00001:1", ...claims()])).toMatchObject({
    status: 0,
    stdout: '{"receipt":"paid 250"}\n'
  })

  await run("t")
  expect((await surefoot(["cancel", "t"])).stdout).toContain("has steps to compensate")
  expect((await surefoot(["resume", "t", ...claims()])).stderr).toMatch(/✓ hold#undo[^]*cancelled/)
  expect(await surefoot(["run", "--name", "none", ...claims()])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("claim, sweep")
  })
})

it("a workflow is enqueued, followed, and run by a worker's single pass", async () => {
  const { surefoot, start } = await user()
  const enqueue = (...args) => surefoot(["enqueue", "--name", "sweep", ...args, ...claims()])
  expect(await enqueue("--session", "now")).toMatchObject({ status: 0, stdout: "now\n" })
  expect((await enqueue("--at", "2099-01-31T09:00Z")).status).toBe(0)
  expect((await enqueue("--at", "2099-02-31T09:00Z")).status).toBe(2)
  const follower = start(["show", "now", "--follow"])
  await until(() => follower.seen.stdout.includes("suspended"))
  expect((await surefoot(["wake", "--once", ...claims()])).stdout).toBe("Woke 1 session.\n")
  expect(await follower.ended).toMatchObject({ status: 0, stdout: expect.stringContaining("✓ tidy") })
})

it("an editor runs a workflow for each message, and is asked for its approval", async () => {
  const me = await user()
  const editor = await editorOf(me, claims())
  const { sessionId } = await editor.agent.request("session/new", { cwd: realpathSync(me.workspace), mcpServers: [] })
  for (const amount of [250, 5]) {
    expect(await editor.prompt(sessionId, JSON.stringify({ amount }))).toEqual({ stopReason: "end_turn" })
    expect(editor.updates.at(-1).content[0].content.text).toBe(`{"receipt":"paid ${amount}"}`)
  }
  expect(editor.asked).toHaveLength(1)
})
