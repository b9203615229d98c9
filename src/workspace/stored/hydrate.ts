import * as Effect from "effect/Effect"
import * as fs from "node:fs"
import { StoreCorrupt } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import * as Blobs from "./Blobs.js"
import { slice, withOpen } from "./disk.js"
import type { Stamp } from "./scan.js"
import { batches } from "./tables.js"
import type { Times } from "./Times.js"
import { type Entry, hasParent, isPath, quoted, staysInside, type Tree } from "./Tree.js"

const create = fs.constants.O_WRONLY | fs.constants.O_CREAT | fs.constants.O_EXCL

/**
 * Lays a tree out in an empty directory. Nothing that exists is ever opened, and links come last, so no write passes
 * through one, even where the file system takes two names for the same.
 */
export const hydrate = (
  db: DatabaseService,
  id: number,
  tree: Tree,
  times: Times,
  root: string
): Effect.Effect<ReadonlyMap<string, Stamp>, DatabaseError> =>
  Effect.gen(function* () {
    const directories: Array<[string, Entry]> = []
    const links: Array<[string, Entry]> = []
    const files = new Map<string, Array<[string, Entry]>>()
    const sizes = new Map<string, number>()
    for (const [path, entry] of tree) {
      if (!isPath(path) || !hasParent(tree, path) || (entry.kind === "link" && !staysInside(path, entry.content))) {
        const message = `The stored entry ${quoted(path)} is damaged: it leaves its workspace or has no directory.`
        return yield* new StoreCorrupt({ reason: "integrity", message })
      }
      if (entry.kind !== "file") (entry.kind === "link" ? links : directories).push([path, entry])
      else if (files.get(entry.content)?.push([path, entry]) === undefined) {
        files.set(entry.content, [[path, entry]])
        sizes.set(entry.content, entry.size)
      }
    }
    const forEach = (entries: Array<[string, Entry]>, act: (at: string, entry: Entry, path: string) => void) =>
      Effect.forEach(
        batches(entries, ([, { size }]) => size),
        (batch) => slice(() => batch.forEach(([path, entry]) => act(`${root}/${path}`, entry, path))),
        { discard: true }
      )

    const stamps = new Map<string, Stamp>()
    directories.sort(([a], [b]) => a.length - b.length)
    yield* forEach(directories, (at) => fs.mkdirSync(at, 0o700))
    yield* Blobs.each(db, id, sizes, (blobs) =>
      forEach(
        Array.from(blobs.keys()).flatMap((hash) => files.get(hash) ?? []),
        (at, { content, mode }, path) =>
          withOpen(at, create, (fd) => {
            fs.writeFileSync(fd, blobs.get(content) ?? "")
            fs.fchmodSync(fd, mode & 0o777)
            const modified = times.get(path)
            // The half keeps a fraction of a second from being rounded down to the microsecond before.
            if (modified !== undefined) fs.futimesSync(fd, (modified + 0.5) / 1e6, (modified + 0.5) / 1e6)
            const { ino, ctimeMs, mtimeMs } = fs.fstatSync(fd)
            stamps.set(path, { ino, ctimeMs, mtimeMs })
          })
      )
    )
    yield* forEach(links, (at, { content }) => fs.symlinkSync(content, at))
    yield* forEach(directories.reverse(), (at, { mode }) => fs.chmodSync(at, mode & 0o777))
    return stamps
  })
