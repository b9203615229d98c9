import * as Effect from "effect/Effect"
import type { DatabaseError, DatabaseService, Value } from "../../stores/Database.js"
import type { Changes, Entry } from "./Tree.js"

const entryColumns = "path TEXT NOT NULL, kind TEXT, mode BIGINT NOT NULL, content TEXT NOT NULL, size BIGINT NOT NULL"

/**
 * A version is the rows of `changes` up to it, and a draft is its base version with its `edits`. A row with no kind is
 * a removal. A workspace has no name until all of it has been written. A claim keeps a blob that no version has yet.
 */
export const scripts = ({ sql }: DatabaseService): ReadonlyArray<string> => [
  `CREATE TABLE surefoot_workspaces (id ${sql.serial}, name TEXT UNIQUE, version BIGINT NOT NULL, at BIGINT NOT NULL);
   CREATE TABLE surefoot_workspace_versions (
     workspace BIGINT NOT NULL, version BIGINT NOT NULL, at BIGINT NOT NULL, origin TEXT NOT NULL,
     changes BIGINT NOT NULL, actor TEXT, session TEXT, turn BIGINT, restored BIGINT, PRIMARY KEY (workspace, version));
   CREATE TABLE surefoot_workspace_changes (
     workspace BIGINT NOT NULL, version BIGINT NOT NULL, ${entryColumns}, PRIMARY KEY (workspace, version, path));
   CREATE INDEX surefoot_workspace_changes_path ON surefoot_workspace_changes (workspace, path, version);
   CREATE INDEX surefoot_workspace_changes_content ON surefoot_workspace_changes (workspace, content);
   CREATE TABLE surefoot_workspace_drafts (
     workspace BIGINT NOT NULL, session TEXT NOT NULL, base BIGINT NOT NULL, mode TEXT NOT NULL, turn BIGINT,
     nonce TEXT NOT NULL, holder TEXT NOT NULL, PRIMARY KEY (workspace, session));
   CREATE TABLE surefoot_workspace_edits (
     workspace BIGINT NOT NULL, session TEXT NOT NULL, ${entryColumns}, PRIMARY KEY (workspace, session, path));
   CREATE INDEX surefoot_workspace_edits_content ON surefoot_workspace_edits (workspace, session, content);
   CREATE TABLE surefoot_workspace_blobs (
     workspace BIGINT NOT NULL, hash TEXT NOT NULL, bytes ${sql.bytes} NOT NULL, PRIMARY KEY (workspace, hash));
   CREATE TABLE surefoot_workspace_claims (
     workspace BIGINT NOT NULL, hash TEXT NOT NULL, session TEXT NOT NULL, PRIMARY KEY (workspace, hash, session));
   CREATE INDEX surefoot_workspace_claims_session ON surefoot_workspace_claims (workspace, session);
   CREATE TABLE surefoot_workspace_rights (
     workspace BIGINT NOT NULL, actor TEXT NOT NULL, level TEXT NOT NULL, PRIMARY KEY (workspace, actor))`
]

/**
 * When each file was modified, in microseconds since 1970: as of a version, and in a draft, for as long as the file has
 * that content. The rows go with their version or draft, also when the first release removes it.
 */
export const timeScripts = [
  `CREATE TABLE surefoot_workspace_times (
     workspace BIGINT NOT NULL, version BIGINT NOT NULL, path TEXT NOT NULL, modified BIGINT NOT NULL,
     PRIMARY KEY (workspace, version, path),
     FOREIGN KEY (workspace, version) REFERENCES surefoot_workspace_versions ON DELETE CASCADE);
   CREATE TABLE surefoot_workspace_draft_times (
     workspace BIGINT NOT NULL, session TEXT NOT NULL, path TEXT NOT NULL, content TEXT NOT NULL, modified BIGINT NOT NULL,
     PRIMARY KEY (workspace, session, path),
     FOREIGN KEY (workspace, session) REFERENCES surefoot_workspace_drafts ON DELETE CASCADE)`
]

/** The tables that have a `workspace` column. */
export const parts = ["versions", "changes", "drafts", "edits", "blobs", "claims", "rights"].map(
  (part) => `surefoot_workspace_${part}`
)

/** Every write to a workspace holds its lock. */
export const locked = <A, E>(
  db: DatabaseService,
  id: number,
  effect: Effect.Effect<A, E>
): Effect.Effect<A, E | DatabaseError> => db.transaction(`workspace:${id}`, effect)

export const marks = (values: ReadonlyArray<unknown>): string => `(${values.map(() => "?").join(", ")})`

/** Splits a list into runs that one statement can take. */
export const batches = <A>(items: Iterable<A>, bytesOf: (item: A) => number = () => 0): Array<Array<A>> => {
  const all: Array<Array<A>> = []
  let bytes = 0
  for (const item of items) {
    const last = all.at(-1)
    const size = bytesOf(item)
    bytes += size
    if (last !== undefined && last.length < 250 && bytes <= 8 * 1024 * 1024) last.push(item)
    else {
      all.push([item])
      bytes = size
    }
  }
  return all
}

export const insert = (
  db: DatabaseService,
  table: string,
  rows: Iterable<ReadonlyArray<Value>>,
  onConflict = ""
): Effect.Effect<void, DatabaseError> =>
  Effect.forEach(
    batches(rows),
    (batch) => db.query(`INSERT INTO ${table} VALUES ${batch.map(marks).join(", ")} ${onConflict}`, batch.flat()),
    { discard: true }
  )

export interface EntryRow extends Omit<Entry, "kind"> {
  readonly path: string
  readonly kind: Entry["kind"] | null
}

export const entryRows = (id: number, owner: Value, changes: Changes): Array<Array<Value>> =>
  Array.from(changes, ([path, entry]) =>
    entry === undefined
      ? [id, owner, path, null, 0, "", 0]
      : [id, owner, path, entry.kind, entry.mode, entry.content, entry.size]
  )

/** Later rows win. */
export const changesOf = (rows: ReadonlyArray<EntryRow>): Changes =>
  new Map(rows.map(({ path, kind, mode, content, size }) => [path, kind ? { kind, mode, content, size } : undefined]))
