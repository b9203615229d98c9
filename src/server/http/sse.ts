import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import { Buffer } from "node:buffer"
import type * as Batches from "../../domain/Batches.js"
import { lockstep } from "../../domain/lockstep.js"
import type { Response } from "./exchange.js"

/** Proxies close a connection that is silent for long, and a client can tell a quiet turn from a dead server. */
const keepAliveMillis = 15_000

/** JSON has no raw line ends, so no text can break out of its frame. */
export const frame = (data: unknown, id?: string): string =>
  `${id === undefined ? "" : `id: ${id}\n`}data: ${JSON.stringify(data)}\n\n`

/** A response of server-sent events. Each batch of frames is one write, which returns when the socket has room. */
export const eventStream = (
  frames: Batches.Push<string, never, never>,
  headers?: Readonly<Record<string, string>>
): Response => {
  const bytes = lockstep((emit: Batches.Take<Uint8Array>) =>
    Effect.gen(function* () {
      const write = (text: string) => emit([Buffer.from(text)])
      // Node sends the headers with the first write.
      yield* write(":\n\n")
      yield* Effect.fork(Effect.forever(Effect.zipRight(Effect.sleep(keepAliveMillis), write(":\n\n"))))
      yield* frames((batch) => write(batch.join("")))
    })
  )
  return HttpServerResponse.stream(bytes, {
    contentType: "text/event-stream",
    headers: { "cache-control": "no-store", "x-accel-buffering": "no", ...headers }
  })
}
