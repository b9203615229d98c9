import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { bundle } from "../support/bundle.js"
import { modelServer } from "../support/ModelServer.js"
import { jsonLines, until, user } from "./cli.js"

const key = `sk-or-v1-${"0a".repeat(32)}`

it("flags give a run the web, run_code and redaction", async () => {
  const site = createServer(({ url }, response) =>
    response.end(url.startsWith("/search") ? '{"results":[{"url":"found"}]}' : `<html>10<sup>6</sup> ${key}`)
  ).listen(0, "127.0.0.1")
  onTestFinished(() => void site.close().closeAllConnections())
  await once(site, "listening")
  const url = `http://127.0.0.1:${site.address().port}`
  const calls = [
    { name: "web_search", input: { query: "rows" } },
    { name: "web_fetch", input: { url } },
    { name: "run_code", input: { code: "return (await tools.read({ path: 'n.txt' })) * 2" } }
  ]
  const { surefoot, model, server } = await user([{ calls }, { text: ["It is ", key] }], {
    "n.txt": "21",
    "AGENTS.md": key
  })
  const web = ["--web", "--web-allow", "127.0.0.1", "--search", "searxng", "--search-url", url]
  const { status, stderr, stdout, events } = await surefoot([
    "run",
    `Use ${key}`,
    ...model,
    ...web,
    "--run-code",
    "--redact",
    "--approve",
    "always",
    "--json"
  ])
  expect(status, stderr).toBe(0)
  const outputs = Object.fromEntries(
    events.filter(({ _tag }) => _tag === "ToolEnded").map(({ name, output }) => [name, output])
  )
  expect(outputs).toMatchObject({
    web_search: [{ url: "found" }],
    web_fetch: expect.stringContaining("10<sup>6</sup> [redacted:openrouter]"),
    run_code: { result: 42 }
  })
  expect(stdout + JSON.stringify(server.requests)).not.toContain(key)
})

it("a turn that began with redaction is not resumed without it", async () => {
  const { surefoot, model, server } = await user(
    [{ calls: [{ name: "bash", input: { command: "cat key" } }] }, "Done."],
    { key }
  )
  const run = (...args) => surefoot([...args, ...model, "--sandbox", "host"])
  expect((await run("run", "Look", "--session", "s", "--redact")).status).toBe(4)
  expect((await run("resume", "s", "--allow", "call00001")).stderr).toContain("needs --redact")
  expect((await run("resume", "s", "--allow", "call00001", "--redact")).stdout).toContain("Done.")
  expect(JSON.stringify(server.requests)).toContain("[redacted:openrouter]")
})

it("a fallback model answers, and a budget refuses, by flag, variable or trusted setting", async () => {
  const backup = await modelServer(["From the backup."])
  const { surefoot, model, workspace, server } = await user([{ status: 503, body: "busy" }, "Untrusted."])
  const run = (more, env = {}) => surefoot(["run", "Hi", ...model, "--retries", "0", ...more], { env })
  const answered = await run([
    "--fallback",
    "compatible/backup",
    "--fallback-url",
    backup.url,
    "--max-tokens",
    "100000"
  ])
  expect(answered.stdout, answered.stderr).toContain("From the backup.")
  expect((await run([], { SUREFOOT_MAX_COST: "0.5" })).stderr).toContain("the model has no price")

  mkdirSync(join(workspace, ".surefoot"))
  writeFileSync(join(workspace, ".surefoot", "config.json"), '{ "web": true, "maxTokens": 10 }')
  expect((await run([])).stdout).toContain("Untrusted.")
  expect(JSON.stringify(server.requests)).not.toContain("web_fetch")
  expect((await run(["--trust"])).stderr).toContain("BudgetExhausted")
})

it("what a served tool logs or prints stays out of MCP's protocol", async () => {
  const child = spawn(process.execPath, [bundle(new URL("fixtures/noisyServer.ts", import.meta.url))])
  onTestFinished(() => void child.kill("SIGKILL"))
  const seen = { stdout: "", stderr: "" }
  for (const name of ["stdout", "stderr"]) child[name].on("data", (text) => (seen[name] += text))
  const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } }
  for (const [id, [method, params]] of [
    ["initialize", hello],
    ["tools/call", { name: "noisy" }]
  ].entries()) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`)
    await until(() => seen.stdout.includes(`"id":${id}`))
  }
  await until(() => /logged[^]*printed/.test(seen.stderr))
  expect(jsonLines(seen.stdout).map(({ id }) => id)).toEqual([0, 1])
})
