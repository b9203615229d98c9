/** Collects chunks, up to a limit on their total size. */
export class BoundedBuffer {
  private readonly chunks: Array<Uint8Array> = []
  private size = 0

  constructor(private readonly maxBytes: number) {}

  /** Gives `false`, and keeps nothing more, once the limit is passed. */
  add(chunk: Uint8Array): boolean {
    this.size += chunk.length
    if (this.size > this.maxBytes) return false
    this.chunks.push(chunk)
    return true
  }

  bytes(): Buffer {
    return Buffer.concat(this.chunks)
  }
}

/** All of a source's bytes, or `undefined` as soon as there are too many. That closes the source. */
export const readAtMost = async (
  source: AsyncIterable<Uint8Array> | null,
  maxBytes: number
): Promise<Buffer | undefined> => {
  const buffer = new BoundedBuffer(maxBytes)
  for await (const chunk of source ?? []) if (!buffer.add(chunk)) return undefined
  return buffer.bytes()
}
