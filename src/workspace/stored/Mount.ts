import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as fs from "node:fs"
import { basename, join } from "node:path"
import { InvalidState, type LimitExceeded, type StoreUnavailable, type WorkspaceConflict } from "../../domain/Errors.js"
import type { StoreService } from "../../services/Store.js"
import * as Blobs from "./Blobs.js"
import { type Access, type AccessError, changing, type WorkspaceRow } from "./Catalogue.js"
import { removeAll, slice } from "./disk.js"
import * as Drafts from "./Drafts.js"
import { hydrate } from "./hydrate.js"
import { isScaffolding, scan, type Skipped } from "./scan.js"
import { isVoid, stateOf } from "./sessions.js"
import * as Times from "./Times.js"
import { apply, checkLimits } from "./Tree.js"

/** A session's draft, laid out in a directory. Use one operation at a time. */
export interface Mount {
  readonly root: string
  /** Refuses a file that would break a limit. */
  readonly admit: (path: string, size: number) => Effect.Effect<void, LimitExceeded>
  /** Records what has changed in the directory, all or nothing, and gives what was newly left out. */
  readonly sync: Effect.Effect<ReadonlyArray<Skipped>, MountError>
  readonly commit: Effect.Effect<void, MountError | WorkspaceConflict>
  readonly discard: Effect.Effect<void, MountError>
}

export type MountError = AccessError | LimitExceeded | InvalidState

export interface Options {
  readonly access: Access
  readonly store: StoreService
  readonly name: string
  readonly mode: Drafts.Mode
  /** Where directories are made. A real path. */
  readonly scratch: string
}

const prefix = "surefoot-workspace-"

/** A directory that only this user can enter, removed when the scope closes. */
export const scratchDirectory = (scratch: string): Effect.Effect<string, StoreUnavailable, Scope.Scope> =>
  Effect.acquireRelease(
    slice(() => fs.mkdtempSync(join(scratch, prefix))),
    removeAll
  )

/** Takes the session's draft from whoever held it, or starts one at the head. */
const take = ({ access, store, name, mode, scratch }: Options, session: string, holder: string) =>
  Effect.gen(function* () {
    const { db } = access
    const state = yield* stateOf(store, session)
    const taken = yield* changing(access, name, mode, (head) =>
      Effect.gen(function* () {
        const earlier = yield* Drafts.rowOf(db, head.id, session)
        if (earlier !== undefined && isVoid(earlier, state)) yield* Drafts.discard(db, head.id, session)
        const goesOn = earlier !== undefined && (yield* Drafts.editsOf(db, head.id, session)).size > 0
        if (goesOn && earlier.mode !== mode) {
          const message = `Session ${session} has a draft in ${earlier.mode} mode.`
          return yield* new InvalidState({ reason: "incompatible", message, remedy: "Use that mode, or discard it." })
        }
        // A draft that has only touched files has nothing to say about a later version's.
        if (!goesOn && earlier !== undefined && earlier.base !== head.version)
          yield* Drafts.discard(db, head.id, session)
        const turn = state.turns.at(-1)?.number ?? null
        const draft = { session, base: goesOn ? earlier.base : head.version, mode, turn, nonce: state.nonce, holder }
        yield* Drafts.save(db, head.id, draft)
        return { head, draft, left: earlier?.holder }
      })
    )
    // A process that was killed could not remove its directory.
    if (taken.left?.startsWith(prefix) && taken.left === basename(taken.left))
      yield* removeAll(join(scratch, taken.left))
    return taken
  })

export const make = (options: Options, session: string): Effect.Effect<Mount, MountError, Scope.Scope> =>
  Effect.gen(function* () {
    const { access, name, mode } = options
    const { db, limits } = access
    const directory = yield* scratchDirectory(options.scratch)
    const root = join(directory, "workspace")
    const { head, draft } = yield* take(options, session, basename(directory))
    const { id } = head

    const holding = <E>(change: (head: WorkspaceRow) => Effect.Effect<unknown, E>) =>
      changing(access, name, mode, (head) =>
        Effect.gen(function* () {
          if ((yield* Drafts.rowOf(db, head.id, session))?.holder === draft.holder)
            return yield* Effect.asVoid(change(head))
          const message = `The draft of session ${session} was committed, discarded or taken over from elsewhere.`
          return yield* new InvalidState({ reason: "incompatible", message, remedy: "Resume the turn." })
        })
      )
    // File times come from the file system's clock, which ticks more coarsely than ours.
    const fileTime = slice(() => {
      fs.writeFileSync(join(directory, "clock"), ".")
      return fs.statSync(join(directory, "clock")).ctimeMs
    })

    const tree = new Map((yield* Drafts.treesOf(db, head, draft)).after)
    yield* slice(() => fs.mkdirSync(root))
    const modified = yield* Drafts.timesOf(db, id, draft)
    const known = { tree, stamps: new Map(yield* hydrate(db, id, tree, modified, root)), at: yield* fileTime }
    let reported = new Set<string>()

    const sync = Effect.gen(function* () {
      const at = yield* fileTime
      const claim = (blobs: Blobs.Blobs) => Blobs.claim(db, id, session, blobs)
      const keep = (blobs: Blobs.Blobs) => holding(() => claim(blobs))
      const { changes, stamps, times, skipped, blobs } = yield* scan({
        root,
        known,
        limits,
        keep,
        excludes: (path, stats) => isScaffolding(root, path, stats)
      })
      if (changes.size + times.size > 0) {
        const contentOf = (path: string) => (changes.get(path) ?? tree.get(path))?.content ?? ""
        yield* holding(() =>
          Effect.all([
            claim(blobs),
            Drafts.edit(db, id, session, changes),
            Times.writeDraft(db, id, session, times, contentOf)
          ])
        )
      }
      for (const [path, stamp] of stamps) known.stamps.set(path, stamp)
      for (const [path, entry] of changes) {
        if (entry !== undefined) tree.set(path, entry)
        else [tree, known.stamps].forEach((all) => all.delete(path))
      }
      known.at = at
      const fresh = skipped.filter(({ path }) => !reported.has(path))
      reported = new Set(skipped.map(({ path }) => path))
      return fresh
    })

    return {
      root,
      admit: (path, size) => checkLimits(limits, apply(tree, [[path, { kind: "file", mode: 0, content: "", size }]])),
      sync,
      commit: holding((head) => Drafts.commit(access, head, draft)),
      discard: holding(() => Drafts.discard(db, id, session))
    }
  })
