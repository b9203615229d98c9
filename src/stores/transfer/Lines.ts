import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { createHash } from "node:crypto"
import { LimitExceeded, StoreCorrupt } from "../../domain/Errors.js"
import { isJsonObject, type Json, parseJson } from "../../domain/Json.js"
import type { Kind } from "../../run/Archive.js"

// The envelope of run/Archive.ts, for an archive that is never in memory whole.

/** Above the largest file of a stored workspace in Base64, and below the longest string that V8 can make. */
const maxLineBytes = 400 * 1024 * 1024

/** A header is short, so a file of another kind is refused at once. */
const maxHeaderBytes = 4096

export type Write<E> = (records: ReadonlyArray<Json>) => Effect.Effect<void, E>

/** Sends the header, whatever `produce` writes, and their checksum. */
export const write = <A, E, E2>(
  kind: Kind,
  send: (text: string) => Effect.Effect<void, E>,
  produce: (write: Write<E>) => Effect.Effect<A, E2>
): Effect.Effect<A, E | E2> =>
  Effect.gen(function* () {
    const hash = createHash("sha256")
    const write: Write<E> = (records) =>
      Effect.suspend(() => {
        const text = records.map((record) => `${JSON.stringify(record)}\n`).join("")
        hash.update(text)
        return send(text)
      })
    yield* write([{ format: "surefoot", kind: kind.name, version: kind.version }])
    const result = yield* produce(write)
    yield* send(`${JSON.stringify({ sha256: hash.digest("hex") })}\n`)
    return result
  })

export interface Reader<E> {
  /** The next record and its size. There is none after the last, and by then the checksum has been found right. */
  readonly next: Effect.Effect<{ readonly record: Json; readonly bytes: number } | undefined, E | ReadError>
  /** The error for a record that is wrong. It names the line that was read last. */
  readonly wrong: (why: string) => StoreCorrupt
  /** Reads to the end, and fails only if the archive is damaged. */
  readonly verify: Effect.Effect<void, E | ReadError>
}

type ReadError = StoreCorrupt | LimitExceeded

/** Splits bytes into lines. Their ends, blank ones and a byte order mark are dropped, since an editor may change those. */
const splitter = <E>(pull: Effect.Effect<Uint8Array | undefined, E>) => {
  let chunk: Buffer = Buffer.alloc(0)
  let number = 0
  const next = <E2>(limit: number, tooLong: (size: number) => E2) =>
    Effect.gen(function* () {
      let pieces: Array<Buffer> = []
      let size = 0
      while (true) {
        const end = chunk.indexOf(10)
        const piece = end < 0 ? chunk : chunk.subarray(0, end)
        if ((size += piece.length) > limit) return yield* Effect.fail(tooLong(size))
        pieces.push(piece)
        const more = end < 0 ? yield* pull : chunk.subarray(end + 1)
        chunk = more === undefined ? Buffer.alloc(0) : Buffer.from(more.buffer, more.byteOffset, more.length)
        if (end < 0 && more !== undefined) continue
        number++
        const line = Buffer.concat(pieces).toString().trim()
        if (line !== "" || more === undefined) return line || undefined
        pieces = []
        size = 0
      }
    })
  return { next, number: () => number }
}

const objectIn = (line = "") => {
  const json = Either.getOrNull(parseJson(line))
  return isJsonObject(json) ? json : {}
}

/** Checks the header. `pull` gives the next bytes, or none at the end, and `source` names them in errors. */
export const read = <E>(
  kind: Kind,
  source: string,
  pull: Effect.Effect<Uint8Array | undefined, E>
): Effect.Effect<Reader<E>, E | StoreCorrupt> =>
  Effect.gen(function* () {
    const corrupt = (reason: StoreCorrupt["reason"], why: string) =>
      new StoreCorrupt({ reason, message: `${source} ${why}.` })
    const foreign = () => corrupt("format", "is not a Surefoot archive")
    const lines = splitter(pull)
    const first = yield* lines.next(maxHeaderBytes, foreign)
    const { format, kind: name, version } = objectIn(first)
    if (format !== "surefoot") return yield* foreign()
    if (name !== kind.name) return yield* corrupt("format", `holds a ${JSON.stringify(name)}, not a ${kind.name}`)
    if (typeof version !== "number" || version > kind.version) {
      const why = `has format version ${JSON.stringify(version)}; this release reads up to ${kind.version}`
      return yield* corrupt("version", why)
    }

    const hash = createHash("sha256").update(`${first}\n`)
    const nextLine = lines.next(maxLineBytes, (actual) => {
      const message = `A line of ${source} is over the limit of ${maxLineBytes} bytes.`
      return new LimitExceeded({ limit: maxLineBytes, actual, message })
    })
    let verdict: Effect.Effect<undefined, StoreCorrupt> | undefined
    const checked = Effect.gen(function* () {
      if (verdict !== undefined) return yield* verdict
      const line = yield* nextLine
      if (line !== undefined && !line.startsWith('{"sha256"')) return (hash.update(line).update("\n"), line)
      const isWhole = objectIn(line).sha256 === hash.digest("hex") && (yield* nextLine) === undefined
      verdict = isWhole
        ? Effect.succeed(undefined)
        : corrupt("integrity", "fails its checksum: it was cut short or changed")
      return yield* verdict
    })
    const wrong = (why: string) =>
      new StoreCorrupt({ reason: "format", message: `${source}:${lines.number()}: ${why}.` })
    return {
      wrong,
      verify: Effect.asVoid(Effect.repeat(checked, { until: (line) => line === undefined })),
      next: Effect.flatMap(checked, (line) =>
        line === undefined
          ? Effect.succeed(undefined)
          : Effect.mapBoth(parseJson(line), {
              onSuccess: (record) => ({ record, bytes: line.length }),
              onFailure: () => wrong("the line is not JSON")
            })
      )
    }
  })
