import * as Effect from "effect/Effect"
import { MemoryFailed } from "../../domain/Errors.js"
import type { DatabaseError } from "../../stores/Database.js"
import type { Entry, Scope } from "../Memory.js"

export const maxLinks = 64
export const maxIdLength = 256
export const maxTextBytes = 256 * 1024

/** PostgreSQL's index takes about 2,700 bytes, and a NUL is stored as seven. */
export const fitsScope = (name: unknown): name is string =>
  typeof name === "string" &&
  name !== "" &&
  Buffer.byteLength(JSON.stringify(name).replaceAll("\uffff", "\\uffff")) <= 2002

export const invalid = (message: string): MemoryFailed => new MemoryFailed({ reason: "invalid", message })

export const storageFailed = (cause: MemoryFailed | DatabaseError): MemoryFailed =>
  cause._tag === "MemoryFailed"
    ? cause
    : new MemoryFailed({ reason: "storage", message: cause.message, retryable: cause.retryable, cause })

/** The name of a scope's row. A missing user must not become a scope that all such callers share. */
export const nameOf = (scope: Scope | undefined): Effect.Effect<string, MemoryFailed> => {
  const { user, workspace } = scope ?? {}
  if (fitsScope(user) && workspace === undefined) return Effect.succeed(`user:${user}`)
  if (fitsScope(workspace) && user === undefined) return Effect.succeed(`workspace:${workspace}`)
  return invalid("A scope must name either a user or a workspace, in 1 to 2,000 bytes.")
}

export const checkSize = (what: string, text: string, maxBytes: number): Effect.Effect<void, MemoryFailed> => {
  if (typeof text !== "string") return invalid(`${what} must be text.`)
  const size = Buffer.byteLength(text)
  return size <= maxBytes
    ? Effect.void
    : new MemoryFailed({ reason: "too-large", message: `${what} has ${size} bytes, and the limit is ${maxBytes}.` })
}

export const isName = (name: unknown, most = maxIdLength): boolean =>
  typeof name === "string" && name !== "" && name.length <= most

export const checkRelation = (relation: unknown): Effect.Effect<void, MemoryFailed> =>
  isName(relation) ? Effect.void : invalid(`A relation must be 1 to ${maxIdLength} characters.`)

/** The last moment that a `Date` can hold. */
export const maxTime = 8.64e15

export const checkEntry = (
  what: string,
  { text, links = [], relations = {}, key, replaces, at = 0 }: Entry,
  maxBytes: number
): Effect.Effect<void, MemoryFailed> =>
  Effect.flatMap(checkSize(what, text, maxBytes), () => {
    if (text.trim() === "") return invalid(`${what} is blank.`)
    if (
      !Array.isArray(links) ||
      links.length + Object.keys(relations).length > maxLinks ||
      !links.every((id) => isName(id))
    ) {
      return invalid(`${what} may link to at most ${maxLinks} facts, by their ids.`)
    }
    if (key !== undefined && !isName(key)) return invalid(`A key must be 1 to ${maxIdLength} characters.`)
    if (replaces !== undefined && !isName(replaces)) return invalid("`replaces` must be a fact's id.")
    if (!Number.isInteger(at) || Math.abs(at) > maxTime) return invalid("`at` must be whole milliseconds since 1970.")
    return Effect.forEach(Object.values(relations), checkRelation, { discard: true })
  })

export const checkCount = (
  name: string,
  value: number,
  least: number,
  most: number
): Effect.Effect<number, MemoryFailed> =>
  Number.isInteger(value) && value >= least && value <= most
    ? Effect.succeed(value)
    : invalid(`${name} must be a whole number from ${least} to ${most}, not ${value}.`)
