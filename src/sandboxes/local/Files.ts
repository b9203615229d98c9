import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { randomUUID } from "node:crypto"
import { constants, type Dirent, readlinkSync, type Stats } from "node:fs"
import * as fs from "node:fs/promises"
import { basename, dirname, join, relative, resolve, sep } from "node:path"
import { InvalidPath, LimitExceeded, PathNotFound, SandboxFailed } from "../../domain/Errors.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import type { Box, DirectoryEntry, FileError } from "../../services/Sandbox.js"
import { destination, folded, isWithin, maxPathLength } from "./Paths.js"

/** The most that one read or write moves. */
const maxBytes = 64 * 1024 * 1024

const refusals: Readonly<Record<string, string>> = {
  EACCES: "is not permitted",
  EPERM: "is not permitted",
  EROFS: "is on a read-only file system",
  EISDIR: "is a directory",
  ENOTDIR: "needs a directory where there is a file",
  ELOOP: "leads through too many links",
  ENAMETOOLONG: "is too long"
}

const invalid = (path: string, why: string, cause?: unknown): InvalidPath =>
  new InvalidPath({ path, message: `${excerpt(path, 200)} ${why}.`, cause })

const codeOf = (cause: unknown): string => (cause instanceof Error && "code" in cause ? String(cause.code) : "")

const toFileError = (path: string, cause: unknown): FileError => {
  if (codeOf(cause) === "ENOENT") return new PathNotFound({ path, message: `${path} does not exist.`, cause })
  const why = refusals[codeOf(cause)]
  if (why !== undefined) return invalid(path, why, cause)
  return new SandboxFailed({ reason: "internal", message: `${path} could not be used: ${messageOf(cause)}`, cause })
}

const io = <A>(path: string, attempt: () => Promise<A>): Effect.Effect<A, FileError> =>
  Effect.tryPromise({ try: attempt, catch: (cause) => toFileError(path, cause) })

const open = (path: string, at: string, flags: number, mode?: number) =>
  Effect.acquireRelease(
    io(path, () => fs.open(at, flags | constants.O_NOFOLLOW | constants.O_NONBLOCK, mode)),
    (handle) => Effect.ignore(io(path, () => handle.close()))
  )

const checkOrdinary = (path: string, stats: Stats): Effect.Effect<void, InvalidPath> =>
  stats.isFile()
    ? Effect.void
    : invalid(path, stats.isDirectory() ? "is a directory" : "is a pipe, socket or device, not an ordinary file")

const checkSize = (path: string, actual: number): Effect.Effect<void, LimitExceeded> =>
  actual <= maxBytes
    ? Effect.void
    : new LimitExceeded({ limit: maxBytes, actual, message: `${path}: ${actual} bytes is over the limit of 64 MiB.` })

const kindOf = (entry: Dirent): DirectoryEntry["kind"] =>
  entry.isFile() ? "file" : entry.isDirectory() ? "directory" : entry.isSymbolicLink() ? "link" : "other"

/**
 * A box's file operations on a directory of this machine. `root` is a real path. Nothing is written under any of the
 * `protectedNames`, which are in lower case, nor where one of them at the top leads, nor under `protectedPaths`.
 */
