import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { identity } from "effect/Function"
import { isUtf8 } from "node:buffer"
import * as fs from "node:fs"
import { basename, dirname } from "node:path"
import type { LimitExceeded, StoreUnavailable } from "../../domain/Errors.js"
import { isPlaceholder } from "../../sandboxes/local/Placeholders.js"
import { type Blobs, hashOf } from "./Blobs.js"
import { codeOf, slice, withOpen } from "./disk.js"
import { batches } from "./tables.js"
import type { Times } from "./Times.js"
import { type Changes, type Entry, excess, type Limits, maxPathBytes, same, staysInside, type Tree } from "./Tree.js"

/** The inode and ctime, which show that a path is unchanged. A command can set an mtime, but not these. */
export interface Stamp {
  readonly ino: number
  readonly ctimeMs: number
  readonly mtimeMs?: number
  /** The paths in a directory. Its time changes whenever they do. */
  readonly children?: ReadonlyArray<string>
}

/** What a directory was last known to hold. */
export interface Known {
  readonly tree: Tree
  readonly stamps: ReadonlyMap<string, Stamp>
  /** The file system's time then. A file stamped that late could have changed again within the same tick. */
  readonly at: number
}

/** Something in a directory that a workspace cannot hold. */
export interface Skipped {
  readonly path: string
  readonly why: string
}

export interface Scan {
  readonly changes: Changes
  readonly stamps: ReadonlyMap<string, Stamp>
  /** Of the files that have changed, or have only been touched. */
  readonly times: Times
  readonly skipped: ReadonlyArray<Skipped>
  /** The last of the new contents, which `keep` has not been given. */
  readonly blobs: Blobs
}

export interface Options<E> {
  /** A real path. */
  readonly root: string
  readonly known: Known
  readonly limits: Limits
  /** Asked of each path that is not known yet. */
  readonly excludes: (path: string, stats: fs.Stats) => boolean
  readonly keep: (blobs: Blobs) => Effect.Effect<void, E>
}

const hasMoved = (cause: unknown) => ["ENOENT", "ENOTDIR", "ELOOP", "EINVAL", "ENXIO"].includes(codeOf(cause))

/**
 * A command may be at work in the directory, so anything may have gone or become something else since it was seen.
 * Other failures go on to `slice`.
 */
const unlessMoved = <A>(read: () => A): A | undefined => {
  try {
    return read()
  } catch (cause) {
    return hasMoved(cause) ? undefined : Either.getOrThrowWith(Either.left(cause), identity)
  }
}

