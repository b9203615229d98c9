import * as Effect from "effect/Effect"
import assert from "node:assert"
import { StoreUnavailable } from "../../domain/Errors.js"
import type { DatabaseError } from "../Database.js"
import type { Space } from "../sql/Driver.js"
import { type Connection, retryWhileBusy } from "./Connection.js"
import type { Disk } from "./Disk.js"
import { attempt } from "./failures.js"
import { type Log, pagesAtOnce } from "./Log.js"
import * as Pages from "./pages.js"
import type { Writer } from "./Writer.js"

/** How many rows one transaction deletes on a full disk. */
const rowsAtOnce = 16

/** How many pages one transaction looks at, since every other writer waits for it. */
const pagesRead = 1024

/** How long a removal waits for readers to leave the log. If they stay, a later checkpoint empties it. */
const patienceMillis = 200

/** A real timer, since other processes do not follow a test's clock. */
const rest = (millis: number) => Effect.async<void>((resume) => void setTimeout(resume, millis, Effect.void))

const isFull = (error: unknown) => error instanceof StoreUnavailable && error.reason === "full"

/** Runs `first`, and if the disk is full, `again` with the room of the reserve. */
export const orWithReserve = <A, E, R>(
  disk: Disk,
  first: Effect.Effect<A, E, R>,
  again: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.catchAll(first, (error) =>
    isFull(error)
      ? Effect.acquireUseRelease(
          Effect.sync(disk.release),
          () => again,
          () => Effect.sync(disk.restore)
        )
      : Effect.fail(error)
  )

interface Parts {
  readonly path: string
  readonly waitMillis: number
  readonly main: Connection
  readonly writer: Writer
  readonly log: Log
  readonly disk: Disk
}

/** How a SQLite store frees space, and gets removed text out of its files. */
export const make = ({ disk, log, main, path, waitMillis, writer }: Parts): Space => {
  const inUse = () =>
    new StoreUnavailable({
      reason: "locked",
      message: `Another connection is still using the log of ${path}, which may hold removed text.`,
      remedy: "Try again when its export, backup or transaction has ended."
    })

  const emptyLog = (millis: number) =>
    Effect.filterOrFail(
      retryWhileBusy(path, millis, log.empty, (emptied) => emptied),
      (emptied) => emptied,
      inUse
    )

  /** Cleans some pages from `first` on, and gives the next, if there is one. */
  const cleanFrom = (first: number, onlyFree: boolean) => {
    const pages = Pages.open(main)
    assert(pages !== undefined, "its pages cannot be overwritten while it has auto-vacuum or reserved bytes")
    const last = Math.min(first + (onlyFree ? 16 : 1) * pagesRead - 1, pages.count)
    const free = pages.free(first, last)
    assert(free !== undefined, "its list of free pages is damaged")
    let number = first
    for (let cleaned = 0, read = 0; number <= last && cleaned < pagesAtOnce && read < pagesRead; number++) {
      const unusedFrom = free.get(number)
      if (onlyFree && unusedFrom === undefined) continue
      read++
      cleaned += unusedFrom === undefined ? pages.clean(number, { overflows: true }) : pages.zero(number, unusedFrom)
    }
    return number > pages.count ? undefined : number
  }

  const sweep = (onlyFree: boolean): Effect.Effect<void, DatabaseError> =>
    Effect.gen(function* () {
      for (let next: number | undefined = 1; next !== undefined;) {
        const first: number = next
        const started = performance.now()
        next = yield* writer.write(() => cleanFrom(first, onlyFree))
        // Other processes ask for the lock only now and then, so it must be free for a good part of the time.
        if (next !== undefined) yield* rest(Math.min(performance.now() - started, 20))
      }
    })

  const withRoom = <A, E>(effect: Effect.Effect<A, E>) => orWithReserve(disk, effect, effect)

  return {
    freeing: (remove) => {
      const inBatches = Effect.ensuring(
        Effect.suspend(() => remove(rowsAtOnce)),
        // With the reserve in use, whole pages were freed but not zeroed.
        Effect.ignore(sweep(true))
      )
      return Effect.zipLeft(
        orWithReserve(disk, remove(undefined), inBatches),
        Effect.ignore(withRoom(emptyLog(Math.min(waitMillis, patienceMillis))))
      )
    },
    scrub: Effect.asVoid(withRoom(Effect.zipRight(sweep(false), emptyLog(waitMillis)))),
    hasRoom: attempt(path, () => disk.hasRoom(main))
  }
}
