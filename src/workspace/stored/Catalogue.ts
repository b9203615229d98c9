import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { ActorForbidden, InvalidPath, PathNotFound, WorkspaceConflict } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import { insert, locked, parts } from "./tables.js"
import { type Limits, quoted } from "./Tree.js"

// Which workspaces there are, and who may do what to them.

export const rights = ["read", "discard", "commit"] as const

/** `read` may look and export. `discard` may also run sessions that keep nothing. `commit` may also change files. */
export type Right = (typeof rights)[number]

/** Who is asking, and of which database. Without an actor it is the database's owner, who may do anything. */
export interface Access {
  readonly db: DatabaseService
  readonly limits: Limits
  readonly actor: string | undefined
}

export interface WorkspaceRow {
  readonly id: number
  readonly name: string
  readonly version: number
}

export type AccessError = PathNotFound | ActorForbidden | DatabaseError

export const find = ({ db, actor }: Access, name: string, needed: Right): Effect.Effect<WorkspaceRow, AccessError> =>
  Effect.gen(function* () {
    const [row] = yield* db.query<WorkspaceRow & { level: Right | null }>(
      `SELECT id, name, version, level FROM surefoot_workspaces
       LEFT JOIN surefoot_workspace_rights ON workspace = id AND actor = ? WHERE name = ?`,
      [actor ?? "", name]
    )
    // An actor is not told whether a workspace that it cannot read exists.
    if (actor !== undefined && (!row?.level || rights.indexOf(row.level) < rights.indexOf(needed))) {
      const message = `${quoted(actor)} has no ${needed} right to the workspace ${quoted(name)}.`
      return yield* new ActorForbidden({ actor, message })
    }
    if (row !== undefined) return row
    return yield* new PathNotFound({
      path: name,
      message: `There is no stored workspace ${quoted(name)}.`,
      remedy: "Check the name and the store: `surefoot workspace list` shows what it holds."
    })
  })

/** Runs `change` in the workspace's transaction, on its head and the actor's right as they are once the lock is held. */
export const changing = <A, E>(
  access: Access,
  name: string,
  needed: Right,
  change: (head: WorkspaceRow) => Effect.Effect<A, E>
): Effect.Effect<A, E | AccessError> =>
  Effect.flatMap(find(access, name, needed), ({ id }) =>
    locked(
      access.db,
      id,
      Effect.flatMap(find(access, name, needed), (head) =>
        head.id === id ? change(head) : changing(access, name, needed, change)
      )
    )
  )

export const erase = (db: DatabaseService, id: number): Effect.Effect<void, DatabaseError> =>
  locked(
    db,
    id,
    Effect.forEach(
      [...parts.map((table) => `${table} WHERE workspace = ?`), "surefoot_workspaces WHERE id = ?"],
      (rows) => db.query(`DELETE FROM ${rows}`, [id]),
      { discard: true }
    )
  )

export const grant = (
  db: DatabaseService,
  id: number,
  actor: string,
  right: Right | "none"
): Effect.Effect<void, DatabaseError> =>
  Effect.zipRight(
    db.query("DELETE FROM surefoot_workspace_rights WHERE workspace = ? AND actor = ?", [id, actor]),
    insert(db, "surefoot_workspace_rights", right === "none" ? [] : [[id, actor, right]])
  )

export const grants = (db: DatabaseService, id: number): Effect.Effect<Record<string, Right>, DatabaseError> =>
  Effect.map(
    db.query<{ actor: string; level: Right }>(
      "SELECT actor, level FROM surefoot_workspace_rights WHERE workspace = ? ORDER BY actor",
      [id]
    ),
    (rows) => Object.fromEntries(rows.map(({ actor, level }) => [actor, level]))
  )

const checkFree = (db: DatabaseService, name: string) =>
  Effect.filterOrFail(
    db.query("SELECT id FROM surefoot_workspaces WHERE name = ?", [name]),
    (rows) => rows.length === 0,
    () => new WorkspaceConflict({ paths: [name], message: `A stored workspace ${quoted(name)} exists already.` })
  )

const abandonedAfterMs = 24 * 60 * 60 * 1000

/**
 * Makes a workspace, which appears whole or not at all. `fill` may take many short transactions, since the workspace
 * gets its name only afterwards. What a crash leaves without a name is cleared away by a later call.
 */
export const establish = <A, E>(
  { db }: Access,
  name: string,
  fill: (id: number) => Effect.Effect<A, E>
): Effect.Effect<A, E | InvalidPath | WorkspaceConflict | DatabaseError> =>
  Effect.gen(function* () {
    if (!/^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.@/-]{0,127}$/u.test(name)) {
      const remedy = "Use 1 to 128 letters, digits and _ . @ / -, and start with a letter, a digit or _."
      return yield* new InvalidPath({ path: name, message: `${quoted(name)} cannot name a workspace.`, remedy })
    }
    yield* checkFree(db, name)
    const now = yield* Clock.currentTimeMillis
    const eraseUnnamed = (where: string, value: number) =>
      Effect.flatMap(
        db.query<WorkspaceRow>(`SELECT id FROM surefoot_workspaces WHERE name IS NULL AND ${where}`, [value]),
        Effect.forEach(({ id }) => erase(db, id))
      )
    yield* eraseUnnamed("at < ?", now - abandonedAfterMs)
    return yield* Effect.acquireUseRelease(
      Effect.flatMap(
        db.query<WorkspaceRow>("INSERT INTO surefoot_workspaces (version, at) VALUES (0, ?) RETURNING id", [now]),
        ([row]) => Effect.orDie(Effect.fromNullable(row?.id))
      ),
      (id) => {
        const christen = db.query("UPDATE surefoot_workspaces SET name = ? WHERE id = ?", [name, id])
        return Effect.zipLeft(fill(id), db.transaction("workspaces", Effect.zipRight(checkFree(db, name), christen)))
      },
      (id) => Effect.ignore(eraseUnnamed("id = ?", id))
    )
  })
