import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { realpathSync } from "node:fs"
import { tmpdir } from "node:os"
import { relative, resolve } from "node:path"
import { type InvalidConfig, SandboxFailed, SandboxGone, SandboxUnavailable } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"
import type { Box, SandboxService } from "../../services/Sandbox.js"
import type { StoreService } from "../../services/Store.js"
import type { DatabaseError } from "../../stores/Database.js"
import { type Access, find } from "./Catalogue.js"
import { slice } from "./disk.js"
import type { Mode } from "./Drafts.js"
import * as Mount from "./Mount.js"
import type { Skipped } from "./scan.js"
import { quoted } from "./Tree.js"

/** Which stored workspace a sandbox works on, and whether its changes are kept. */
export interface SandboxOptions {
  /** The stored workspace's name. */
  readonly workspace: string
  /** What becomes of a completed turn's changes. A session keeps the mode that it began in. */
  readonly mode: Mode
  /** Makes the sandbox that commands run in, as `Bubblewrap.make` does. It gets a new directory for each turn. */
  readonly sandbox: (options: {
    readonly directory: string
  }) => Effect.Effect<SandboxService, InvalidConfig | SandboxUnavailable, Scope.Scope>
  /** Where those directories are made. The system's temporary directory by default. */
  readonly scratch?: string | undefined
}

const failed =
  (reason: "hydrate" | "sync", what: string) =>
  (cause: { readonly _tag: string; readonly message: string; readonly remedy: string }): SandboxFailed =>
    new SandboxFailed({
      reason: cause._tag === "WorkspaceConflict" ? "conflict" : reason,
      message: `${what}: ${cause.message}`,
      remedy: cause.remedy,
      cause
    })

const notLaidOut = failed("hydrate", "The stored workspace could not be laid out")
const notStored = failed("sync", "The changes could not be stored, and were undone")
const notSettled = failed("sync", "The turn's changes stay in its draft")

const noticeOf = (skipped: ReadonlyArray<Skipped>): string =>
  skipped
    .slice(0, 10)
    .map(({ path, why }) => `\n[${quoted(path)} will not outlast this turn: ${why}.]`)
    .join("") + (skipped.length > 10 ? `\n[Nor will ${skipped.length - 10} more.]` : "")

interface MountedBox {
  readonly mount: Mount.Mount
  readonly box: Box
  readonly scope: Scope.CloseableScope
  /** A command was interrupted, and what it did has not been looked at. */
  dirty: boolean
}

const acquire = (
  options: Mount.Options,
  sandbox: SandboxOptions["sandbox"],
  session: string
): Effect.Effect<Box, SandboxUnavailable, Scope.Scope> =>
  Effect.gen(function* () {
    const turnScope = yield* Effect.scope
    const alone = (yield* Effect.makeSemaphore(1)).withPermits(1)
    let live: MountedBox | undefined

    const start = Effect.gen(function* () {
      const scope = yield* Scope.fork(turnScope, ExecutionStrategy.sequential)
      return yield* Effect.gen(function* () {
        const mount = yield* Mount.make(options, session)
        const box = yield* (yield* sandbox({ directory: mount.root })).acquire(session)
        live = { mount, box, scope, dirty: false }
        return live
      }).pipe(
        Scope.extend(scope),
        Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause)))
      )
    })
    const opened = Effect.suspend(() => (live ? Effect.succeed(live) : Effect.mapError(start, notLaidOut)))
    const current: Effect.Effect<MountedBox, SandboxFailed> = Effect.suspend(() =>
      live ? Effect.succeed(live) : alone(opened)
    )
    /** The next use starts again from the draft, in a new directory. */
    const drop = (used: MountedBox) =>
      Effect.suspend(() => {
        if (live === used) live = undefined
        return Scope.close(used.scope, Exit.void)
      })
    const sync = (used: MountedBox) => Effect.tapError(used.mount.sync, () => drop(used)).pipe(Effect.uninterruptible)
    const record = (used: MountedBox) =>
      alone(
        Effect.gen(function* () {
          if (live === used) return yield* sync(used)
          return yield* new SandboxGone({ message: "The sandbox was replaced while this call was under way." })
        })
      )

    // `acquire` cannot fail with a store's error, so the first use tries to lay out the files again and reports it.
    yield* Effect.catchAll(start, (error) => {
      if (error._tag === "SandboxUnavailable") return error
      if (error._tag !== "ActorForbidden") return Effect.void
      return new SandboxUnavailable({ reason: "forbidden", message: error.message, cause: error })
    })

    return {
      read: (path, range) => Effect.flatMap(current, ({ box }) => box.read(path, range)),
      list: (path) => Effect.flatMap(current, ({ box }) => box.list(path)),
      exec: (command, exec) =>
        Effect.gen(function* () {
          const used = yield* current
          const { result, skipped } = yield* Effect.all({
            result: used.box.exec(command, exec),
            skipped: Effect.mapError(record(used), (error) => (error._tag === "SandboxGone" ? error : notStored(error)))
          }).pipe(
            Effect.onInterrupt(() => Effect.sync(() => (used.dirty = true))),
            Effect.tapError(() => alone(drop(used)))
          )
          return { ...result, stderr: result.stderr + noticeOf(skipped) }
        }),
      write: (path, content) =>
        Effect.gen(function* () {
          const used = yield* current
          const { root, admit } = used.mount
          yield* admit(relative(root, resolve(root, path)), Buffer.byteLength(content))
          const recorded = Effect.mapError(record(used), (error) =>
            error._tag === "SandboxGone" || error._tag === "LimitExceeded" ? error : notStored(error)
          )
          const skipped = yield* Effect.uninterruptible(Effect.zipRight(used.box.write(path, content), recorded))
          if (skipped.length > 0) yield* Effect.logWarning(noticeOf(skipped).trim())
        }),
      settle: (status) =>
        alone(
          Effect.gen(function* () {
            const keeps = status === "failed" || status === "suspended"
            const commits = status === "completed" && options.mode === "commit"
            if (live?.dirty && (keeps || commits)) yield* Effect.mapError(sync(live), notStored)
            if (keeps) return
            const used = yield* opened
            yield* Effect.mapError(commits ? used.mount.commit : used.mount.discard, notSettled)
            yield* drop(used)
          })
        )
    }
  })

export const make = (
  access: Access,
  store: StoreService,
  { workspace: name, mode, sandbox, scratch: given = tmpdir() }: SandboxOptions
): Effect.Effect<SandboxService, InvalidConfig | SandboxUnavailable | DatabaseError> =>
  Effect.gen(function* () {
    if (mode !== "commit" && mode !== "discard") return yield* invalidSetting("mode", 'must be "commit" or "discard"')
    // Rights change, so they are checked in each turn.
    yield* Effect.catchTags(find(access, name, mode), {
      ActorForbidden: () => Effect.void,
      PathNotFound: () => invalidSetting("workspace", `must name a stored workspace, and ${quoted(name)} is none`)
    })
    const unusable = () => invalidSetting("scratch", `must be a directory that can be written, and "${given}" is not`)
    const scratch = yield* Effect.mapError(
      slice(() => realpathSync.native(given)),
      unusable
    )
    // The sandbox's own settings must fail now, and not in a turn.
    yield* Effect.scoped(
      Effect.flatMap(Effect.mapError(Mount.scratchDirectory(scratch), unusable), (directory) => sandbox({ directory }))
    )
    return {
      workspace: () => Effect.succeed(`stored:${name}${mode === "discard" ? " (discard)" : ""}`),
      acquire: (session) => acquire({ access, store, name, mode, scratch }, sandbox, session)
    }
  })
