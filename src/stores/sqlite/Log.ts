import * as Either from "effect/Either"
import { closeSync, openSync, readSync } from "node:fs"
import type { Connection } from "./Connection.js"
import { logBytes } from "./file.js"
import * as Pages from "./pages.js"

/**
 * The write-ahead log's checkpoints. Before 3.51.3, SQLite can lose commits when one connection starts the log afresh
 * while another begins a checkpoint (sqlite.org/wal.html#walresetbug). So its automatic checkpoints are off, and each of
 * ours runs on one connection while another holds the write lock. The methods block, and wait for no lock.
 */
export interface Log {
  /** Call it after each commit: it makes a checkpoint when one is due. */
  readonly committed: () => void
  /** Copies the whole log into the file, and says whether it could. The next commit then reuses the log's space. */
  readonly checkpoint: () => boolean
  /** Leaves the log empty, or says that a reader or a writer was in the way. It throws what libsql throws. */
  readonly empty: () => boolean
  /** Empties the log if it can, and lets go of it. */
  readonly close: () => void
}

interface Outcome {
  readonly busy: number
  readonly log: number
  readonly checkpointed: number
}

/** How many pages one transaction cleans, so that it fits on a disk that is nearly full. */
export const pagesAtOnce = 32

/** Neither connection may be in a transaction when a method is called. */
export const make = (path: string, main: Connection, second: Connection): Log => {
  let descriptor: number | undefined
  // SQLite keeps no lock on this file, so closing it here drops none.
  const file = () => (descriptor ??= openSync(`${path}-wal`, "r"))
  /** Pages that may hold old copies of rows. They are cleaned now, since nobody could find them once a row is removed. */
  const stale = new Set<number>()
  /** The log may hold removed text, since `empty` last found somebody in its way. */
  let mustEmpty = false

  const withWriteLock = <A>(use: () => A): A => {
    main.exec("BEGIN IMMEDIATE")
    try {
      return use()
    } finally {
      main.rollback()
    }
  }

  const copy = () => {
    const [outcome] = second.all<Outcome>("PRAGMA wal_checkpoint(PASSIVE)")
    if (outcome?.busy !== 0 || outcome.checkpointed < outcome.log) return false
    for (const number of Pages.staleInLog(file(), outcome.log)) stale.add(number)
    return true
  }

  const cleanSome = () => {
    const numbers: Array<number> = []
    for (const number of stale) if (numbers.push(number) === pagesAtOnce) break
    withWriteLock(() => {
      const pages = Pages.open(main)
      for (const number of numbers) pages?.clean(number)
      main.exec("COMMIT")
    })
    for (const number of numbers) stale.delete(number)
  }

  const copyAndClean = () => {
    if (!withWriteLock(copy)) return false
    while (stale.size > 0) cleanSome()
    return true
  }

  /**
   * `TRUNCATE` takes the write lock itself, but goes on without it when another has it. So it is left nothing to copy,
   * and a read that began when the log was all copied keeps it from copying what is committed meanwhile.
   */
  const truncate = () => {
    try {
      const copied = withWriteLock(() => {
        if (!copy()) return false
        second.exec("BEGIN")
        second.all("SELECT count(*) FROM sqlite_schema")
        return true
      })
      return copied && main.all<Outcome>("PRAGMA wal_checkpoint(TRUNCATE)")[0]?.busy === 0
    } finally {
      second.rollback()
    }
  }

  const empty = () => {
    mustEmpty = true
    mustEmpty = !(copyAndClean() && truncate())
    return !mustEmpty
  }

  const byte = Buffer.alloc(1)
  /** A log that starts afresh is cut back to `logBytes`, so it has a byte there only when it has outgrown that since. */
  const isDue = () => readSync(file(), byte, 0, 1, logBytes) === 1

  return {
    committed: () => void Either.try(() => isDue() && (mustEmpty ? empty() : copyAndClean())),
    checkpoint: () =>
      Either.getOrElse(
        Either.try(() => withWriteLock(copy)),
        () => false
      ),
    empty,
    close: () => {
      Either.try(empty)
      if (descriptor !== undefined) closeSync(descriptor)
      descriptor = undefined
    }
  }
}
