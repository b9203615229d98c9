import { Buffer, isUtf8 } from "node:buffer"

/** How many bytes at the end begin a character that is not yet whole. */
const unfinished = (bytes: Uint8Array): number => {
  for (let back = 1; back <= 3; back++) {
    const byte = bytes[bytes.length - back] ?? 0
    if (byte < 0x80) return 0
    if (byte >= 0xc0) return back < (byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : 2) ? back : 0
  }
  return 0
}

/**
 * Decodes UTF-8 as it arrives, and gives nothing for bytes that are not UTF-8. A streaming `TextDecoder` does the same
 * through ICU, where it opens a converter for each reply and takes several times as long for each byte.
 */
export const utf8Stream = (): ((chunk: Uint8Array) => string | undefined) => {
  let held: Uint8Array | undefined
  return (chunk) => {
    const bytes = held ? Buffer.concat([held, chunk]) : chunk
    const whole = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length - unfinished(bytes))
    held = whole.length < bytes.length ? bytes.subarray(whole.length) : undefined
    return isUtf8(whole) ? whole.toString() : undefined
  }
}
