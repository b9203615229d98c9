import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { SurefootError } from "../../domain/Errors.js"
import type { Numbered } from "../live/RunLog.js"
import type { Reading } from "./protocol.js"

/** The most events in one answer. */
const maxBatch = 1000

interface Reader {
  /** The id of the last event that it was given. */
  at: string
  waiting: Array<Numbered>
  ending?: Exit.Exit<void, SurefootError>
  askedAt: number
  readonly filled: Effect.Latch
  readonly emptied: Effect.Latch
}

/**
 * Answers requests for events, each within `holdMs` even if with none. A reader's feed stays open between its requests,
 * and is opened again when it asks from another place. A stream would be simpler, but the library starts one again from
 * its top when a connection breaks, and never ends one whose reader has died.
 */
export const makeReaders = (
  feedOf: (reading: Reading) => Stream.Stream<Numbered, SurefootError>,
  holdMs: number
): Effect.Effect<(reading: Reading) => Effect.Effect<ReadonlyArray<Numbered>, SurefootError>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const readers = new Map<string, Reader>()
    const fibers = yield* FiberMap.make<Reader>()

    const close = (name: string, reader: Reader) =>
      Effect.suspend(() => {
        if (readers.get(name) === reader) readers.delete(name)
        reader.filled.unsafeOpen()
        return FiberMap.remove(fibers, reader)
      })

    const fill = (reading: Reading, reader: Reader) =>
      Stream.runForEachChunk(feedOf(reading), (chunk) =>
        Effect.suspend(() => {
          for (const line of chunk) reader.waiting.push(line)
          if (reader.waiting.length > 0) reader.filled.unsafeOpen()
          if (reader.waiting.length < maxBatch) return Effect.void
          reader.emptied.unsafeClose()
          return reader.emptied.await
        })
      ).pipe(
        Effect.exit,
        Effect.map((exit) => {
          reader.ending = exit
          reader.filled.unsafeOpen()
        }),
        Effect.interruptible
      )

    const open = (reading: Reading) =>
      Effect.gen(function* () {
        const known = readers.get(reading.reader)
        if (known?.at === reading.after) return known
        const [filled, emptied] = [Effect.unsafeMakeLatch(), Effect.unsafeMakeLatch()]
        const reader: Reader = { at: reading.after, waiting: [], askedAt: performance.now(), filled, emptied }
        readers.set(reading.reader, reader)
        yield* FiberMap.run(fibers, reader, fill(reading, reader))
        if (known) yield* close(reading.reader, known)
        return reader
      }).pipe(Effect.uninterruptible)

    const take = ({ reader: name, after }: Reading, reader: Reader) =>
      Effect.suspend(() => {
        // Another copy of this request has come first.
        if (reader.at !== after) return Effect.succeed([])
        const batch = reader.waiting.splice(0, maxBatch)
        reader.at = batch.at(-1)?.id ?? after
        if (reader.waiting.length < maxBatch) reader.emptied.unsafeOpen()
        if (reader.waiting.length > 0) return Effect.succeed(batch)
        const { ending } = reader
        if (ending === undefined) reader.filled.unsafeClose()
        else
          return Effect.zipRight(close(name, reader), batch.length > 0 ? Effect.succeed(batch) : Effect.as(ending, []))
        return Effect.succeed(batch)
      })

    const dropAbandoned = Effect.suspend(() =>
      Effect.forEach(
        [...readers].filter(([, { askedAt }]) => performance.now() - askedAt > 2 * holdMs),
        ([name, reader]) => close(name, reader)
      )
    )
    yield* Effect.forkScoped(Effect.interruptible(Effect.forever(Effect.delay(dropAbandoned, holdMs))))

    return (reading) =>
      Effect.flatMap(open(reading), (reader) => {
        reader.askedAt = performance.now()
        const ready = reader.waiting.length > 0 ? Effect.void : Effect.timeoutOption(reader.filled.await, holdMs)
        return Effect.zipRight(
          Effect.onInterrupt(ready, () => close(reading.reader, reader)),
          take(reading, reader)
        )
      })
  })
