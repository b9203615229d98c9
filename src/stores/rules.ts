import * as Cause from "effect/Cause"
import { InvalidConfig, NoSuchSession, SessionBusy } from "../domain/Errors.js"
import type { Entry, PageRequest } from "../domain/Stored.js"
import { excerpt } from "../domain/Text.js"

/** A session's id as a message quotes it. */
export const named = (session: string): string => JSON.stringify(excerpt(session, 200))

export const noSuchSession = (session: string): NoSuchSession =>
  new NoSuchSession({ session, message: `There is no session ${named(session)}.` })

export const noStore = (name: string): InvalidConfig =>
  new InvalidConfig({
    reason: "missing",
    field: "store",
    message: `There is no store at ${name}.`,
    remedy: "Check its spelling. A store is created by the first run or import that uses it."
  })

export const held = (session: string): SessionBusy =>
  new SessionBusy({ reason: "held", session, message: `Another run holds session ${named(session)}.` })

export const leaseLost = (session: string): SessionBusy =>
  new SessionBusy({ reason: "lease-lost", session, message: `This run no longer holds session ${named(session)}.` })

/** The entries that a journal of this length lacks. A gap in their numbers is the caller's bug. */
export const unstored = (
  entries: ReadonlyArray<Entry>,
  length: number
): ReadonlyArray<Entry> | Cause.IllegalArgumentException => {
  const fresh = entries.filter(({ seq }) => !(seq <= length))
  return fresh.every(({ seq }, index) => seq === length + index + 1)
    ? fresh
    : new Cause.IllegalArgumentException(`The entries do not follow entry ${length} without a gap.`)
}

/** A page's size, and the creation number that its sessions lie below. A cursor that we never gave finds nothing. */
export const pageBounds = ({ cursor, limit }: PageRequest): { readonly size: number; readonly below: number } => ({
  size: Math.min(Math.max(Math.floor(limit) || 1, 1), 2 ** 30),
  below: cursor === undefined ? Number.MAX_SAFE_INTEGER : /^\d{1,15}$/.test(cursor) ? Number(cursor) : 0
})
