import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Stream from "effect/Stream"
import { createParser, type EventSourceMessage } from "eventsource-parser"
import type { Take } from "../../domain/Batches.js"
import { decode, type SurefootError } from "../../domain/Errors.js"
import type { SessionEvent } from "../../domain/Event.js"
import { isJsonObject, parseJson } from "../../domain/Json.js"
import { lockstep } from "../../domain/lockstep.js"
import { type ConnectionOptions, foreign, send, sessionPath, unreachable } from "./Connection.js"

/** The server sends a keep-alive every 15 seconds. */
const silenceMillis = 45_000

export interface Following {
  readonly session: string
  readonly after: string
  readonly until: "now" | "end" | "never"
  /** How long to go on trying a server that cannot be reached. */
  readonly patienceMs: number
}

/** A session's events. A connection that breaks is made again from the last event, so none is lost or doubled. */
export const follow = (
  options: ConnectionOptions,
  { session, until, patienceMs, ...from }: Following
): Stream.Stream<SessionEvent, SurefootError> =>
  lockstep((emit: Take<SessionEvent>) =>
    Effect.gen(function* () {
      let { after } = from
      let waited = 0

      /** Reads one connection, and says whether the feed has ended. */
      const read = Effect.gen(function* () {
        const response = yield* send(options, {
          method: "GET",
          path: sessionPath(session, "/events"),
          query: { after, until }
        })
        if (response.body === null || !response.headers.get("content-type")?.startsWith("text/event-stream")) {
          return yield* foreign("it is not an event stream", response.status)
        }
        const reader: ReadableStreamDefaultReader<Uint8Array> = response.body.getReader()
        const decoder = new TextDecoder()
        const frames: Array<EventSourceMessage> = []
        const parser = createParser({ onEvent: (frame) => frames.push(frame) })
        const next = Effect.timeoutFail(Effect.tryPromise({ try: () => reader.read(), catch: unreachable }), {
          duration: silenceMillis,
          onTimeout: () => unreachable("it went silent")
        })
        while (true) {
          const { value } = yield* next
          if (value === undefined) return until === "now" ? undefined : yield* unreachable("it closed the stream")
          parser.feed(decoder.decode(value, { stream: true }))
          const batch: Array<SessionEvent> = []
          let failure: SurefootError | undefined
          for (const { id = after, event, data } of frames.splice(0)) {
            const json = Either.getOrUndefined(parseJson(data))
            if (event === "failure") failure = decode(json)
            else if (!isJsonObject(json) || typeof json._tag !== "string") failure = foreign(data)
            // Checking each delta against the schema would be slow, and would refuse the tags of later releases.
            else batch.push({ ...json, cursor: (after = id) } as SessionEvent)
            if (failure) break
          }
          if (batch.length > 0) yield* emit(batch)
          if (failure) return yield* failure
          if (until === "end" && batch.at(-1)?._tag === "TurnEnded") return
          waited = 0
        }
      }).pipe(Effect.scoped)

      while (true) {
        const result = yield* Effect.either(read)
        if (Either.isRight(result)) return
        const error = result.left
        if (error._tag !== "ServerUnavailable" || !error.retryable || until === "now" || waited >= patienceMs)
          return yield* error
        const pause = Math.min(2000, 100 + waited)
        waited += pause
        yield* Effect.sleep(pause)
      }
    })
  )
