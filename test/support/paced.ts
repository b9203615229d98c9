import { type Readable, Transform } from "node:stream"

/** A slow reader's view of a stream: it waits for `pace` before each chunk, and holds the writer back meanwhile. */
export const paced = (source: Readable, pace?: () => Promise<void>): Readable =>
  pace === undefined
    ? source
    : source.pipe(
        new Transform({ highWaterMark: 1, transform: (chunk, _, done) => void pace().then(() => done(null, chunk)) })
      )
