import * as Effect from "effect/Effect"
import * as fs from "node:fs"
import { StoreUnavailable } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"

export const codeOf = (cause: unknown): string => (cause instanceof Error && "code" in cause ? String(cause.code) : "")

const toStoreError = (cause: unknown) =>
  new StoreUnavailable({
    reason: ["ENOSPC", "EDQUOT"].includes(codeOf(cause)) ? "full" : "io",
    message: `A workspace's directory could not be used: ${messageOf(cause)}`,
    remedy: "Check the path, its rights and the free space, then try again.",
    cause
  })

/**
 * Does one slice of work on files, after the event loop has had its turn. Blocking calls cost a fifth of what calls
 * through the thread pool do.
 */
export const slice = <A>(work: () => A): Effect.Effect<A, StoreUnavailable> =>
  Effect.async((resume) => {
    const immediate = setImmediate(() => resume(Effect.try({ try: work, catch: toStoreError })))
    return Effect.sync(() => clearImmediate(immediate))
  })

export const withOpen = <A>(path: string, flags: number, use: (fd: number) => A): A => {
  const fd = fs.openSync(path, flags | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK, 0o600)
  try {
    return use(fd)
  } finally {
    fs.closeSync(fd)
  }
}

const unlock = (directory: Buffer): void => {
  fs.chmodSync(directory, 0o700)
  for (const entry of fs.readdirSync(directory, { withFileTypes: true, encoding: "latin1" })) {
    if (entry.isDirectory()) unlock(Buffer.concat([directory, Buffer.from(`/${entry.name}`, "latin1")]))
  }
}

/** Removes a directory that nothing runs in any more, even if a command has made parts of it read-only. */
export const removeAll = (directory: string): Effect.Effect<void> => {
  const remove = Effect.tryPromise(() => fs.promises.rm(directory, { recursive: true, force: true }))
  return remove.pipe(
    Effect.orElse(() =>
      Effect.zipRight(
        slice(() => unlock(Buffer.from(directory))),
        remove
      )
    ),
    Effect.catchAll((error) => Effect.logWarning(`${directory} could not be removed.`, error))
  )
}
