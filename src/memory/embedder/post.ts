import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { ProviderError } from "../../domain/Errors.js"
import { maxReplySize } from "../../providers/wire/Decoder.js"
import { broken, malformed, type Party, refused, unavailable } from "../../providers/wire/Failure.js"
import type { HttpRequest, TransportService } from "../../providers/wire/Transport.js"
import { sendAndRead } from "../../providers/wire/WholeResponse.js"

/** Sends one request, and gives the whole body of a successful response. */
export const post = (
  transport: TransportService,
  party: Party,
  request: HttpRequest,
  millis: number
): Effect.Effect<string, ProviderError> =>
  Effect.gen(function* () {
    const response = yield* sendAndRead<ProviderError>(transport, request, {
      maxBytes: maxReplySize,
      onTooLarge: () => malformed(party, "too-large", `sent more than ${maxReplySize} bytes`),
      onBroken: (cause, answered) => broken(party, cause, answered)
    }).pipe(
      Effect.timeoutFail({
        duration: millis,
        onTimeout: () => unavailable(party, "stalled", `did not answer in ${millis} ms`)
      })
    )
    if (response.status < 300) return response.body
    return yield* refused(party, { ...response, now: yield* Clock.currentTimeMillis })
  })
