import * as Schema from "effect/Schema"
import { define } from "./define.js"

/** The store holds no session with that id. */
export class NoSuchSession extends define("NoSuchSession", {
  family: "Store",
  about: "The store holds no session with that id.",
  remedy: "Check the id and the store: `surefoot sessions` and Session.list show what it holds.",
  fields: { session: Schema.String }
}) {}

/** Another run holds the session. */
export class SessionBusy extends define("SessionBusy", {
  family: "Store",
  about: "Another run holds the session.",
  remedy: "Try again when the other run has ended.",
  retryable: true,
  reasons: {
    held: "Wait for the other run to end, or steer or cancel it.",
    "lease-lost": "Another run took the session over: follow it with Session.events, or resume it later."
  },
  fields: { session: Schema.String }
}) {}

/** The store could not be read or written. */
export class StoreUnavailable extends define("StoreUnavailable", {
  family: "Store",
  about: "The store could not be read or written. What it held before is intact.",
  remedy: "Repair the store, then resume the turn.",
  retryable: true,
  reasons: {
    io: "Check that the store's file and directory can be read and written, then resume the turn.",
    full: "Free some space, then resume the turn.",
    locked: "End the other program's transaction on the database, then resume the turn.",
    connect: "Check the database's address and that it is running, then resume the turn.",
    transaction: "Repair what your own database refused, then resume the turn. Nothing will be written twice."
  }
}) {}

/** Stored data is damaged, foreign, or from a later release. */
export class StoreCorrupt extends define("StoreCorrupt", {
  family: "Store",
  about: "Stored data is damaged, foreign, or from a later release.",
  remedy: "Restore it from a backup.",
  reasons: {
    format: "Point at a file of the right kind that Surefoot wrote. A new store needs a path that is not taken.",
    integrity: "Restore it from a backup or an export, or remove the damaged session.",
    version: "Upgrade Surefoot to the release that wrote it."
  },
  fields: { session: Schema.optional(Schema.String) }
}) {}

/** The session is unknown or held, or the store is out of reach or damaged. */
export type StoreError = NoSuchSession | SessionBusy | StoreUnavailable | StoreCorrupt
