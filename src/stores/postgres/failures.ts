import * as Predicate from "effect/Predicate"
import { StoreCorrupt, StoreUnavailable } from "../../domain/Errors.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import type { DatabaseError } from "../Database.js"

/** What @effect/sql-pg fails with. */
export interface SqlFailure {
  readonly cause?: unknown
}

/** The server's five-character code, unless the failure is the network's. */
export const sqlState = ({ cause }: SqlFailure): string | undefined =>
  Predicate.hasProperty(cause, "severity") && Predicate.hasProperty(cause, "code") ? String(cause.code) : undefined

/** The connection failed, or the server is stopping, starting, full of clients or no longer the primary. */
export const isDisconnected = (failure: SqlFailure): boolean => /^(08|57P0|53300|25P03)/.test(sqlState(failure) ?? "08")

/** A pooler such as PgBouncer turned the connection away for its start-up parameter `lock_timeout`. */
export const refusedLockTimeout = (failure: SqlFailure): boolean =>
  sqlState(failure) !== undefined && /startup parameter.*lock_timeout/i.test(messageOf(failure.cause))

/** The server undid the statement to settle a conflict with another. */
export const wasUndone = (failure: SqlFailure): boolean => /^(40001|40P01)/.test(sqlState(failure) ?? "")

export const toStoreError = (name: string, failure: SqlFailure): DatabaseError => {
  const code = sqlState(failure)
  const detail = excerpt(messageOf(failure.cause))
  // A copy, because pg hangs its client on some errors, and the client knows the password.
  const cause = Object.assign(new Error(detail), { code })
  const unavailable = (
    reason: StoreUnavailable["reason"],
    what: string,
    more?: { retryable: boolean; remedy: string }
  ) => new StoreUnavailable({ reason, message: `${name} ${what}: ${detail}.`, cause, ...more })
  if (isDisconnected(failure)) return unavailable("connect", "could not be reached")
  if (code === "53100") return unavailable("full", "is full")
  if (code === "55P03" || wasUndone(failure)) return unavailable("locked", "is locked by another transaction")
  if (code === "XX001" || code === "XX002") {
    return new StoreCorrupt({ reason: "integrity", message: `${name} is damaged: ${detail}.`, cause })
  }
  return unavailable("io", "refused a statement", {
    retryable: !/^(22|23|42|54)/.test(code ?? ""),
    remedy: "Check the server's log, and that the role may write to the database, then resume the turn."
  })
}
