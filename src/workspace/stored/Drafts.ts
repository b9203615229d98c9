import * as Effect from "effect/Effect"
import { type LimitExceeded, PathNotFound, WorkspaceConflict } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import * as Blobs from "./Blobs.js"
import type { Access, WorkspaceRow } from "./Catalogue.js"
import { isGitIndex, mergeIndexes } from "./gitIndex.js"
import { changesOf, type EntryRow, entryRows, insert } from "./tables.js"
import * as Times from "./Times.js"
import { apply, type Changes, changesBetween, checkLimits, type Entry, merge, quoted, same, type Tree } from "./Tree.js"
import * as Versions from "./Versions.js"

// What sessions have changed and not yet committed. Whoever writes here holds the workspace's lock.

/** What becomes of a turn's changes when it completes. */
export type Mode = "commit" | "discard"

/** A session's changes that are neither committed nor discarded yet. */
export interface Draft {
  readonly session: string
  /** The version that the session started from. */
  readonly base: number
  readonly mode: Mode
  /** How many paths it has touched. */
  readonly changes: number
}

export interface DraftRow extends Omit<Draft, "changes"> {
  readonly turn: number | null
  /** Tells the session from a removed one that had its id. */
  readonly nonce: string
  /** The one sandbox directory that may write to it. */
  readonly holder: string
}

const mine = "WHERE workspace = ? AND session = ?"

export const rowOf = (
  db: DatabaseService,
  id: number,
  session: string
): Effect.Effect<DraftRow | undefined, DatabaseError> =>
  Effect.map(
    db.query<DraftRow>(`SELECT session, base, mode, turn, nonce, holder FROM surefoot_workspace_drafts ${mine}`, [
      id,
      session
    ]),
    ([row]) => row
  )

export const missing = (name: string, session: string): PathNotFound =>
  new PathNotFound({
    path: name,
    message: `The session ${quoted(session)} has no draft in the workspace ${quoted(name)}.`,
    remedy: "Check the session's id. A turn that has completed or was cancelled leaves no draft."
  })

export const find = (
  db: DatabaseService,
  { id, name }: WorkspaceRow,
  session: string
): Effect.Effect<DraftRow, PathNotFound | DatabaseError> =>
  Effect.filterOrFail(
    rowOf(db, id, session),
    (row) => row !== undefined,
    () => missing(name, session)
  )

export const list = (db: DatabaseService, id: number): Effect.Effect<ReadonlyArray<Draft>, DatabaseError> =>
  db.query<Draft>(
    `SELECT session, base, d.mode, COUNT(*) AS changes
     FROM surefoot_workspace_drafts d JOIN surefoot_workspace_edits USING (workspace, session)
     WHERE workspace = ? GROUP BY session, base, d.mode ORDER BY session`,
    [id]
  )

export const editsOf = (db: DatabaseService, id: number, session: string): Effect.Effect<Changes, DatabaseError> =>
  Effect.map(
    db.query<EntryRow>(`SELECT path, kind, mode, content, size FROM surefoot_workspace_edits ${mine}`, [id, session]),
    changesOf
  )

export const treesOf = (
  db: DatabaseService,
  head: WorkspaceRow,
  draft: DraftRow
): Effect.Effect<{ before: Tree; after: Tree }, PathNotFound | DatabaseError> =>
  Effect.zipWith(Versions.treeAt(db, head, draft.base), editsOf(db, head.id, draft.session), (before, edits) => ({
    before,
    after: apply(before, edits)
  }))

/** When the files of a draft were modified. */
export const timesOf = (
  db: DatabaseService,
  id: number,
  { base, session }: DraftRow
): Effect.Effect<Times.Times, DatabaseError> =>
  Effect.zipWith(
    Times.at(db, id, base),
    Effect.flatMap(editsOf(db, id, session), (edits) => Times.ofDraft(db, id, session, edits)),
    (before, own) => new Map([...before, ...own])
  )

export const save = (db: DatabaseService, id: number, draft: DraftRow): Effect.Effect<void, DatabaseError> =>
  insert(
    db,
    "surefoot_workspace_drafts",
    [[id, draft.session, draft.base, draft.mode, draft.turn, draft.nonce, draft.holder]],
    `ON CONFLICT (workspace, session)
     DO UPDATE SET base = excluded.base, mode = excluded.mode, turn = excluded.turn, nonce = excluded.nonce,
       holder = excluded.holder`
  )

