import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Buffer } from "node:buffer"
import { lockstep } from "../../run/lockstep.js"
import type { Response } from "./exchange.js"

/** Proxies close a connection that is silent for long, and a client can tell a quiet turn from a dead server. */
const keepAliveMillis = 15_000

/** JSON has no raw line ends, so no text can break out of its frame. */
export const frame = (data: unknown, id?: string): string =>
  `${id === undefined ? "" : `id: ${id}\n`}data: ${JSON.stringify(data)}\n\n`

/** A response of server-sent events. Each chunk of frames is one write, and the next is pulled when the socket has room. */
export const eventStream = (frames: Stream.Stream<string>, headers?: Readonly<Record<string, string>>): Response => {
  const bytes = lockstep((tell: (batch: ReadonlyArray<Uint8Array>) => Effect.Effect<void>) =>
    Effect.gen(function* () {
      const write = (text: string) => tell([Buffer.from(text)])
      // Node sends the headers with the first write.
      yield* write(":\n\n")
      yield* Effect.fork(Effect.forever(Effect.zipRight(Effect.sleep(keepAliveMillis), write(":\n\n"))))
      yield* Stream.runForEachChunk(frames, (chunk) => write(Chunk.join(chunk, "")))
    })
  )
  return HttpServerResponse.stream(bytes, {
    contentType: "text/event-stream",
    headers: { "cache-control": "no-store", "x-accel-buffering": "no", ...headers }
  })
}
