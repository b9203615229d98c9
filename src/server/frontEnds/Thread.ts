import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { decode, encode, InvalidInput, ServerUnavailable, type SurefootError } from "../../domain/Errors.js"
import type { RunEvent } from "../../domain/Event.js"
import type { Answer, InputRequest } from "../../domain/Request.js"
import type { Input, InputPart } from "../../agent/input.js"
import * as Session from "../../run/Session.js"
import { cursorBefore } from "../../run/session/Replay.js"
import { Store } from "../../services/Store.js"
import type { Access, Opened } from "../authority/Access.js"
import type { Host } from "../Host.js"

/** A front end sends its whole conversation each time. This is the part that is new: a message, or answers. */
export type NewInput =
  | { readonly key: string; readonly input: Input; readonly answers?: undefined }
  | { readonly answers: Readonly<Record<string, Answer>> }

export type TurnEnded = Extract<RunEvent, { _tag: "TurnEnded" }>

/** One request of a front end, and how to turn the run's events into the response's frames. */
export interface Exchange {
  readonly session: string
  readonly newInput: NewInput
  /** It remembers what it has sent, so it serves one response. */
  readonly translate: (event: RunEvent) => ReadonlyArray<string>
  readonly headers?: Readonly<Record<string, string>>
}

export const malformed = (message: string): InvalidInput => new InvalidInput({ reason: "content", message })

export const noMessage = (): InvalidInput => malformed("The request has no user message, and no answer.")

/** The server fetches nothing for a client, so an attachment must bring its bytes. */
export const attachment = (mediaType: string, data: string | undefined): Effect.Effect<InputPart, InvalidInput> =>
  data === undefined
    ? malformed("An attachment must be an image or a document, with its bytes in base64 and not at a URL.")
    : Effect.succeed({ type: mediaType.startsWith("image/") ? "image" : "file", mediaType, data })

/** What a turn that has ended still waits for. */
export const openRequests = ({ error }: TurnEnded): ReadonlyArray<InputRequest> => {
  const failure = error && decode(error)
  return failure?._tag === "Suspended" ? failure.requests : []
}

/** A turn's events up to a cursor, without its pauses: from its start, or from the run that took these answers. */
const storedEvents = ({ access, use }: Opened, turn: number, { answers }: NewInput, upTo?: string) =>
  Effect.map(
    use((session) =>
      Effect.flatMap(
        Effect.flatMap(Store, (store) => cursorBefore(store, session, turn)),
        (after) => Stream.runCollect(Session.events(session, { after, follow: false }))
      )
    ),
    (chunk) => {
      const kept: Array<RunEvent> = []
      let current = 0
      let answered = false
      for (const event of chunk) {
        if (upTo !== undefined && parseInt(event.cursor) > parseInt(upTo)) break
        if (event._tag === "TurnStarted") current = event.turn
        if (current !== turn || event._tag === "TurnEnded") continue
        if (event._tag === "InputRequested" && answers && Object.hasOwn(answers, event.request)) answered = true
        if (event._tag === "TurnStarted" && answered) [kept.length, answered] = [0, false]
        kept.push(access.view.event(event))
      }
      return Chunk.unsafeFromArray(kept)
    }
  )

const begin = Effect.fnUntraced(function* (
  host: Host,
  access: Access,
  agent: string,
  session: string,
  newInput: NewInput
) {
  if (newInput.answers === undefined) {
    const started = yield* host.prompt(access, agent, newInput.input, { session, key: newInput.key })
    return { ...started, opened: yield* access.open(session) }
  }
  const opened = yield* access.open(session)
  return { ...(yield* host.resume(opened, agent, newInput)), opened }
})

/** Starts the run that an exchange asks for, or finds the one that it asked for before, and gives the response's frames. */
export const converse = (
  host: Host,
  access: Access,
  agent: string,
  { session, newInput, translate }: Exchange
): Effect.Effect<Stream.Stream<string>, SurefootError, Scope.Scope> =>
  Effect.gen(function* () {
    const { opened, after, ended } = yield* begin(host, access, agent, session, newInput)
    let begun = false
    const run: Stream.Stream<RunEvent, SurefootError> =
      ended?._tag === "TurnEnded"
        ? Stream.fromChunk(Chunk.append(yield* storedEvents(opened, ended.report?.turn ?? 0, newInput), ended))
        : Stream.mapChunksEffect(yield* host.follow(opened, after, "end"), (lines) => {
            const batch = Chunk.map(lines, ({ event }) => event)
            const [first] = begun ? [] : batch
            begun ||= first !== undefined
            // A message that is sent again goes on with its open turn, and its sender has lost that turn's beginning.
            return first?._tag === "TurnStarted" && first.resumed && !newInput.answers
              ? Effect.map(storedEvents(opened, first.turn, newInput, after), (past) => Chunk.appendAll(past, batch))
              : Effect.succeed(batch)
          })
    let over = false
    const unfinished = Stream.suspend(() =>
      over ? Stream.empty : Stream.fail(new ServerUnavailable({ reason: "draining" }))
    )
    return Stream.concat(run, unfinished).pipe(
      Stream.catchAll((error) =>
        Stream.succeed<RunEvent>({ _tag: "TurnEnded", status: "failed", error: access.view.error(encode(error)) })
      ),
      Stream.mapConcat((event) => ((over ||= event._tag === "TurnEnded"), translate(event)))
    )
  })
