import * as Either from "effect/Either"
import { randomBytes } from "node:crypto"
import { appendFileSync, rmSync, statfsSync, statSync } from "node:fs"
import type { Connection } from "./Connection.js"
import { logBytes } from "./file.js"

/**
 * The room on a store's disk. Removing rows takes room too, so a file beside the store keeps some in reserve, and the
 * store never grows into it. The methods block.
 */
export interface Disk {
  /** Whether the disk was nearly full when it was last looked at. */
  readonly isLow: () => boolean
  /**
   * Call it in a new write transaction. It keeps that from adding pages that no checkpoint would find room for. While the
   * reserve is in use, it has it leave freed pages unzeroed, since zeroing a row takes as much log as the row is long.
   */
  readonly limit: (connection: Connection) => void
  /** Whether an ordinary turn could be stored. */
  readonly hasRoom: (connection: Connection) => boolean
  /** Gives up the reserve, until as many calls of `restore`. */
  readonly release: () => void
  readonly restore: () => void
}

const MiB = 1024 * 1024
const reserveBytes = 4 * MiB

/** With less than this free, each transaction looks at the disk. With more, one in each second does. */
const lowBytes = 256 * MiB

/** A store that is smaller than this has no reserve, unless the disk is low. */
const smallBytes = MiB

/** What a turn is taken to need. */
const turnBytes = 128 * 1024

/** What a removal may add, for its lease. */
const removalPages = 16

/** SQLite's own default. */
const noLimit = 0xfffffffe

const sizeOf = (path: string) => statSync(path, { throwIfNoEntry: false })?.size ?? 0

const pragma = (connection: Connection, name: string) =>
  connection.all<Record<string, number>>(`PRAGMA ${name}`)[0]?.[name] ?? 0

export const make = (path: string): Disk => {
  const reserve = `${path}-reserve`
  const limited = new WeakSet<Connection>()
  let released = 0
  let removalLimit: number | undefined
  let low = false
  let lookAgainAt = 0

  /** Fills the reserve as far as it can. `spare` is what is free beyond a whole reserve and a whole log. */
  const look = () => {
    const stats = Either.getOrUndefined(Either.try(() => statfsSync(path)))
    // Some file systems do not say how large they are.
    const [total, free] = stats?.blocks
      ? [stats.blocks * stats.bsize, stats.bavail * stats.bsize]
      : [Infinity, Infinity]
    low = free < lowBytes
    lookAgainAt = performance.now() + 1000
    const whole = low || sizeOf(path) >= smallBytes ? Math.min(reserveBytes, Math.floor(total / 4)) : 0
    const missing = Math.max(whole - sizeOf(reserve), 0)
    // Some room is left for the log, and for another process that is removing.
    const added = released > 0 ? 0 : Math.floor(Math.max(Math.min(missing, free - whole / 4), 0))
    // Random bytes take their room on a disk that compresses, too.
    if (added > 0) Either.try(() => appendFileSync(reserve, randomBytes(added), { mode: 0o600 }))
    return { free: free - added, spare: free - missing - Math.max(logBytes - sizeOf(`${path}-wal`), 0) }
  }

  /** A new page is written twice: to the log, and then to the file. */
  const mostPages = (connection: Connection, spare: number) =>
    Math.floor((sizeOf(path) + Math.max(spare, 0) / 2) / pragma(connection, "page_size"))

  return {
    isLow: () => low,
    limit: (connection) => {
      if (!low && !limited.has(connection) && performance.now() < lookAgainAt) return
      const { spare } = look()
      if (!low && !limited.delete(connection)) return
      if (low) limited.add(connection)
      if (released > 0) removalLimit ??= pragma(connection, "page_count") + removalPages
      const most = low ? Math.max(mostPages(connection, spare), removalLimit ?? 1) : noLimit
      // SQLite raises a limit that is too low to the pages that there are.
      connection.exec(`PRAGMA max_page_count = ${most}; PRAGMA secure_delete = ${low && released > 0 ? "FAST" : "ON"}`)
    },
    hasRoom: (connection) => {
      const { free, spare } = look()
      if (!low) return true
      const [pageSize, pages] = [pragma(connection, "page_size"), pragma(connection, "page_count")]
      const unused = pragma(connection, "freelist_count") + Math.max(mostPages(connection, spare) - pages, 0)
      const canCheckpoint = pages * pageSize - sizeOf(path) <= free
      return canCheckpoint && Math.min(unused * pageSize, free + sizeOf(`${path}-wal`)) >= turnBytes
    },
    release: () => {
      released++
      Either.try(() => rmSync(reserve, { force: true }))
      Either.try(look)
    },
    restore: () => {
      if (--released > 0) return
      removalLimit = undefined
      Either.try(look)
    }
  }
}
