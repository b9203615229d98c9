import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import { IncomingMessage } from "node:http"
import { Readable } from "node:stream"
import * as Batches from "../../domain/Batches.js"
import type { Response } from "./exchange.js"

/** Proxies close a connection that is silent for long, and a client can tell a quiet turn from a dead server. */
const keepAliveMillis = 15_000

const comment = ":\n\n"

/** JSON has no raw line ends, so no text can break out of its frame. */
export const frame = (data: unknown, id?: string): string =>
  `${id === undefined ? "" : `id: ${id}\n`}data: ${JSON.stringify(data)}\n\n`

const streamOf = (body: Readable): Stream.Stream<Uint8Array> => {
  const chunks: AsyncIterator<Uint8Array, undefined> = body[Symbol.asyncIterator]()
  return Batches.toStream(
    Effect.map(
      Effect.promise(() => chunks.next()),
      ({ value }) => (value ? [value] : [])
    )
  )
}

/**
 * A response of server-sent events. Each batch of frames is one write, which returns when the socket has room. A fiber
 * for the timer, or a running `Stream`, would each be much of an idle reader's memory, so Node's server gets a Node stream.
 */
export const eventStream = (
  frames: Batches.Push<string, never, never>,
  headers?: Readonly<Record<string, string>>
): Effect.Effect<Response, never, HttpServerRequest | Scope.Scope> =>
  Effect.flatMap(HttpServerRequest, ({ source }) => {
    const room = Effect.unsafeMakeLatch()
    const body = new Readable({ read: () => room.unsafeOpen() })
    // Node sends the headers with the first write.
    body.push(comment)
    const write: Batches.Take<string> = (batch) =>
      Effect.suspend(() => {
        if (batch.length === 0) return Effect.void
        room.unsafeClose()
        return body.push(batch.join("")) ? Effect.void : room.await
      })
    const options = {
      contentType: "text/event-stream",
      headers: {
        "content-type": "text/event-stream",
        "cache-control": "no-store",
        "x-accel-buffering": "no",
        ...headers
      }
    }
    return Effect.map(Effect.forkScoped(Effect.interruptible(Effect.suspend(() => frames(write)))), (writer) => {
      const timer = setInterval(() => body.readableLength === 0 && body.push(comment), keepAliveMillis).unref()
      writer.addObserver((exit) => {
        clearInterval(timer)
        if (exit._tag === "Success") body.push(null)
        else body.destroy()
      })
      return source instanceof IncomingMessage
        ? HttpServerResponse.raw(body, options)
        : HttpServerResponse.stream(streamOf(body), options)
    })
  })
