import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client"
import { toNodeHandler } from "@modelcontextprotocol/node"
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio"
import { Effect } from "effect"
import { once } from "node:events"
import { createServer } from "node:http"
import { PassThrough } from "node:stream"
import * as McpServer from "surefoot/server/McpServer"
import { paced } from "./paced.js"

const clientOn = (transport, mode, answer?) =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const client = new Client(
        { name: "test", version: "1" },
        { versionNegotiation: { mode }, capabilities: answer && { elicitation: { form: {} } } }
      )
      if (answer) client.setRequestHandler("elicitation/create", ({ params }) => answer(params))
      await client.connect(transport)
      return client
    }),
    (client) => Effect.promise(() => client.close())
  )

/** Serves on a pair of streams, and gives the official client. `answer` takes its elicitations, and `pace` delays each read. */
export const overStreams = (mode, pace?) => (options, answer?) =>
  Effect.gen(function* () {
    const [input, output] = [new PassThrough(), new PassThrough()]
    yield* Effect.forkScoped(McpServer.stdio(options, { input, output }))
    // It only frames messages, so it serves either end of a pair of streams.
    return yield* clientOn(new StdioServerTransport(paced(output, pace), input), mode, answer)
  })

/** Serves on loopback until the scope closes, and gives the URL. */
export const mcpEndpoint = (options) =>
  Effect.gen(function* () {
    const server = createServer(toNodeHandler({ fetch: yield* McpServer.handler(options) })).listen(0, "127.0.0.1")
    yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
    yield* Effect.promise(() => once(server, "listening"))
    return `http://127.0.0.1:${server.address().port}`
  })

export const overHttp = (options, answer?) =>
  Effect.flatMap(mcpEndpoint(options), (url) =>
    clientOn(new StreamableHTTPClientTransport(new URL(url)), "auto", answer)
  )
