import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Runtime from "effect/Runtime"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import { IncomingMessage } from "node:http"
import { PassThrough, type Readable } from "node:stream"
import * as Batches from "../../domain/Batches.js"
import type { Source } from "../live/Source.js"
import type { Response } from "./exchange.js"
import { OwnRequest } from "./handover.js"
import { Sender } from "./Sender.js"

type Frames = Source<string, never>

const contentType = "text/event-stream"
const common = { "content-type": contentType, "cache-control": "no-store", "x-accel-buffering": "no" }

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

/** A response of server-sent events, which closes its source with the request's scope. */
export const eventStream = <E>(
  open: Effect.Effect<Frames, E>,
  headers?: Readonly<Record<string, string>>
): Effect.Effect<Response, E, HttpServerRequest | Scope.Scope> =>
  Effect.gen(function* () {
    const { source } = yield* HttpServerRequest
    const runtime = yield* Effect.runtime<never>()
    const body = new PassThrough()
    yield* Effect.acquireRelease(
      Effect.map(open, (frames) => new Sender(frames, body, runtime)),
      (sender) => Effect.sync(() => sender.close())
    )
    const options = { contentType, headers: { ...common, ...headers } }
    // A running `Stream` would be much of a reader's memory, so Node's server gets a Node stream.
    return source instanceof IncomingMessage
      ? HttpServerResponse.raw(body, options)
      : HttpServerResponse.stream(streamOf(body), options)
  })

const handOver = <E>(open: Effect.Effect<Frames, E>, request: OwnRequest, runtime: Runtime.Runtime<never>) => {
  let isTaken = false
  const offer = (frames: Frames) => {
    request.takeOver = (response) => {
      // A request that fails or is given up after this gets another status.
      isTaken = response.statusCode === 200 && !response.destroyed && request.method !== "HEAD"
      if (isTaken) new Sender(frames, response, runtime)
      return isTaken
    }
    return frames
  }
  const release = (frames: Frames) => {
    request.takeOver = undefined
    return isTaken ? Effect.void : frames.close()
  }
  const head = HttpServerResponse.empty({ status: 200, headers: common })
  return Effect.as(Effect.acquireRelease(Effect.map(open, offer), release), head)
}

/** The same for a source that may be idle for days. On a server of our own, it outlives its request, in `runtime`. */
export const lastingEventStream = <E>(
  open: Effect.Effect<Frames, E>,
  runtime: Runtime.Runtime<never>
): Effect.Effect<Response, E, HttpServerRequest | Scope.Scope> =>
  Effect.flatMap(HttpServerRequest, ({ source }) =>
    source instanceof OwnRequest ? handOver(open, source, runtime) : eventStream(open)
  )
