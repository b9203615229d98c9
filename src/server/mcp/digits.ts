import { finished, type Readable, Transform } from "node:stream"
import { keepDigits, roundingMessage } from "../../domain/Digits.js"
import { LineRewriter } from "../../domain/LineRewriter.js"

// The SDK parses each message itself. So an integer that it would round is turned into a marked string on its way
// there, and the handler that finds the mark refuses the call or the answer.

const mark = "\\u0000rounded:"
const marked = /"\\u0000rounded:([\d.eE+-]+)"/

/** It is above the SDK's own limits on a message. */
const maxLine = 16 * 1024 * 1024

const marker = () => new LineRewriter((line) => keepDigits(line, (digits) => `"${mark}${digits}"`), maxLine)

export const markedInput = (input: Readable): { readonly stream: Readable; readonly detach: () => void } => {
  const lines = marker()
  const stream = new Transform({ transform: (chunk: Uint8Array, _, done) => done(null, lines.feed(chunk)) })
  const unwatch = finished(input, { writable: false }, () => stream.end())
  input.pipe(stream, { end: false })
  return {
    stream,
    detach: () => {
      unwatch()
      input.unpipe(stream)
    }
  }
}

export const markedRequest = (request: Request): Request => {
  if (request.body === null || request.bodyUsed) return request
  const { url, method, headers, signal } = request
  const init = { method, headers, signal, body: request.body.pipeThrough(marker().stream()), duplex: "half" } as const
  return new Request(url, init)
}

/** Says which integer of a part of a message was marked, if any was. */
export const roundingMarkedIn = (value: unknown): string | undefined => {
  const digits = marked.exec(JSON.stringify(value))?.[1]
  return digits && roundingMessage(digits)
}
