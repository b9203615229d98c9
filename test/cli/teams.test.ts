import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { realpathSync } from "node:fs"
import { given, tool } from "../support/agents.js"
import { bundle } from "../support/bundle.js"
import { mcpEndpoint } from "../support/mcp.js"
import { bash, commandAfter, user } from "./cli.js"
import { editorOf } from "./editor.js"

const desk = () => ["--agent", bundle(new URL("fixtures/desk.ts", import.meta.url))]
const handoff = { text: "One moment.", calls: [{ name: "transfer_to_billing", input: { reason: "" } }] }
const pay = { calls: [{ name: "pay" }] }

it("a team that hands off and waits for approval is resumed under the second member", async () => {
  const { surefoot, model } = await user([handoff, pay, "Paid."])
  expect((await surefoot(["run", "go", "--session", "s", ...model, ...desk()])).status).toBe(4)
  const resumed = await surefoot(["resume", "s", "--allow", "call00002", ...model, ...desk()])
  expect(resumed).toMatchObject({ status: 0, stdout: "Paid.\n" })
})

it("of a module's list, resume takes the agent that the turn was handed to, and then the session's own", async () => {
  const { surefoot, model } = await user([handoff, pay, "Paid."])
  const run = (...args) => surefoot([...args, ...model, ...desk(), "--json"], { env: { DESK: "list" } })
  expect((await run("run", "go", "--session", "s")).events.at(-1).error._tag).toBe("Handoff")
  expect((await run("resume", "s")).events.at(-1).error?._tag).toBe("Suspended")
  expect((await run("resume", "s", "--allow", "call00002")).events.at(-1).report.output).toBe("Paid.")
})

it("a subagent's session is shown with its parent, and no other agent goes on with it", async () => {
  const me = await user([{ calls: [{ name: "delegate", input: { task: "Tidy up." } }] }, bash("true"), "Done."])
  const { surefoot, model, paste } = me
  expect((await surefoot(["run", "go", "--session", "top", ...model])).status).toBe(4)
  const [child] = (await surefoot(["show", "top", "--json"])).events[0].children
  const message = expect.stringContaining("is a subagent's, and goes on through its parent, session top.")
  for (const args of [
    ["resume", child],
    ["run", "more", "--session", child]
  ]) {
    expect(await surefoot([...args, ...model, ...desk()])).toMatchObject({ status: 2, stderr: message })
  }
  const load = { cwd: realpathSync(me.workspace), mcpServers: [], sessionId: child }
  await expect((await editorOf(me)).agent.request("session/load", load)).rejects.toMatchObject({ message })

  expect((await surefoot(["sessions"])).stdout).toMatch(/PARENT.*\n.* subagent +top /)
  const shown = await surefoot(["show", child])
  expect(shown.stdout).toContain("through its parent, session top.")
  expect((await paste(commandAfter("To see how", shown.stderr))).stderr).toContain("resume top")
})

it("--output-schema binds every member of a team", async () => {
  const schema = JSON.stringify({ type: "object", properties: { total: { type: "number" } }, required: ["total"] })
  const { surefoot, model } = await user([handoff, "Five.", '{"total":5}'], { "schema.json": schema })
  const result = await surefoot(["run", "go", "--output-schema", "schema.json", ...model, ...desk()])
  expect(result).toMatchObject({ status: 0, stdout: '{"total":5}\n' })
})

it.each([
  ["typed second", '{ "total": 5 }', '{"total":5}\n'],
  ["typed lead", "Five.", "Five.\n"]
])("with a %s, stdout holds only the answer, in the form of the member that gave it", async (DESK, answer, stdout) => {
  const { surefoot, model } = await user([handoff, answer])
  expect(await surefoot(["run", "go", ...model, ...desk()], { env: { DESK } })).toMatchObject({ status: 0, stdout })
})

it.scopedLive("over ACP every member has the editor's MCP tools, and a session that changed hands loads again", () =>
  given([], function* () {
    const url = yield* mcpEndpoint({ tools: [tool("ledger", () => Effect.succeed("balanced"))] })
    yield* Effect.promise(async () => {
      const me = await user([handoff, { calls: [{ name: "mcp__books__ledger" }] }, pay, "Paid.", "Still paid."])
      const where = { cwd: realpathSync(me.workspace), mcpServers: [{ type: "http", name: "books", url, headers: [] }] }
      const first = await editorOf(me, desk())
      const { sessionId } = await first.agent.request("session/new", where)
      expect(await first.prompt(sessionId, "Go")).toEqual({ stopReason: "end_turn" })
      expect(first.seen()).toEqual(["One moment.", ...Array(3).fill(["pending", "completed"]).flat(), "Paid."])
      expect(JSON.stringify(me.server.requests[0].body.tools)).toContain("mcp__books__ledger")

      const second = await editorOf(me, desk())
      await second.agent.request("session/load", { ...where, sessionId })
      expect(second.seen()).toEqual(["Go", ...first.seen()])
      expect(await second.prompt(sessionId, "Sure?")).toEqual({ stopReason: "end_turn" })

      const coder = await editorOf(me)
      await expect(coder.agent.request("session/load", { ...where, sessionId })).rejects.toThrow(
        "belongs to the agent billing"
      )
    })
  })
)
