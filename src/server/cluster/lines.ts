import type { Parser } from "@effect/rpc/RpcSerialization"
import { Buffer } from "node:buffer"

/** The longest message between nodes, in bytes. */
const maxLine = 256 * 1024 * 1024

const newline = 10

/**
 * A line of JSON for each message. The library's own damages a character that two packets share, and searches a long
 * message from its start at every packet.
 */
export const lineParser = (): Parser => {
  let parts: Array<Uint8Array> = []
  let size = 0
  // A connection that has said anything else is not a node's, such as a web page's request with messages in its body.
  let foreign = false
  return {
    encode: (message) => `${JSON.stringify(message)}\n`,
    decode: (data) => {
      const messages: Array<unknown> = []
      let rest = typeof data === "string" ? Buffer.from(data) : data
      while (!foreign && rest.length > 0) {
        const end = rest.indexOf(newline)
        const part = end < 0 ? rest : rest.subarray(0, end)
        size += part.length
        foreign = size > maxLine
        if (foreign) parts = []
        else parts.push(part)
        if (foreign || end < 0) break
        const line = Buffer.concat(parts).toString()
        parts = []
        size = 0
        // The library answers a line that does not parse, and this stays set.
        foreign = true
        messages.push(JSON.parse(line))
        foreign = false
        rest = rest.subarray(end + 1)
      }
      return messages
    }
  }
}
