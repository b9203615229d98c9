// A server written without the SDK, so that it can do what the SDK would not. Usage: plain-server.js MODE LOG
import { spawn } from "node:child_process"
import { appendFileSync } from "node:fs"
import { createInterface } from "node:readline"

const [mode, log] = process.argv.slice(2)
const note = (text) => appendFileSync(log, `${text}\n`)
const send = (message) => {
  if (mode === "noisy") process.stdout.write('starting up\n{"level":"info"}\nno newline here ')
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\r\n`)
}
const tool = (name, more) => ({ name, inputSchema: { type: "object" }, ...more })
const text = (text) => ({ content: [{ type: "text", text }] })
const modern = mode === "tasks" && { resultType: "complete", ttlMs: 0, cacheScope: "private" }
const when = "2026-01-01T00:00:00Z"
const task = (status, more) => ({
  taskId: "t",
  status,
  createdAt: when,
  lastUpdatedAt: when,
  ttlMs: null,
  pollIntervalMs: 1,
  ...more
})
const form = { message: "Which?", requestedSchema: { type: "object", properties: { pick: { type: "string" } } } }

note(`pid ${process.pid}`)
if (mode === "broken") {
  console.error(`bad token ${process.env.API_TOKEN}`)
  process.exit(3)
}
if (mode === "stubborn") {
  note(`pid ${spawn("sleep", ["600"], { stdio: "ignore" }).pid}`)
  process.on("SIGTERM", () => {})
  setInterval(() => {}, 1000)
}

let tools = [
  tool("look", { annotations: { readOnlyHint: true } }),
  tool("put", { annotations: { idempotentHint: true } }),
  tool("grow"),
  tool("hang"),
  tool("env")
]
if (mode === "names") tools = ["a.b", "a_b", "x".repeat(90)].map((name) => tool(name))
if (mode === "union") {
  const by = (key) => ({ type: "object", properties: { [key]: { type: "string" } }, required: [key] })
  tools = [
    tool("look"),
    tool("find", { inputSchema: { anyOf: [by("id"), by("name")] } }),
    tool("bad", { inputSchema: 7 })
  ]
}
let polls = 0
let picked

const methods = {
  ...(modern && {
    "server/discover": () => ({
      supportedVersions: ["2026-07-28"],
      capabilities: { tools: {}, extensions: { "io.modelcontextprotocol/tasks": {} } }
    }),
    "tasks/update": ({ inputResponses }) => ((picked = inputResponses.q.content.pick), {}),
    "tasks/get": () => {
      if (++polls < 3) return task("working")
      if (picked) return task("completed", { result: text(`picked ${picked}`) })
      return task("input_required", { inputRequests: { q: { method: "elicitation/create", params: form } } })
    }
  }),
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "plain", version: "1" },
    instructions: "Look before you put."
  }),
  ping: () => ({}),
  "tools/list": ({ cursor = "0" } = {}) => {
    if (mode === "loop") return { tools, nextCursor: "again" }
    if (mode !== "pages") return { tools }
    const next = Number(cursor) + 1
    return { tools: [tools[cursor]], ...(next < tools.length && { nextCursor: String(next) }) }
  },
  "tools/call": ({ name }) => {
    note(`call ${name}`)
    if (modern) return { ...task("working"), resultType: "task" }
    if (name === "hang") return undefined
    if (name === "env") return text(JSON.stringify(process.env))
    if (name === "grow") {
      tools = [...tools, tool("grown")]
      send({ method: "notifications/tools/list_changed" })
    }
    if (mode === "noisy") process.stderr.write("noise ".repeat(1_000_000), () => note("flooded"))
    return text(`ran ${name}`)
  }
}

if (modern) delete methods.initialize

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line)
  if (id === undefined) note(method)
  else if (mode === "mute") continue
  else if (methods[method]) {
    const result = methods[method](params)
    if (result) send({ id, result: { ...modern, ...result } })
  } else if (mode === "strict") process.exit(1)
  else send({ id, error: { code: -32601, message: "Method not found" } })
}
