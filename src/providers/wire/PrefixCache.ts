import type { Message } from "../../domain/Message.js"

/** The bytes of a conversation's messages so far, and where each message ends. */
interface EncodedPrefix {
  readonly messages: Array<Message>
  readonly ends: Array<number>
  bytes: Uint8Array
}

/** A short conversation is joined faster than it is remembered. */
const worthKeeping = 16

/**
 * Joins the encodings of messages. A request mostly repeats the one before it, so the joined bytes are kept for as long
 * as the conversation's first message lives, and only what has changed is written. What it gives must be copied at once.
 */
export const prefixCached = (
  encode: (message: Message) => Uint8Array
): ((messages: ReadonlyArray<Message>) => Array<Uint8Array>) => {
  const known = new WeakMap<Message, EncodedPrefix>()
  return (messages) => {
    const [first] = messages
    if (first === undefined || messages.length < worthKeeping) return messages.map(encode)
    let written = known.get(first)
    if (written === undefined) {
      written = { messages: [], ends: [], bytes: new Uint8Array() }
      known.set(first, written)
    }
    const same = sharedLength(written.messages, messages)
    written.messages.length = written.ends.length = same
    for (const message of messages.slice(same)) append(written, message, encode(message))
    return [written.bytes.subarray(0, written.ends.at(-1))]
  }
}

const sharedLength = (before: ReadonlyArray<Message>, after: ReadonlyArray<Message>): number => {
  let same = 0
  while (same < before.length && before[same] === after[same]) same++
  return same
}

const append = (written: EncodedPrefix, message: Message, piece: Uint8Array): void => {
  const start = written.ends.at(-1) ?? 0
  const end = start + piece.length
  if (end > written.bytes.length) {
    const grown = new Uint8Array(Math.ceil(end * 1.5))
    grown.set(written.bytes.subarray(0, start))
    written.bytes = grown
  }
  written.bytes.set(piece, start)
  written.messages.push(message)
  written.ends.push(end)
}
