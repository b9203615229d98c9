import * as Effect from "effect/Effect"
import { createHash } from "node:crypto"
import { StoreCorrupt } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import { batches, insert, marks } from "./tables.js"

/** Files' contents, by their hashes. */
export type Blobs = ReadonlyMap<string, Uint8Array>

export const hashOf = (bytes: Uint8Array): string => createHash("sha256").update(bytes).digest("hex")

export const put = (db: DatabaseService, id: number, blobs: Blobs): Effect.Effect<void, DatabaseError> =>
  insert(
    db,
    "surefoot_workspace_blobs",
    Array.from(blobs, ([hash, bytes]) => [id, hash, bytes]),
    "ON CONFLICT DO NOTHING"
  )

/** Hands each blob to `use`, checked against its hash, holding only a few megabytes at a time. */
export const each = <E>(
  db: DatabaseService,
  id: number,
  sizes: Iterable<readonly [hash: string, size: number]>,
  use: (blobs: Blobs) => Effect.Effect<void, E>
): Effect.Effect<void, E | DatabaseError> =>
  Effect.gen(function* () {
    for (const batch of batches(new Map(sizes), ([, size]) => size)) {
      const hashes = batch.map(([hash]) => hash)
      const rows = yield* db.query<{ bytes: Uint8Array }>(
        `SELECT bytes FROM surefoot_workspace_blobs WHERE workspace = ? AND hash IN ${marks(hashes)}`,
        [id, ...hashes]
      )
      const blobs = new Map(rows.map(({ bytes }) => [hashOf(bytes), bytes]))
      const lost = hashes.find((hash) => !blobs.has(hash))
      if (lost !== undefined) {
        const message = `The stored content ${lost} of a workspace's file is missing or damaged.`
        return yield* new StoreCorrupt({ reason: "integrity", message, remedy: "Import the workspace from an export." })
      }
      yield* use(blobs)
    }
  })

/** Stores blobs for a session's draft. They stay until it releases them. */
export const claim = (
  db: DatabaseService,
  id: number,
  session: string,
  blobs: Blobs
): Effect.Effect<void, DatabaseError> => {
  const claims = Array.from(blobs.keys(), (hash) => [id, hash, session])
  return Effect.zipRight(put(db, id, blobs), insert(db, "surefoot_workspace_claims", claims, "ON CONFLICT DO NOTHING"))
}

/** Gives up the blobs that a session's draft no longer has, and deletes those that nothing else needs. */
export const release = (db: DatabaseService, id: number, session: string): Effect.Effect<void, DatabaseError> =>
  Effect.gen(function* () {
    const released = yield* db.query<{ hash: string }>(
      `DELETE FROM surefoot_workspace_claims AS c WHERE workspace = ? AND session = ? AND NOT EXISTS (
         SELECT 1 FROM surefoot_workspace_edits e
         WHERE e.workspace = c.workspace AND e.session = c.session AND e.content = c.hash)
       RETURNING hash`,
      [id, session]
    )
    for (const hashes of batches(released.map(({ hash }) => hash))) {
      yield* db.query(
        `DELETE FROM surefoot_workspace_blobs AS b WHERE workspace = ? AND hash IN ${marks(hashes)}
         AND NOT EXISTS (SELECT 1 FROM surefoot_workspace_claims c WHERE c.workspace = b.workspace AND c.hash = b.hash)
         AND NOT EXISTS (SELECT 1 FROM surefoot_workspace_changes c WHERE c.workspace = b.workspace AND c.content = b.hash)`,
        [id, ...hashes]
      )
    }
  })
