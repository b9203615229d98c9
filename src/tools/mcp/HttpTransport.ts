import {
  type FetchLike,
  SseError,
  isJSONRPCRequest,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport
} from "@modelcontextprotocol/client"
import { LineRewriter } from "../../domain/LineRewriter.js"
import { revealed } from "../../hooks/DeclaredProgram.js"
import { withDigitsKept } from "./digits.js"
import { type HttpServer, maxMessageSize } from "./Server.js"

/** The message of the error that stands in for an answer which can no longer come. */
export const cutOff = "the connection ended before the answer came"

const farewellMillis = 1000

/** The SDK lets a request whose stream has died wait for its timeout. This one fails it at once. */
class HttpTransport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport["send"]>): Promise<void> {
    if (Array.isArray(message) || !isJSONRPCRequest(message) || options?.onRequestStreamEnd) {
      return super.send(message, options)
    }
    // After a real answer, this one is for no request and is dropped.
    const onRequestStreamEnd = () =>
      this.onmessage?.({ jsonrpc: "2.0", id: message.id, error: { code: -32000, message: cutOff } })
    return super.send(message, { ...options, onRequestStreamEnd })
  }

  override async close(): Promise<void> {
    const timer = setTimeout(() => void super.close(), farewellMillis)
    await this.terminateSession().catch(() => {})
    clearTimeout(timer)
    await super.close()
  }
}

/** The SDK holds a body, or one event of a stream, in memory however large it grows. */
const boundedFetch: FetchLike = async (url, init) => {
  const response = await fetch(url, init)
  if (response.body === null) return response
  const isStream = response.headers.get("content-type")?.includes("event-stream")
  let size = 0
  const meter = new TransformStream<Uint8Array, Uint8Array>({
    transform: (chunk, stream) => {
      size += chunk.length
      if (size > maxMessageSize) {
        return stream.error(new Error(`it sent a message of more than ${maxMessageSize} bytes`))
      }
      const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length)
      if (isStream && (bytes.includes("\n\n") || bytes.includes("\n\r\n"))) size = 0
      stream.enqueue(chunk)
    }
  })
  const digits = new LineRewriter(withDigitsKept, maxMessageSize).stream()
  return new Response(response.body.pipeThrough(meter).pipeThrough(digits), response)
}

export const httpTransport = ({ url, headers, sse }: HttpServer): Transport => {
  const options = { requestInit: { headers: revealed(headers) }, fetch: boundedFetch }
  if (!sse) return new HttpTransport(new URL(url), options)
  const transport = new SSEClientTransport(new URL(url), options)
  // Here a session is its one stream, so no answer can come once that has broken.
  transport.onerror = (error) => {
    if (error instanceof SseError) void transport.close()
  }
  return transport
}
