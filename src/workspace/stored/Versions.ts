import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { PathNotFound } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService, Row } from "../../stores/Database.js"
import type { Access, WorkspaceRow } from "./Catalogue.js"
import { changesOf, type EntryRow, entryRows, insert } from "./tables.js"
import { apply, type Changes, type Entry, quoted, type Tree } from "./Tree.js"

export const Version = Schema.Struct({
  /** Counted from 1. */
  version: Schema.Int,
  /** Milliseconds since 1970. */
  at: Schema.Int,
  origin: Schema.Literal("create", "commit", "rollback"),
  /** How many paths it added, changed or removed. */
  changes: Schema.Int,
  actor: Schema.optional(Schema.String),
  /** The session that made a commit, and its turn. */
  session: Schema.optional(Schema.String),
  turn: Schema.optional(Schema.Int),
  /** The version that a rollback brought back. */
  restored: Schema.optional(Schema.Int)
})

/** One step of a workspace's history. It never changes. */
export type Version = typeof Version.Type

export const history = (
  db: DatabaseService,
  head: WorkspaceRow
): Effect.Effect<ReadonlyArray<Version>, DatabaseError> =>
  Effect.map(
    db.query<Row>(
      `SELECT ${Object.keys(Version.fields).join(", ")} FROM surefoot_workspace_versions
       WHERE workspace = ? AND version <= ? ORDER BY version`,
      [head.id, head.version]
    ),
    // The columns are the fields of `Version`, with NULL for one that is absent.
    (rows) => rows.map((row) => Object.fromEntries(Object.entries(row).filter(([, is]) => is !== null)) as Version)
  )

/** What the versions after `after` and up to `until` did, taken together. */
export const changesIn = (
  db: DatabaseService,
  id: number,
  after: number,
  until: number
): Effect.Effect<Changes, DatabaseError> =>
  Effect.map(
    db.query<EntryRow>(
      `SELECT path, kind, mode, content, size FROM surefoot_workspace_changes
       WHERE workspace = ? AND version > ? AND version <= ? ORDER BY version`,
      [id, after, until]
    ),
    changesOf
  )

/** Version 0 is the empty tree. */
const checkVersion = (head: WorkspaceRow, version: number): Effect.Effect<void, PathNotFound> =>
  Number.isInteger(version) && version >= 0 && version <= head.version
    ? Effect.void
    : new PathNotFound({
        path: head.name,
        message: `The workspace ${quoted(head.name)} has no version ${version}: its latest is ${head.version}.`,
        remedy: "Choose a version from its history."
      })

export const treeAt = (
  db: DatabaseService,
  head: WorkspaceRow,
  version: number
): Effect.Effect<Tree, PathNotFound | DatabaseError> =>
  Effect.zipRight(
    checkVersion(head, version),
    Effect.map(changesIn(db, head.id, 0, version), (changes) => apply(new Map(), changes))
  )

export const entryAt = (
  db: DatabaseService,
  head: WorkspaceRow,
  version: number,
  path: string
): Effect.Effect<Entry | undefined, PathNotFound | DatabaseError> =>
  Effect.gen(function* () {
    yield* checkVersion(head, version)
    const rows = yield* db.query<EntryRow>(
      `SELECT path, kind, mode, content, size FROM surefoot_workspace_changes
       WHERE workspace = ? AND path = ? AND version <= ? ORDER BY version DESC LIMIT 1`,
      [head.id, path, version]
    )
    return changesOf(rows).get(path)
  })

/** Writes a version and makes it the head. The caller holds the workspace's lock. */
export const write = (
  db: DatabaseService,
  id: number,
  { version, at, origin, actor, session, turn, restored }: Version,
  changes: Changes
): Effect.Effect<void, DatabaseError> =>
  Effect.gen(function* () {
    yield* insert(db, "surefoot_workspace_changes", entryRows(id, version, changes))
    const details = [actor, session, turn, restored].map((detail) => detail ?? null)
    yield* insert(db, "surefoot_workspace_versions", [[id, version, at, origin, changes.size, ...details]])
    yield* db.query("UPDATE surefoot_workspaces SET version = ? WHERE id = ?", [version, id])
  })

/** Adds the version that follows `head`. */
export const append = (
  { db, actor }: Access,
  head: Pick<WorkspaceRow, "id" | "version">,
  details: Pick<Version, "origin" | "session" | "turn" | "restored">,
  changes: Changes
): Effect.Effect<number, DatabaseError> =>
  Effect.flatMap(Clock.currentTimeMillis, (at) => {
    const version = head.version + 1
    return Effect.as(write(db, head.id, { ...details, version, at, actor, changes: changes.size }, changes), version)
  })
