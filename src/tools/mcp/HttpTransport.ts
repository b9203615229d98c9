import {
  SseError,
  isJSONRPCRequest,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport
} from "@modelcontextprotocol/client"
import { revealed } from "../../hooks/DeclaredProgram.js"
import type { HttpServer } from "./Server.js"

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

export const httpTransport = ({ url, headers, sse }: HttpServer): Transport => {
  const options = { requestInit: { headers: revealed(headers) } }
  if (!sse) return new HttpTransport(new URL(url), options)
  const transport = new SSEClientTransport(new URL(url), options)
  // Here a session is its one stream, so no answer can come once that has broken.
  transport.onerror = (error) => void (error instanceof SseError && transport.close())
  return transport
}
