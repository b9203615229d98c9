import * as Effect from "effect/Effect"
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { onTestFinished } from "vitest"
import { chat } from "./dialects/chat.js"
import { checkConversation, checkStrings, type Said, type Seen, Refusal } from "./dialects/Dialect.js"
import { gemini } from "./dialects/gemini.js"
import { messages } from "./dialects/messages.js"
import { responses } from "./dialects/responses.js"

/**
 * A model's server on loopback that speaks all four wires, and answers 400 to whatever a vendor would refuse.
 *
 *     const server = await modelServer([{ calls: [{ name: "read", input: { path: "a" } }] }, "Done."])
 *     Model.layer("compatible/test", { baseUrl: server.url })     // or: --model compatible/test --base-url URL
 *     server.requests[1].messages.at(-1)                          // { role: "tool", id, text }
 *
 * A script is a list of replies, played in order, or a function of the request, which may be async.
 */
export type Script = ReadonlyArray<Reply> | ((request: Request) => Reply | Promise<Reply>)

/** Text; a model's reply; an HTTP answer of your own; or a function that writes the response itself. */
export type Reply = string | ModelSays | Http | ((response: ServerResponse) => void)

/** How a response ends: cleanly, with a reset, never, or never but with keep-alives. */
export type Ending = "close" | "reset" | "stall" | "pings"

export interface ModelSays {
  /** A list is sent as one delta for each item. */
  text?: string | ReadonlyArray<string>
  reasoning?: string
  /** `arguments` is sent as it is, in place of `input`. */
  calls?: ReadonlyArray<{ name: string; input?: unknown; arguments?: string; id?: string }>
  /** Addresses that the text cites. */
  sources?: ReadonlyArray<string>
  finish?: "stop" | "length" | "filter"
  usage?: { input: number; output: number; cached?: number }
  /** Sends the content, and then ends in this way with no finish. */
  fault?: Ending
}

export interface Http {
  status?: number
  headers?: Record<string, string>
  /** An object is sent as JSON, and anything else as an event stream. */
  body: string | Uint8Array | object
  end?: Ending
}

export interface Request extends Seen {
  /** Counted from 0, over the requests that were not refused. */
  index: number
  wire: keyof typeof dialects
  path: string
  headers: IncomingHttpHeaders
  // eslint-disable-next-line @typescript-eslint/no-explicit-any
  body: any
  /** The client's port, which tells one connection from another. */
  port: number
  /** Settles when the response has ended or its socket has closed. */
  closed: Promise<void>
}

const dialects = { chat, responses, messages, gemini }

/** An event stream of these frames. */
export const sse = (...frames: ReadonlyArray<unknown>) =>
  frames
    .map((frame) => {
      const type = (frame as { type?: string }).type
      return `${type ? `event: ${type}\n` : ""}data: ${typeof frame === "string" ? frame : JSON.stringify(frame)}\n\n`
    })
    .join("")

const send = (response: ServerResponse, { status = 200, headers, body, end = "close" }: Http) => {
  const raw = typeof body === "string" || body instanceof Uint8Array
  const bytes = raw ? body : JSON.stringify(body)
  response.writeHead(status, { "content-type": raw ? "text/event-stream" : "application/json", ...headers })
  if (end === "close") return void response.end(bytes)
  response.flushHeaders()
  response.write(bytes, () => end === "reset" && response.destroy())
  if (end !== "pings") return
  const timer = setInterval(() => response.write(": ping\n\n"), 5)
  response.on("close", () => clearInterval(timer))
}

const saidIn = ({ text = [], calls = [], ...reply }: ModelSays, { index, wire, body, path }: Request): Said => ({
  model: body.model ?? /models\/(.*):/.exec(path)?.[1],
  text: typeof text === "string" ? [text] : text,
  reasoning: reply.reasoning,
  sources: reply.sources ?? [],
  calls: calls.map((call, position) => ({
    id: call.id ?? `${dialects[wire].idPrefix}${index}_${position}`,
    name: call.name,
    arguments: call.arguments ?? JSON.stringify(call.input ?? {})
  })),
  finish: reply.finish ?? "stop",
  usage: { input: 10, output: 5, cached: 0, ...reply.usage }
})

/** Starts a server that you must `close`. */
export const startModelServer = async (script: Script) => {
  const requests: Array<Request> = []
  /** Why each refused request was refused. */
  const refusals: Array<string> = []
  const waiters: Array<() => void> = []

  const answer = async (incoming: IncomingMessage, response: ServerResponse) => {
    const closed = new Promise<void>((resolve) => response.on("close", resolve))
    const path = incoming.url!
    const raw = Buffer.concat(await incoming.toArray())
    const wire = (Object.keys(dialects) as Array<Request["wire"]>).find((name) => dialects[name].path.test(path))
    if (wire === undefined) return send(response, { status: 404, body: { error: { message: `No route ${path}` } } })
    const body = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(raw))
    const { headers, socket } = incoming
    checkStrings(body)
    const seen = dialects[wire].read(body, { path, headers })
    checkConversation(seen)
    const request = { ...seen, index: requests.length, wire, path, headers, body, port: socket.remotePort!, closed }
    requests.push(request)
    for (const wake of waiters.splice(0)) wake()

    const reply = typeof script === "function" ? await script(request) : script[request.index]
    if (reply === undefined)
      return send(response, { status: 400, body: { error: { message: "The script has ended." } } })
    if (typeof reply === "function") return reply(response)
    if (typeof reply === "object" && "body" in reply) return send(response, reply)
    const says = typeof reply === "string" ? { text: reply } : reply
    const { content, ending } = dialects[wire].write(saidIn(says, request))
    send(response, { body: sse(...content, ...(says.fault ? [] : ending)), end: says.fault ?? "close" })
  }

  const server = createServer((incoming, response) =>
    answer(incoming, response).catch((error) => {
      if (incoming.errored) return
      refusals.push(error instanceof Refusal ? error.message : String(error.stack))
      send(response, { status: 400, body: { error: { type: "invalid_request_error", message: error.message } } })
    })
  )
  await new Promise<void>((resolve) => server.listen({ host: "127.0.0.1", port: 0, backlog: 2048 }, resolve))

  return {
    /** The base URL, with its version. */
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    refusals,
    /** Waits until the request with this index has arrived. */
    request: async (index: number) => {
      while (requests[index] === undefined) await new Promise<void>((resolve) => waiters.push(resolve))
      return requests[index]
    },
    close: () => new Promise<void>((resolve) => server.close(() => resolve()).closeAllConnections())
  }
}

export type ModelServer = Awaited<ReturnType<typeof startModelServer>>

/** A server that closes when the test ends, and fails the test if it had to refuse a request. */
export const modelServer = async (script: Script) => {
  const server = await startModelServer(script)
  onTestFinished(async () => {
    await server.close()
    if (server.refusals.length > 0) throw new Error(`The model's server refused: ${server.refusals.join("; ")}`)
  })
  return server
}

/** A server that closes with the scope. */
export const scopedModelServer = (script: Script) =>
  Effect.acquireRelease(
    Effect.promise(() => startModelServer(script)),
    (server) => Effect.promise(server.close)
  )
