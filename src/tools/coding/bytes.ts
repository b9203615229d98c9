/** The same bytes as a `Buffer`, without a copy. */
export const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)

/** Git's test: a NUL near the start. */
export const isBinary = (bytes: Uint8Array): boolean => bytes.subarray(0, 8000).includes(0)

/** Says why a file that `isBinary` cannot be treated as text. */
export const notText = (path: string, bytes: Uint8Array, size: number): string =>
  ["fffe", "feff"].includes(asBuffer(bytes).toString("hex", 0, 2))
    ? `${path} is UTF-16 text of ${size} bytes, and only UTF-8 can be used. Convert it with iconv.`
    : `${path} is a binary file of ${size} bytes, so its content is left out.`
