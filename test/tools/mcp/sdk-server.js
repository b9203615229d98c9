// A loopback server on the official SDK. /2026 speaks that revision, and /2025 keeps sessions. Usage: sdk-server.js LOG [PORT]
import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node"
import { acceptedContent, createMcpHandler, inputRequired, McpServer } from "@modelcontextprotocol/server"
import { randomUUID } from "node:crypto"
import { appendFileSync } from "node:fs"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { z } from "zod"

const [log, port = 0] = process.argv.slice(2)
const note = (text) => appendFileSync(log, `${text}\n`)
const text = (text) => ({ content: [{ type: "text", text }] })

const build = () => {
  const server = new McpServer({ name: "sdk", version: "1" })
  server.registerTool("add", { inputSchema: z.object({ a: z.number(), b: z.number() }) }, ({ a, b }) => {
    note("call add")
    return text(String(a + b))
  })
  server.registerTool("hang", {}, async ({ mcpReq }) => {
    note("call hang")
    await mcpReq.notify({
      method: "notifications/progress",
      params: { progressToken: mcpReq._meta.progressToken, progress: 1 }
    })
    return new Promise(() => mcpReq.signal.addEventListener("abort", () => note("cancelled")))
  })
  server.registerTool("book", {}, ({ mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, "seat")
    note(mcpReq.inputResponses ? "answered book" : "call book")
    if (mcpReq.inputResponses) return text(answer ? `booked ${answer.seat} on ${mcpReq.requestState()}` : "declined")
    const seat = inputRequired.elicit({ message: "Which seat?", requestedSchema: z.object({ seat: z.string() }) })
    return inputRequired({ inputRequests: { seat }, requestState: "hold-1" })
  })
  server.registerTool("lost", {}, () => text("never"))
  return server
}

const modern = toNodeHandler(createMcpHandler(build))
const sessions = new Map()

/** The transport before Streamable HTTP, which the SDK no longer serves. */
let older
const serveOlder = async (request, response) => {
  if (request.method === "POST") return (older.onmessage(await json(request)), response.writeHead(202).end())
  response.writeHead(200, { "content-type": "text/event-stream" }).write("event: endpoint\ndata: /sse\n\n")
  const send = async (message) => void response.write(`data: ${JSON.stringify(message)}\n\n`)
  await build().connect((older = { start: async () => {}, close: async () => {}, send }))
}

const listener = createServer(async (request, response) => {
  if (request.url === "/2026") return modern(request, response)
  if (request.url === "/sse") return serveOlder(request, response)
  if (request.url === "/forget") return (sessions.clear(), response.end())
  if (request.url.startsWith("/locked"))
    return response.writeHead(401).end(`refused ${request.headers.authorization} ${request.url}`)
  const body = request.method === "POST" ? await json(request) : undefined
  const id = request.headers["mcp-session-id"]
  if (body?.params?.name === "lost") {
    note("call lost")
    sessions.clear()
  }
  if (id && !sessions.has(id)) return response.writeHead(404).end()
  if (id) return sessions.get(id).handleRequest(request, response, body)
  const transport = new NodeStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => (note("session"), void sessions.set(id, transport))
  })
  await build().connect(transport)
  await transport.handleRequest(request, response, body)
}).listen(Number(port), "127.0.0.1", () => console.log(listener.address().port))

process.stdin.resume().on("end", () => process.exit())
