import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { ProviderError } from "../../domain/Errors.js"
import { maxReplySize } from "../../providers/wire/Decoder.js"
import { broken, malformed, type Party, refused, unavailable } from "../../providers/wire/Failure.js"
import type { HttpRequest, Listener, ResponseHeaders, TransportService } from "../../providers/wire/Transport.js"

/** Sends one request, and gives the whole body of a successful response. */
export const post = (
  transport: TransportService,
  party: Party,
  request: HttpRequest,
  millis: number
): Effect.Effect<string, ProviderError> =>
  Effect.gen(function* () {
    const clock = yield* Effect.clock
    const outcome = yield* Deferred.make<string, ProviderError>()
    const settle = (result: Effect.Effect<string, ProviderError>) => Deferred.unsafeDone(outcome, result)
    const chunks: Array<Uint8Array> = []
    let size = 0
    let head: { readonly status: number; readonly headers: ResponseHeaders } | undefined
    let whole = false
    const listener: Listener = {
      head: (status, headers) => void (head = { status, headers }),
      data: (chunk) => {
        if ((size += chunk.length) <= maxReplySize) chunks.push(chunk)
        else settle(Effect.fail(malformed(party, "too-large", `sent more than ${maxReplySize} bytes`)))
        return size <= maxReplySize
      },
      end: () => {
        if (head === undefined) return settle(Effect.fail(broken(party, "no answer", true)))
        whole = true
        const body = new TextDecoder().decode(Buffer.concat(chunks))
        const now = clock.unsafeCurrentTimeMillis()
        settle(head.status < 300 ? Effect.succeed(body) : Effect.fail(refused(party, { ...head, body, now })))
      },
      fail: (cause) => settle(Effect.fail(broken(party, cause, head !== undefined)))
    }
    const onTimeout = () => unavailable(party, "stalled", `did not answer in ${millis} ms`)
    return yield* Effect.acquireUseRelease(
      transport.send(request, listener),
      () => Effect.timeoutFail(outcome, { duration: millis, onTimeout }),
      (connection) => Effect.sync(() => connection.close(whole))
    )
  })
