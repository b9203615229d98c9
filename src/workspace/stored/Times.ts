import * as Effect from "effect/Effect"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import * as Blobs from "./Blobs.js"
import { insert } from "./tables.js"
import type { Changes, Tree } from "./Tree.js"

// Build tools compare the times of files, so a workspace keeps them. They are no part of a file: a new time makes no
// version and no conflict.

/** When files were modified, in microseconds since 1970, by their paths. */
export type Times = ReadonlyMap<string, number>

interface Row {
  readonly path: string
  readonly modified: number
}

const timesOf = (rows: ReadonlyArray<Row>) => new Map(rows.map(({ path, modified }) => [path, modified]))

/** Build tools go by the file system's clock, so this is not a `Clock` that a test may have stopped. */
const now = (): number => Date.now() * 1000

/** The times as of a version. A file that the first release wrote has the time of its version. */
export const at = (
  db: DatabaseService,
  id: number,
  version: number
): Effect.Effect<Map<string, number>, DatabaseError> =>
  Effect.map(
    db.query<Row>(
      `SELECT path, c.version, v.at * 1000 AS modified, 0 AS own FROM surefoot_workspace_changes c
       JOIN surefoot_workspace_versions v ON v.workspace = c.workspace AND v.version = c.version
       WHERE c.workspace = ? AND c.version <= ? AND kind = 'file' AND NOT EXISTS (
         SELECT 1 FROM surefoot_workspace_times t WHERE t.workspace = c.workspace AND t.version = c.version AND t.path = c.path)
       UNION ALL SELECT path, version, modified, 1 FROM surefoot_workspace_times WHERE workspace = ? AND version <= ?
       ORDER BY version`,
      [id, version, id, version]
    ),
    timesOf
  )

/** The times that one version has set. */
export const setBy = (db: DatabaseService, id: number, version: number): Effect.Effect<Times, DatabaseError> =>
  Effect.map(
    db.query<Row>("SELECT path, modified FROM surefoot_workspace_times WHERE workspace = ? AND version = ?", [
      id,
      version
    ]),
    timesOf
  )

export const write = (
  db: DatabaseService,
  id: number,
  version: number,
  times: Times
): Effect.Effect<void, DatabaseError> =>
  insert(
    db,
    "surefoot_workspace_times",
    Array.from(times, ([path, modified]) => [id, version, path, modified]),
    "ON CONFLICT (workspace, version, path) DO UPDATE SET modified = excluded.modified"
  )

export const writeDraft = (
  db: DatabaseService,
  id: number,
  session: string,
  times: Times,
  contentOf: (path: string) => string
): Effect.Effect<void, DatabaseError> =>
  insert(
    db,
    "surefoot_workspace_draft_times",
    Array.from(times, ([path, modified]) => [id, session, path, contentOf(path), modified]),
    "ON CONFLICT (workspace, session, path) DO UPDATE SET content = excluded.content, modified = excluded.modified"
  )

/** The times that a draft has set. A file that the first release edited in it is taken to be new. */
export const ofDraft = (
  db: DatabaseService,
  id: number,
  session: string,
  edits: Changes
): Effect.Effect<Times, DatabaseError> =>
  Effect.map(
    db.query<Row & { content: string }>(
      "SELECT path, content, modified FROM surefoot_workspace_draft_times WHERE workspace = ? AND session = ?",
      [id, session]
    ),
    (rows) => {
      const times = timesOf(
        rows.filter(({ path, content }) => !edits.has(path) || edits.get(path)?.content === content)
      )
      const unknown = now()
      for (const [path, entry] of edits) if (entry?.kind === "file" && !times.has(path)) times.set(path, unknown)
      return times
    }
  )

const ignoredIn = (db: DatabaseService, id: number, tree: Tree) =>
  Effect.gen(function* () {
    const { default: ignore } = yield* Effect.promise(() => import("ignore"))
    const rules = ignore({ ignorecase: false, allowRelativePaths: true }).add(".git/")
    const file = tree.get(".gitignore")
    yield* Blobs.each(db, id, file?.kind === "file" ? [[file.content, file.size]] : [], (blobs) =>
      Effect.sync(() => blobs.forEach((bytes) => rules.add(new TextDecoder().decode(bytes))))
    )
    return (path: string) => rules.ignores(path)
  })

/**
 * Each side of a merge may have built without the other's edits, so the files that they changed get the time of the
 * merge, as with git. Files that are new or ignored may be products, and keep their times. The rest are dated in reverse
 * order, so that a product among them is older than its source.
 */
export const merged = (
  db: DatabaseService,
  id: number,
  base: Tree,
  tree: Tree,
  times: Times
): Effect.Effect<Times, DatabaseError> =>
  Effect.map(ignoredIn(db, id, tree), (isIgnored) => {
    const changed = Array.from(times).filter(([path]) => {
      const [before, after] = [base.get(path), tree.get(path)]
      return before !== undefined && after?.kind === "file" && before.content !== after.content && !isIgnored(path)
    })
    const time = now()
    return new Map(changed.sort(([, a], [, b]) => a - b).map(([path], rank) => [path, time - 2 * rank]))
  })
