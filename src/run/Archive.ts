import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { createHash } from "node:crypto"
import * as Fs from "node:fs/promises"
import { InvalidState, LimitExceeded, PathNotFound, StoreCorrupt, StoreUnavailable } from "../domain/Errors.js"
import { isJsonObject, type Json, parseJson } from "../domain/Json.js"
import { messageOf } from "../domain/Text.js"

// The envelope of every export: a header line, one line of JSON for each record, and a line with their checksum.

/** What an archive holds, and the newest version of that which this release knows. */
export interface Kind {
  readonly name: string
  readonly version: number
}

/** An archive is handled in memory, and V8's strings end at about twice this. */
export const maxArchiveBytes = 256 * 1024 * 1024

const tooLarge = (what: string, actual: number) =>
  new LimitExceeded({
    limit: maxArchiveBytes,
    actual,
    message: `${what} is over the limit of ${maxArchiveBytes} bytes.`
  })

const checksum = (lines: ReadonlyArray<string>): string =>
  lines.reduce((hash, line) => hash.update(line).update("\n"), createHash("sha256")).digest("hex")

export const pack = (kind: Kind, records: Iterable<Json>): Effect.Effect<string, LimitExceeded> =>
  Effect.suspend(() => {
    const lines = [JSON.stringify({ format: "surefoot", kind: kind.name, version: kind.version })]
    let size = 200
    for (const record of records) {
      const line = JSON.stringify(record)
      if ((size += Buffer.byteLength(line) + 1) > maxArchiveBytes) return tooLarge("The archive", size)
      lines.push(line)
    }
    return Effect.succeed([...lines, JSON.stringify({ sha256: checksum(lines) }), ""].join("\n"))
  })

/** The records of an archive, once its kind, version and checksum have been checked. `source` names it in errors. */
export const unpack = (kind: Kind, text: string, source: string): Effect.Effect<ReadonlyArray<Json>, StoreCorrupt> =>
  Effect.suspend(() => {
    const corrupt = (reason: StoreCorrupt["reason"], why: string) =>
      new StoreCorrupt({ reason, message: `${source} ${why}.` })
    const objectIn = (line = "") => {
      const json = Either.getOrNull(parseJson(line))
      return isJsonObject(json) ? json : {}
    }
    // JSON escapes its own line ends, so those that an editor or git has changed are no damage.
    const lines = text.split(/\r?\n/).filter((line) => line !== "")
    const header = objectIn(lines[0])
    if (header.format !== "surefoot") return corrupt("format", "is not a Surefoot archive")
    if (objectIn(lines.pop()).sha256 !== checksum(lines)) {
      return typeof header.version === "number" && header.version > kind.version
        ? corrupt(
            "version",
            `is damaged, or has format version ${header.version}; this release reads up to ${kind.version}`
          )
        : corrupt("integrity", "fails its checksum: it was cut short or changed")
    }
    if (header.kind !== kind.name)
      return corrupt("format", `holds a ${JSON.stringify(header.kind)}, not a ${kind.name}`)
    if (typeof header.version !== "number" || header.version > kind.version) {
      return corrupt(
        "version",
        `has format version ${JSON.stringify(header.version)}; this release reads up to ${kind.version}`
      )
    }
    return Effect.mapError(Either.all(lines.slice(1).map(parseJson)), () =>
      corrupt("format", "holds a line that is not JSON")
    )
  })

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