/** An isolating sandbox keeps placeholders in the directory while it works there. They are no part of the workspace. */
export const isScaffolding = (root: string, path: string, stats: fs.Stats): boolean =>
  (stats.isDirectory() ? (stats.mode & 0o002) === 0 : /(^|\/)\.git\//.test(path)) && isPlaceholder(`${root}/${path}`)

const noThrow = { throwIfNoEntry: false }

/** Finds what may have changed, by `lstat` alone. It opens no file, so a limit is met before any is read. */
const walk = ({ root, known, limits, excludes }: Options<unknown>) =>
  Effect.gen(function* () {
    const present = new Set<string>()
    const suspects: Array<[string, fs.Stats]> = []
    const skipped: Array<Skipped> = []
    const stamps = new Map<string, Stamp>()
    const pending: Array<string> = []
    let bytes = 0

    const visit = (path: string): LimitExceeded | undefined => {
      const before = known.tree.get(path)
      if (before === undefined && Buffer.byteLength(path) > maxPathBytes) {
        return skip(path, `its path is over ${maxPathBytes} bytes`)
      }
      // Names that are not UTF-8 can all read as one that is.
      const stats = present.has(path) ? undefined : fs.lstatSync(`${root}/${path}`, noThrow)
      if (stats === undefined) return path.includes("\ufffd") ? skip(path, "its name is not UTF-8") : undefined
      if (before === undefined && excludes(path, stats)) return undefined
      const { ino, ctimeMs, mode } = stats
      const stamp = known.stamps.get(path)
      const untouched = stamp?.ctimeMs === ctimeMs && stamp.ino === ino && ctimeMs < known.at
      let size = 0
      if (stats.isDirectory()) {
        const listed = untouched ? stamp.children : undefined
        const children = listed ?? fs.readdirSync(`${root}/${path}`).map((name) => `${path}/${name}`)
        if (listed === undefined) stamps.set(path, { ino, ctimeMs, children })
        for (const child of children) pending.push(child)
        if (before?.kind !== "directory" || before.mode !== (mode & 0o777)) suspects.push([path, stats])
      } else if (stats.isFile() || stats.isSymbolicLink()) {
        bytes += size = stats.size
        if (!untouched || before?.size !== size) suspects.push([path, stats])
      } else return skip(path, "it is a pipe, a socket or a device")
      return excess(limits, path, size, bytes, present.add(path).size + skipped.length)
    }
    const skip = (path: string, why: string) =>
      excess(limits, path, 0, bytes, present.size + skipped.push({ path, why }))

    yield* slice(() => fs.readdirSync(root).forEach((name) => pending.push(name)))
    while (pending.length > 0) {
      let error: LimitExceeded | undefined
      yield* slice(() => {
        for (const path of pending.splice(-2000)) error ??= unlessMoved(() => visit(path))
      })
      if (error !== undefined) return yield* error
    }
    return { present, suspects, stamps, skipped }
  })

/** Reads through a name for the parent that no link can redirect, where the system has such names. */
const pinned = <A>(path: string, read: (at: string) => A): A | undefined =>
  unlessMoved(() =>
    withOpen(dirname(path), fs.constants.O_DIRECTORY, (fd) => {
      const parent = process.platform === "linux" ? `/proc/self/fd/${fd}` : dirname(path)
      return fs.realpathSync.native(parent) === dirname(path) ? read(`${parent}/${basename(path)}`) : undefined
    })
  )

/** No more is read than the walk counted against the limits. */
const readFile = (at: string, size: number): Uint8Array | undefined =>
  withOpen(at, fs.constants.O_RDONLY, (fd) => {
    if (!fs.fstatSync(fd).isFile()) return undefined
    const bytes = Buffer.alloc(size)
    let filled = 0
    for (let read = 1; read > 0 && filled < size; filled += read)
      read = fs.readSync(fd, bytes, filled, size - filled, filled)
    return bytes.subarray(0, filled)
  })

/** Compares a directory with what it was known to hold. It follows no link, and opens nothing but ordinary files. */
export const scan = <E>(options: Options<E>): Effect.Effect<Scan, E | LimitExceeded | StoreUnavailable> =>
  Effect.gen(function* () {
    const { root, known, keep } = options
    const { present, suspects, stamps, skipped } = yield* walk(options)
    const changes = new Map<string, Entry | undefined>()
    let blobs = new Map<string, Uint8Array>()
    const times = new Map<string, number>()
    let lost = false

    const capture = (path: string, stats: fs.Stats, at: string): Entry | undefined => {
      const mode = stats.mode & 0o777
      if (stats.isDirectory()) {
        return fs.lstatSync(at).isDirectory() ? { kind: "directory", mode, content: "", size: 0 } : undefined
      }
      if (stats.isSymbolicLink()) {
        const target = fs.readlinkSync(at, "buffer")
        const content = target.toString()
        if (isUtf8(target) && staysInside(path, content)) {
          return { kind: "link", mode: 0o777, content, size: target.length }
        }
        skipped.push({ path, why: "it is a link that may lead out of the workspace" })
        return undefined
      }
      const bytes = readFile(at, stats.size)
      if (bytes === undefined) return undefined
      const content = hashOf(bytes)
      const before = known.tree.get(path)
      if (before?.kind !== "file" || before.content !== content) blobs.set(content, bytes)
      return { kind: "file", mode, content, size: bytes.length }
    }

    for (const batch of batches(suspects, ([, { size }]) => size)) {
      if (blobs.size > 0) yield* keep(blobs)
      blobs = new Map()
      yield* slice(() => {
        for (const [path, stats] of batch) {
          const entry = pinned(`${root}/${path}`, (at) => capture(path, stats, at))
          if (entry === undefined) {
            present.delete(path)
            lost = true
            continue
          }
          if (entry.kind !== "directory")
            stamps.set(path, { ino: stats.ino, ctimeMs: stats.ctimeMs, mtimeMs: stats.mtimeMs })
          if (!same(entry, known.tree.get(path))) changes.set(path, entry)
          if (entry.kind === "file" && (changes.has(path) || known.stamps.get(path)?.mtimeMs !== stats.mtimeMs)) {
            times.set(path, Math.min(Math.max(0, Math.round(stats.mtimeMs * 1000)), Number.MAX_SAFE_INTEGER))
          }
        }
      })
    }
    // The set holds each parent before its children.
    for (const path of lost ? present : []) {
      if (path.includes("/") && !present.has(dirname(path)))
        [present, changes, times].forEach((all) => all.delete(path))
    }
    for (const path of known.tree.keys()) if (!present.has(path)) changes.set(path, undefined)
    return { changes, stamps, times, skipped, blobs }
  })
