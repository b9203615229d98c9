import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { createHash } from "node:crypto"
import { LimitExceeded, StoreCorrupt } from "../domain/Errors.js"
import { isJsonObject, type Json, parseJson } from "../domain/Json.js"

// The envelope of every archive: a header line, one line of JSON for each record, and a line with their checksum.
// It is written and read a piece at a time, so that a whole store need not fit in memory.

/** What an archive holds, and the newest version of that which this release knows. */
export interface Kind {
  readonly name: string
  readonly version: number
}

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

const decoder = new TextDecoder()

/** Splits bytes into lines. It drops line ends, blank lines and a byte order mark, which an editor may change. */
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
        size += piece.length
        if (size > limit) return yield* Effect.fail(tooLong(size))
        pieces.push(piece)
        const more = end < 0 ? yield* pull : chunk.subarray(end + 1)
        chunk = more === undefined ? Buffer.alloc(0) : Buffer.from(more.buffer, more.byteOffset, more.length)
        if (end < 0 && more !== undefined) continue
        number++
        const line = decoder.decode(Buffer.concat(pieces))
        if (line.trim() !== "") return line.endsWith("\r") ? line.slice(0, -1) : line
        if (more === undefined) return undefined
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
    const nextRecordLine = Effect.gen(function* () {
      if (verdict !== undefined) return yield* verdict
      const line = yield* nextLine
      // No kind of archive may have a record whose first key is sha256.
      if (line !== undefined && !line.startsWith('{"sha256"')) {
        hash.update(line).update("\n")
        return line
      }
      const isWhole = objectIn(line).sha256 === hash.digest("hex") && (yield* nextLine) === undefined
      verdict = isWhole
        ? Effect.succeed(undefined)
        : corrupt("integrity", "fails its checksum: it was cut short or changed")
      return yield* verdict
    })
    const verify = Effect.asVoid(Effect.repeat(nextRecordLine, { until: (line) => line === undefined }))
    const next = Effect.gen(function* () {
      const line = yield* nextRecordLine
      if (line === undefined) return undefined
      const record = parseJson(line)
      if (Either.isRight(record)) return { record: record.right, bytes: line.length }
      const notJson = corrupt("format", `holds a line that is not JSON (line ${lines.number()})`)
      // Damage is the likelier cause, so a wrong checksum is reported first.
      yield* verify
      return yield* notJson
    })
    const wrong = (why: string) =>
      new StoreCorrupt({ reason: "format", message: `${source}:${lines.number()}: ${why}.` })
    return { next, verify, wrong }
  })
