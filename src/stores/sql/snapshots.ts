import * as Effect from "effect/Effect"
import { crc32 } from "node:zlib"
import type { Restore, Save } from "../../services/Snapshots.js"
import type { Driver } from "./Driver.js"

/** The component `snapshots`. Its rows are a cache: any may be deleted, and no archive holds them. */
export const createSnapshots = ({ bytes }: Driver["sql"]): string => `
  CREATE TABLE surefoot_snapshots (
    session BIGINT PRIMARY KEY REFERENCES surefoot_sessions ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    checksum BIGINT NOT NULL,
    body ${bytes} NOT NULL
  );
`

/** A larger state is not kept, since no model could be sent it. */
const maxBytes = 128 * 2 ** 20

interface Row {
  readonly seq: number
  readonly checksum: number
  readonly body: Uint8Array
}

/** Offers a session's snapshot, if it is whole, and gives the `seq` to read on from. */
export const offerSnapshot = (
  driver: Driver,
  { number, length }: { readonly number: number; readonly length: number },
  restore: Restore
): Effect.Effect<number> =>
  driver
    .repeatable<Row>(
      // Damage can turn any column of SQLite's into text that is not UTF-8, on which its driver aborts the process.
      `SELECT seq, CAST(checksum AS BIGINT) AS checksum, ${driver.sql.text("body")} AS body
       FROM surefoot_snapshots WHERE session = ? AND seq <= ?`,
      [number, length]
    )
    .pipe(
      Effect.map(([row]) => {
        const isWhole = row?.body instanceof Uint8Array && crc32(row.body) === row.checksum
        return isWhole && restore({ seq: row.seq, bytes: row.body }) ? row.seq : 0
      }),
      Effect.orElseSucceed(() => 0)
    )

/** Only the holder of this fence can save, so a snapshot never reaches a later session of the same id. */
export const snapshotSaver =
  (driver: Driver, fence: number): Save =>
  ({ seq, bytes }) =>
    bytes.length > maxBytes
      ? Effect.void
      : driver
          .query(
            `INSERT INTO surefoot_snapshots SELECT number, ?, ?, ? FROM surefoot_sessions
             WHERE id = (SELECT session FROM surefoot_leases WHERE fence = ?)
             ON CONFLICT (session) DO UPDATE SET seq = excluded.seq, checksum = excluded.checksum, body = excluded.body`,
            [seq, crc32(bytes), bytes, fence]
          )
          .pipe(Effect.catchAll((error) => Effect.logDebug("A snapshot could not be saved.", error)))
