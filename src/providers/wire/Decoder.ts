import * as Either from "effect/Either"
import { createParser } from "eventsource-parser"
import type { ProviderError } from "../../domain/Errors.js"
import { isJsonArray, isJsonObject } from "../../domain/Json.js"
import type { ModelReply } from "../../domain/Model.js"
import type { ReplyBuilder } from "./ReplyBuilder.js"
import { malformed, type Party, refused, unavailable } from "./Failure.js"
import { jsonIn, objectAt } from "./Fields.js"
import type { ResponseHeaders } from "./Transport.js"
import { utf8Stream } from "./Utf8.js"
import type { Reader } from "./Wire.js"

/** The most characters in one frame, and in one reply. It is over 40 times a model's longest output. */
export const maxReplySize = 32 * 1024 * 1024

const maxErrorSize = 64 * 1024

export type Outcome = Either.Either<ModelReply, ProviderError>

/** Turns the bytes of one response into its outcome. */
export interface Decoder {
  /** Gives the outcome as soon as no later byte could change it. */
  readonly feed: (bytes: Uint8Array) => Outcome | undefined
  /** The outcome when no more will come: at the body's end, or because of a `fault`. */
  readonly end: (fault?: ProviderError) => Outcome
}

export interface Response {
  readonly party: Party
  readonly status: number
  readonly headers: ResponseHeaders
  readonly now: number
}

/** Reads a response whose status is not a success. */
export const refusalDecoder = ({ party, ...response }: Response): Decoder => {
  const utf8 = new TextDecoder()
  let body = ""
  const end = () => Either.left(refused(party, { ...response, body }))
  return {
    end,
    feed: (bytes) => ((body += utf8.decode(bytes, { stream: true })).length > maxErrorSize ? end() : undefined)
  }
}

/** Reads a successful response into a builder. */
export const replyDecoder = (
  { party, headers, now }: Response,
  builder: ReplyBuilder,
  reader: Reader,
  signer: string
): Decoder => {
  const decode = utf8Stream()
  // Servers mislabel both kinds of body, so the first character decides.
  let kind: "events" | "json" | undefined
  /** All of a JSON body, or the start of any other. */
  let text = ""
  let frames = 0
  let ended = false
  let failure: ProviderError | undefined

  const tooLarge = () => (failure ??= malformed(party, "too-large", `sent more than ${maxReplySize} characters`))
  const notAStream = () => malformed(party, "not-a-stream", "answered with something that is not a model's reply", text)

  const events = createParser({
    maxBufferSize: maxReplySize,
    onError: ({ type, field, value = "" }) => {
      if (type === "max-buffer-size-exceeded") tooLarge()
      // Older llama.cpp servers write `error:` where `data:` belongs.
      else if (field === "error" && isJsonObject(jsonIn(value))) builder.error ??= objectAt(jsonIn(value))
    },
    onEvent: ({ data, event }) => {
      if (failure || builder.closed || builder.error) return
      frames++
      const frame = jsonIn(data)
      // A frame that the body's end cut short is a truncation.
      if (ended && frame === undefined) return
      if (event === "error") builder.error = isJsonObject(frame) ? frame : { message: data }
      else if (isJsonObject(frame)) {
        if (frame.error) builder.error = frame
        else reader.frame(frame)
      } else if (data.trim() === "[DONE]") {
        reader.done?.()
        builder.closed = true
      } else if (frame === undefined && data.trim() !== "" && event !== "ping") {
        failure = malformed(party, "json", "sent a frame that is not JSON", data)
      }
    }
  })

  const readWhole = () => {
    const json = jsonIn(text)
    if (json === undefined) {
      failure = malformed(party, "json", "sent a body that is not JSON", text)
      return
    }
    for (const body of (isJsonArray(json) ? json : [json]).map(objectAt)) {
      if (body.error) builder.error = body
      else reader.whole(body)
    }
    if (builder.finish === undefined && !builder.error) failure = notAStream()
  }

  const unfinished = (): ProviderError => {
    if (frames > 0 || String(headers["content-type"]).includes("event-stream")) {
      return unavailable(party, "truncated", "ended its stream before the reply was whole")
    }
    return kind ? notAStream() : malformed(party, "empty", "answered with an empty body")
  }

  const outcome = (fault?: ProviderError): Outcome => {
    if (builder.size > maxReplySize) tooLarge()
    if (failure) return Either.left(failure)
    if (builder.error) {
      return Either.left(refused(party, { status: undefined, headers, now, body: JSON.stringify(builder.error) }))
    }
    // Once the ending has arrived, a broken connection costs only the usage.
    if (builder.finish === undefined) return Either.left(fault ?? unfinished())
    if (builder.finish !== "length" && builder.parts.some((part) => part.type === "call" && part.name === "")) {
      return Either.left(malformed(party, "shape", "sent a call with no name"))
    }
    return Either.right(builder.reply(builder.finish, signer))
  }

  const read = (piece: string) => {
    if (kind === undefined) {
      piece = piece.trimStart()
      if (piece === "") return
      kind = /^[{[]/.test(piece) ? "json" : "events"
    }
    if (kind === "json" || (frames === 0 && text.length < maxErrorSize)) text += piece
    if (kind === "events") events.feed(piece)
    else if (text.length > maxReplySize) tooLarge()
  }

  return {
    feed: (bytes) => {
      const piece = decode(bytes)
      if (piece === undefined) failure = malformed(party, "encoding", "sent bytes that are not UTF-8")
      else read(piece)
      return failure || builder.closed || builder.error || builder.size > maxReplySize ? outcome() : undefined
    },
    end: (fault) => {
      ended = true
      // Some servers leave out the blank line after their last event.
      if (kind === "events") events.feed("\n\n")
      else if (kind === "json" && !fault) readWhole()
      return outcome(fault ?? (kind === "events" && text.startsWith("<") ? notAStream() : undefined))
    }
  }
}

/** Reads a response whose events come in binary frames. */
export const unframing = (
  { party }: Response,
  unframe: (bytes: Uint8Array) => Uint8Array | undefined,
  decoder: Decoder
): Decoder => ({
  end: decoder.end,
  feed: (bytes) => {
    const events = unframe(bytes)
    return events ? decoder.feed(events) : Either.left(malformed(party, "shape", "sent a frame that is damaged"))
  }
})
