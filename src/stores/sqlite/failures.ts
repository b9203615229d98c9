import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { StoreCorrupt, StoreUnavailable } from "../../domain/Errors.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import type { DatabaseError } from "../Database.js"

const [ERROR, BUSY, LOCKED, CORRUPT, FULL, PROTOCOL, TOOBIG, CONSTRAINT, NOTADB] = [1, 5, 6, 11, 13, 15, 18, 19, 26]

/** The index of the write-ahead log could not grow, which is how a full disk shows when a database is opened. */
const IOERR_SHMSIZE = 4874

const extendedCode = (cause: unknown) =>
  Predicate.hasProperty(cause, "rawCode") && typeof cause.rawCode === "number" ? cause.rawCode : 0

/** Whether another connection was in the way, so that the same statement may succeed soon. */
export const isBusy = (cause: unknown): boolean => [BUSY, LOCKED, PROTOCOL].includes(extendedCode(cause) & 0xff)

export const isFull = (cause: unknown): boolean => {
  const errno = Predicate.hasProperty(cause, "code") ? cause.code : undefined
  const code = extendedCode(cause)
  return (code & 0xff) === FULL || code === IOERR_SHMSIZE || errno === "ENOSPC" || errno === "EDQUOT"
}

export const notOurs = (path: string, what: string, cause?: unknown): StoreCorrupt =>
  new StoreCorrupt({ reason: "format", message: `${path} is ${what}.`, cause })

export const damaged = (path: string, how: string, cause?: unknown): StoreCorrupt =>
  new StoreCorrupt({ reason: "integrity", message: `${path} is damaged or cut short: ${how}.`, cause })

/** Translates a failure of SQLite or of the file system. */
export const toStoreError = (path: string, cause: unknown): DatabaseError => {
  const code = extendedCode(cause) & 0xff
  const detail = excerpt(messageOf(cause))
  if (code === NOTADB) return notOurs(path, "not a SQLite database", cause)
  if (code === CORRUPT) return damaged(path, detail, cause)
  if (isBusy(cause)) {
    return new StoreUnavailable({ reason: "locked", message: `Another writer has kept ${path} locked.`, cause })
  }
  if (isFull(cause)) {
    return new StoreUnavailable({ reason: "full", message: `The disk that holds ${path} is full.`, cause })
  }
  const retryable = ![ERROR, TOOBIG, CONSTRAINT].includes(code)
  return new StoreUnavailable({ reason: "io", message: `${path} could not be used: ${detail}.`, retryable, cause })
}

export const attempt = <A>(path: string, run: () => A): Effect.Effect<A, DatabaseError> =>
  Effect.try({ try: run, catch: (cause) => toStoreError(path, cause) })
