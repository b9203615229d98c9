import * as Effect from "effect/Effect"
import * as Fs from "node:fs/promises"
import { InvalidState, LimitExceeded, PathNotFound, StoreCorrupt, StoreUnavailable } from "../domain/Errors.js"
import type { Json } from "../domain/Json.js"
import { messageOf } from "../domain/Text.js"
import * as Envelope from "./Envelope.js"

// Archives that are in memory whole, and the files that hold archives.

export type Kind = Envelope.Kind

/** An archive is handled in memory, and V8's strings end at about twice this. */
export const maxArchiveBytes = 256 * 1024 * 1024

const tooLarge = (what: string, actual: number) =>
  new LimitExceeded({
    limit: maxArchiveBytes,
    actual,
    message: `${what} is over the limit of ${maxArchiveBytes} bytes.`
  })

export const pack = (kind: Kind, records: Iterable<Json>): Effect.Effect<string, LimitExceeded> =>
  Effect.gen(function* () {
    const pieces: Array<string> = []
    let size = 0
    const keep = (text: string) => {
      pieces.push(text)
      size += Buffer.byteLength(text)
      return size > maxArchiveBytes ? tooLarge("The archive", size) : Effect.void
    }
    yield* Envelope.write(kind, keep, (write) =>
      Effect.gen(function* () {
        for (const record of records) yield* write([record])
      })
    )
    return pieces.join("")
  })

/** The records of an archive, once its kind, version and checksum have been checked. `source` names it in errors. */
export const unpack = (kind: Kind, text: string, source: string): Effect.Effect<ReadonlyArray<Json>, StoreCorrupt> =>
  Effect.gen(function* () {
    const chunks = [Buffer.from(text)]
    const archive = yield* Envelope.read(
      kind,
      source,
      Effect.sync(() => chunks.pop())
    )
    const records: Array<Json> = []
    for (let line = yield* archive.next; line !== undefined; line = yield* archive.next) records.push(line.record)
    return records
  }).pipe(Effect.catchTag("LimitExceeded", ({ message }) => new StoreCorrupt({ reason: "format", message })))

const codeOf = (cause: unknown): unknown => (cause instanceof Error && "code" in cause ? cause.code : undefined)

const unavailable = (file: string, cause: unknown) =>
  new StoreUnavailable({
    reason: codeOf(cause) === "ENOSPC" || codeOf(cause) === "EDQUOT" ? "full" : "io",
    message: `${file} could not be used: ${messageOf(cause)}`,
    remedy: "Check the path, its directory's rights and the free space, then try again.",
    cause
  })

export const unreadable = (file: string, cause: unknown): PathNotFound | StoreUnavailable =>
  codeOf(cause) === "ENOENT"
    ? new PathNotFound({ path: file, message: `There is no file ${file}.`, cause })
    : unavailable(file, cause)

/** Writes a new file that only its owner can read, piece by piece. It never overwrites, and leaves nothing if it fails. */
export const fillNew = <A, E, R>(
  file: string,
  fill: (write: (text: string) => Effect.Effect<void, StoreUnavailable>) => Effect.Effect<A, E, R>
): Effect.Effect<A, E | InvalidState | StoreUnavailable, R> =>
  Effect.acquireUseRelease(
    Effect.tryPromise({
      try: () => Fs.open(file, "wx", 0o600),
      catch: (cause) =>
        codeOf(cause) === "EEXIST"
          ? new InvalidState({
              reason: "exists",
              message: `${file} exists already.`,
              remedy: "Choose another file, or remove that one."
            })
          : unavailable(file, cause)
    }),
    (handle) => {
      const attempt = (work: () => Promise<void>) =>
        Effect.tryPromise({ try: work, catch: (cause) => unavailable(file, cause) })
      return Effect.zipLeft(
        fill((text) => attempt(() => handle.writeFile(text))),
        attempt(() => handle.sync())
      )
    },
    (handle, exit) =>
      Effect.ignore(Effect.tryPromise(() => handle.close().finally(() => exit._tag === "Failure" && Fs.rm(file))))
  )

export const writeNew = (file: string, text: string): Effect.Effect<void, InvalidState | StoreUnavailable> =>
  fillNew(file, (write) => write(text))

export const readText = (
  file: string
): Effect.Effect<string, PathNotFound | LimitExceeded | StoreUnavailable | StoreCorrupt> =>
  Effect.gen(function* () {
    const attempt = <A>(work: () => Promise<A>) =>
      Effect.tryPromise({ try: work, catch: (cause) => unreadable(file, cause) })
    const stats = yield* attempt(() => Fs.stat(file))
    if (!stats.isFile())
      return yield* new StoreCorrupt({ reason: "format", message: `${file} is not an ordinary file.` })
    if (stats.size > maxArchiveBytes) return yield* tooLarge(file, stats.size)
    return new TextDecoder().decode(yield* attempt(() => Fs.readFile(file)))
  })
