import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SessionBusy, StoreCorrupt, StoreUnavailable } from "../domain/Errors.js"
import type { Entry } from "../domain/Stored.js"
import type { Journal, StoreService } from "./Store.js"

/** A session's state after its first `seq` entries. It is only a cache, and means nothing to the store. */
export interface Snapshot {
  readonly seq: number
  readonly bytes: Uint8Array
}

/** Offers the caller a session's snapshot. If it says that it took it, only the entries after it are read. */
export type Restore = (snapshot: Snapshot) => boolean

/** Replaces the session's snapshot while its lease is held. A failure changes nothing. */
export type Save = (snapshot: Snapshot) => Effect.Effect<void>

/** A journal that may have been opened from a snapshot. */
export interface CachedJournal extends Journal {
  readonly save?: Save | undefined
  /** Reads one entry from before the snapshot. */
  readonly entryAt?:
    ((seq: number) => Effect.Effect<Entry | undefined, SessionBusy | StoreUnavailable | StoreCorrupt>) | undefined
}

/** A store's `open` and `read`, which start from a snapshot where there is one. */
export interface Snapshots {
  readonly open: (
    session: string,
    restore: Restore
  ) => Effect.Effect<CachedJournal, SessionBusy | StoreUnavailable | StoreCorrupt, Scope.Scope>
  readonly read: (session: string, restore: Restore) => ReturnType<StoreService["read"]>
}

const bound = new WeakMap<StoreService, { readonly snapshots: Snapshots } & Pick<StoreService, "open" | "read">>()

/** Binds snapshots to this very value, so that a store which wraps or copies it is never passed over. */
export const withSnapshots = (store: StoreService, snapshots: Snapshots): StoreService => {
  bound.set(store, { snapshots, open: store.open, read: store.read })
  return store
}

/** Any other store is read from its first entry, and so is one whose methods were replaced in place. */
export const snapshotsOf = (store: StoreService): Snapshots => {
  const own = bound.get(store)
  return own?.open === store.open && own.read === store.read
    ? own.snapshots
    : { open: (session) => store.open(session), read: (session) => store.read(session) }
}
