import * as Effect from "effect/Effect"
import { open } from "node:fs/promises"
import type { ModelUnavailable, ProviderError } from "../../domain/Errors.js"
import { unavailable } from "../wire/Failure.js"
import { type Hub, type Link, overNetwork } from "./Hub.js"

type OnDisk = <A>(work: () => Promise<A>) => Effect.Effect<A, ModelUnavailable>

/** Progress is reported for each further mebibyte, and at the end. */
const reportedBytes = 2 ** 20

/** Fetches what the file at `path` still lacks. Whether the whole is right is for its checksum to say. */
export const transfer = (
  hub: Hub,
  link: Link,
  path: string,
  onDisk: OnDisk,
  onProgress: (bytes: number, totalBytes: number) => Effect.Effect<void> | undefined
): Effect.Effect<void, ProviderError> =>
  Effect.gen(function* () {
    const file = yield* Effect.acquireRelease(
      onDisk(() => open(path, "a")),
      (file) => Effect.ignore(onDisk(() => file.close()))
    )
    const aborter = yield* Effect.acquireRelease(
      Effect.sync(() => new AbortController()),
      (aborter) => Effect.sync(() => aborter.abort())
    )
    let { size: bytes } = yield* onDisk(() => file.stat())
    const headers = { ...link.headers, "accept-encoding": "identity", ...(bytes > 0 && { range: `bytes=${bytes}-` }) }
    const response = yield* overNetwork(hub, false, () => hub.fetch(link.url, { headers, signal: aborter.signal }))
    // Nothing lies past the end of a file that is already whole.
    if (response.status === 416) return
    if (!response.ok || response.body === null)
      return yield* unavailable(hub.party, "server", `answered ${response.status} for the file`)
    if (response.status !== 206) {
      bytes = 0
      yield* onDisk(() => file.truncate(0))
    }

    const totalBytes = bytes + Number(response.headers.get("content-length"))
    const reader: ReadableStreamDefaultReader<Uint8Array> = response.body.getReader()
    let reported = bytes
    while (true) {
      const { value: chunk } = yield* overNetwork(hub, true, () => reader.read())
      if (chunk) yield* Effect.uninterruptible(onDisk(() => file.appendFile(chunk)))
      bytes += chunk?.length ?? 0
      if (chunk && bytes - reported < reportedBytes) continue
      reported = bytes
      yield* Effect.suspend(() => onProgress(bytes, Math.max(bytes, totalBytes)) ?? Effect.void).pipe(
        Effect.catchAllDefect((defect) => Effect.logWarning("A download's onProgress failed", defect))
      )
      if (!chunk) return
    }
  }).pipe(Effect.scoped)