export const make = (
  root: string,
  protectedNames: ReadonlyArray<string>,
  protectedPaths: ReadonlyArray<string> = []
): Pick<Box, "read" | "write" | "list"> => {
  const locate = (path: string): Effect.Effect<string, InvalidPath> =>
    Effect.suspend(() => {
      if (path.includes("\0")) return invalid(path, "holds a NUL")
      if (path.length > maxPathLength) return invalid(path, "is too long")
      const real = destination(resolve(root, path))
      if (real === undefined) return invalid(path, "leads through too many links")
      return isWithin(root, real) ? Effect.succeed(real) : invalid(path, "is outside the workspace")
    })

  const protectorOf = (path: string, real: string): string | undefined => {
    const names = [resolve(root, path), real].flatMap((each) => relative(root, each).split(sep)).map(folded)
    const listed = protectedPaths.find((each) => isWithin(folded(each), folded(real)))
    if (listed !== undefined) return relative(root, listed)
    return protectedNames.find((name) => {
      const target = destination(join(root, name))
      return names.includes(name) || (target !== undefined && isWithin(root, target) && isWithin(target, real))
    })
  }

  /**
   * A name for a directory that goes on meaning that directory. Without it, another session's command could put a
   * link in its place between our check and our use. Only Linux has such names.
   */
  const pin = (path: string, directory: string): Effect.Effect<string, FileError, Scope.Scope> =>
    Effect.gen(function* () {
      const { fd } = yield* open(path, directory, constants.O_DIRECTORY)
      if (process.platform !== "linux") return directory
      const pinned = `/proc/self/fd/${fd}`
      const actual = yield* io(path, async () => readlinkSync(pinned))
      return actual === directory ? pinned : yield* invalid(path, "moved while it was in use")
    })

  const pinOrCreate = (path: string, directory: string): Effect.Effect<string, FileError, Scope.Scope> =>
    Effect.catchTag(pin(path, directory), "PathNotFound", (missing) =>
      directory === root
        ? missing
        : pinOrCreate(path, dirname(directory)).pipe(
            Effect.flatMap((parent) => io(path, () => fs.mkdir(join(parent, basename(directory))))),
            Effect.catchIf(
              ({ cause }) => codeOf(cause) === "EEXIST",
              () => Effect.void
            ),
            Effect.zipRight(pin(path, directory))
          )
    )

  const locateFile = (path: string) =>
    Effect.filterOrFail(
      locate(path),
      (real) => real !== root,
      () => invalid(path, "is a directory")
    )

  const read: Box["read"] = (path, range) =>
    Effect.gen(function* () {
      const real = yield* locateFile(path)
      const at = join(yield* pin(path, dirname(real)), basename(real))
      // Even opening a pipe has an effect: it wakes the writer.
      yield* checkOrdinary(path, yield* io(path, () => fs.lstat(at)))
      const handle = yield* open(path, at, constants.O_RDONLY)
      const { size } = yield* io(path, () => handle.stat())
      const { offset, length } = range ?? { offset: 0, length: size }
      if (![offset, length].every((count) => Number.isSafeInteger(count) && count >= 0)) {
        return yield* invalid(path, `has no range of ${length} bytes from ${offset}`)
      }
      const wanted = Math.max(0, Math.min(length, size - offset))
      yield* checkSize(path, wanted)
      const bytes = new Uint8Array(wanted)
      let filled = 0
      while (filled < wanted) {
        const { bytesRead } = yield* io(path, () => handle.read(bytes, filled, wanted - filled, offset + filled))
        if (bytesRead === 0) break
        filled += bytesRead
      }
      return { bytes: bytes.subarray(0, filled), size }
    }).pipe(Effect.scoped)

  const write: Box["write"] = (path, content) =>
    Effect.gen(function* () {
      const real = yield* locateFile(path)
      if (path.endsWith("/")) return yield* invalid(path, "names a directory")
      const protector = protectorOf(path, real)
      if (protector !== undefined) return yield* invalid(path, `is protected: ${protector} cannot be written`)
      yield* checkSize(path, Buffer.byteLength(content))
      const directory = yield* pinOrCreate(path, dirname(real))
      const at = join(directory, basename(real))
      const before = yield* io(path, () => fs.lstat(at)).pipe(
        Effect.tap((stats) => checkOrdinary(path, stats)),
        // A rename would replace even a read-only file.
        Effect.tap(() => io(path, () => fs.access(at, constants.W_OK))),
        Effect.catchTag("PathNotFound", () => Effect.succeed(undefined))
      )
      const draft = join(directory, `.${randomUUID()}.tmp`)
      const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL
      const handle = yield* open(path, draft, flags, before === undefined ? 0o666 : 0o600)
      yield* io(path, async () => {
        await handle.writeFile(content)
        if (before !== undefined) {
          // Only root may give a file away, and anyone else's new file is rightly their own.
          await handle.chown(before.uid, before.gid).catch(() => {})
          await handle.chmod(before.mode & 0o777)
        }
        await handle.datasync()
        await fs.rename(draft, at)
      }).pipe(Effect.tapError(() => Effect.ignore(io(path, () => fs.unlink(draft)))))
    }).pipe(Effect.scoped, Effect.uninterruptible)

  const list: Box["list"] = (path) =>
    Effect.gen(function* () {
      const directory = yield* pin(path, yield* locate(path))
      const entries = yield* io(path, () => fs.readdir(directory, { withFileTypes: true }))
      return entries
        .map((entry) => ({ name: entry.name, kind: kindOf(entry) }))
        .sort((a, b) => (a.name < b.name ? -1 : 1))
    }).pipe(Effect.scoped)

  return { read, write, list }
}