export const edit = (
  db: DatabaseService,
  id: number,
  session: string,
  changes: Changes
): Effect.Effect<void, DatabaseError> =>
  Effect.zipRight(
    insert(
      db,
      "surefoot_workspace_edits",
      entryRows(id, session, changes),
      `ON CONFLICT (workspace, session, path)
       DO UPDATE SET kind = excluded.kind, mode = excluded.mode, content = excluded.content, size = excluded.size`
    ),
    Blobs.release(db, id, session)
  )

export const discard = (db: DatabaseService, id: number, session: string): Effect.Effect<void, DatabaseError> =>
  Effect.gen(function* () {
    yield* db.query(`DELETE FROM surefoot_workspace_edits ${mine}`, [id, session])
    yield* db.query(`DELETE FROM surefoot_workspace_drafts ${mine}`, [id, session])
    yield* Blobs.release(db, id, session)
  })

/** Gives both sides the same git index, where both have changed it and it can be merged. */
const joinIndexes = (
  db: DatabaseService,
  id: number,
  session: string,
  before: Tree,
  ours: Map<string, Entry>,
  theirs: Map<string, Entry>
) =>
  Effect.gen(function* () {
    for (const [path, mine] of ours) {
      if (!isGitIndex(path)) continue
      const [base, other] = [before.get(path), theirs.get(path)]
      if (other === undefined || same(mine, base) || same(other, base) || same(mine, other)) continue
      const files = [mine, other, ...(base ? [base] : [])]
      if (files.some(({ kind }) => kind !== "file")) continue
      const read = new Map<string | undefined, Buffer>()
      yield* Blobs.each(
        db,
        id,
        files.map(({ content, size }) => [content, size] as const),
        (blobs) => Effect.sync(() => blobs.forEach((bytes, hash) => read.set(hash, Buffer.from(bytes))))
      )
      const [a, b] = [read.get(mine.content), read.get(other.content)]
      const bytes = a && b && mergeIndexes(read.get(base?.content), a, b)
      if (bytes === undefined) continue
      const entry = { ...mine, content: Blobs.hashOf(bytes), size: bytes.length }
      yield* Blobs.claim(db, id, session, new Map([[entry.content, bytes]]))
      for (const side of [ours, theirs]) side.set(path, entry)
    }
  })

/** Turns a draft into the next version, unless it changes nothing, and gives the head. */
export const commit = (
  access: Access,
  head: WorkspaceRow,
  { session, base, turn }: DraftRow,
  prefer?: "draft" | "workspace"
): Effect.Effect<number, WorkspaceConflict | LimitExceeded | PathNotFound | DatabaseError> =>
  Effect.gen(function* () {
    const { db } = access
    const edits = yield* editsOf(db, head.id, session)
    const own = yield* Times.ofDraft(db, head.id, session, edits)
    let times: Times.Times = base === head.version ? own : new Map()
    let changes = edits
    if (edits.size > 0) {
      const before = yield* Versions.treeAt(db, head, base)
      const ours = apply(before, edits)
      const latest = apply(before, yield* Versions.changesIn(db, head.id, base, head.version))
      const theirs = new Map(latest)
      yield* joinIndexes(db, head.id, session, before, ours, theirs)
      const { tree, conflicts } = prefer === "draft" ? merge(before, ours, theirs) : merge(before, theirs, ours)
      if (conflicts.length > 0 && prefer === undefined) {
        const named = conflicts.slice(0, 10).map(quoted).join(", ") + (conflicts.length > 10 ? " and more" : "")
        return yield* new WorkspaceConflict({
          paths: conflicts,
          message: `Session ${session} and a later version of ${head.name} both changed ${named}. Both are kept.`,
          remedy:
            "Compare them, commit the draft with a preference or discard it (`surefoot workspace` does each), " +
            "then resume the turn."
        })
      }
      yield* checkLimits(access.limits, tree)
      changes = changesBetween(latest, tree)
      if (base !== head.version) {
        const kept = Array.from(own).filter(([path]) => changes.get(path) !== undefined)
        const both = new Map([...(yield* Times.at(db, head.id, head.version)), ...kept])
        times = new Map([...kept, ...(yield* Times.merged(db, head.id, before, tree, both))])
      }
    }
    const details = { origin: "commit", session, turn: turn ?? undefined } as const
    const version = changes.size === 0 ? head.version : yield* Versions.append(access, head, details, changes)
    yield* Times.write(db, head.id, version, times)
    yield* discard(db, head.id, session)
    return version
  })
