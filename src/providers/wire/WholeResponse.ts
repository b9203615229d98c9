import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { BoundedBuffer } from "../../domain/BoundedBuffer.js"
import type { HttpRequest, Listener, ResponseHeaders, TransportService } from "./Transport.js"

export interface WholeResponse {
  readonly status: number
  readonly headers: ResponseHeaders
  readonly body: string
}

/** Sends one request and reads all of its response, whatever the status. The caller sets the time limit. */
export const sendAndRead = <E>(
  transport: TransportService,
  request: HttpRequest,
  options: {
    readonly maxBytes: number
    readonly onTooLarge: () => E
    readonly onBroken: (cause: unknown, answered: boolean) => E
  }
): Effect.Effect<WholeResponse, E> =>
  Effect.gen(function* () {
    const response = yield* Deferred.make<WholeResponse, E>()
    const fail = (error: E) => Deferred.unsafeDone(response, Effect.fail(error))
    const buffer = new BoundedBuffer(options.maxBytes)
    let head: Omit<WholeResponse, "body"> | undefined
    let whole = false
    const listener: Listener = {
      head: (status, headers) => {
        head = { status, headers }
      },
      data: (chunk) => {
        const fits = buffer.add(chunk)
        if (!fits) fail(options.onTooLarge())
        return fits
      },
      end: () => {
        if (head === undefined) return fail(options.onBroken("no answer", true))
        whole = true
        Deferred.unsafeDone(response, Effect.succeed({ ...head, body: new TextDecoder().decode(buffer.bytes()) }))
      },
      fail: (cause) => fail(options.onBroken(cause, head !== undefined))
    }
    return yield* Effect.acquireUseRelease(
      transport.send(request, listener),
      () => Deferred.await(response),
      (connection) => Effect.sync(() => connection.close(whole))
    )
  })
