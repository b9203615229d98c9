import { crc32 } from "node:zlib"
import { maxReplySize } from "../wire/Decoder.js"
import { jsonIn, objectAt, stringAt } from "../wire/Fields.js"

// AWS's event stream. A frame is its length, its headers' length and a checksum of those, then the headers, the payload
// and a checksum of all. AWS's own codec would add a client's worth of packages to a route that needs none.

const preludeBytes = 12

const exceptionHeader = /:(?:exception-type|error-code)...([A-Za-z]+)/s

/** A chunk holds one event of the model's own stream, in base64. */
const eventOf = (frame: Buffer): string => {
  const start = preludeBytes + frame.readUInt32BE(4)
  const payload = objectAt(jsonIn(frame.toString("utf8", start, frame.length - 4)))
  if (typeof payload.bytes === "string") {
    return `data: ${Buffer.from(payload.bytes, "base64")
      .toString()
      .replace(/[\r\n]/g, " ")}\n\n`
  }
  const [, type] = exceptionHeader.exec(frame.toString("latin1", preludeBytes, start)) ?? []
  const message = stringAt(payload.message ?? payload.Message) || type
  return type ? `data: ${JSON.stringify({ error: { type, message } })}\n\n` : ""
}

/** Turns the frames of one response into server-sent events. It gives nothing once a frame is damaged. */
export const unframe = (): ((bytes: Uint8Array) => Uint8Array | undefined) => {
  let pending: Array<Uint8Array> = []
  let size = 0
  let wanted = preludeBytes
  return (bytes) => {
    pending.push(bytes)
    size += bytes.length
    if (size < wanted) return new Uint8Array()
    let rest = Buffer.concat(pending)
    let events = ""
    for (wanted = preludeBytes; rest.length >= preludeBytes; wanted = preludeBytes) {
      wanted = rest.readUInt32BE(0)
      const isSound = crc32(rest.subarray(0, 8)) === rest.readUInt32BE(8)
      if (!isSound || wanted < preludeBytes + 4 || wanted > maxReplySize) return undefined
      if (rest.length < wanted) break
      if (crc32(rest.subarray(0, wanted - 4)) !== rest.readUInt32BE(wanted - 4)) return undefined
      events += eventOf(rest.subarray(0, wanted))
      rest = rest.subarray(wanted)
    }
    pending = [rest]
    size = rest.length
    return Buffer.from(events)
  }
}
