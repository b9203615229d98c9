import type * as Effect from "effect/Effect"
import { Array, NullOr, Number, String, Struct } from "effect/Schema"
import type { StoreCorrupt, StoreUnavailable } from "../domain/Errors.js"
import { Spent } from "../domain/Spent.js"
import type { StoreService } from "./Store.js"

/** How far a journal has been added up, and what its next entries do not say themselves. */
export const Bookmark = Struct({ seq: Number, nonce: String, tenant: NullOr(String), agent: String })
export type Bookmark = typeof Bookmark.Type

/** What a stretch of one journal spent on one day, which is counted from 1970 in UTC. */
export const DayTally = Struct({
  session: String,
  nonce: String,
  tenant: NullOr(String),
  day: Number,
  charges: Array(Struct({ agent: String, model: NullOr(String), spent: Spent }))
})
export type DayTally = typeof DayTally.Type

export interface Tallied {
  readonly bookmark: Bookmark
  readonly days: ReadonlyArray<DayTally>
}

/** What a report is about. A `tenant` of `null` means the sessions that have none. */
export interface Period {
  readonly firstDay: number
  readonly lastDay: number
  /** A session that has not changed since this time spent nothing in the period. */
  readonly changedSince: number
  /** Nor did one whose first entry is later than this. */
  readonly startedBy: number
  readonly tenant: string | null | undefined
}

type IndexError = StoreUnavailable | StoreCorrupt

/** A cache of journals' sums by day, so that no entry is added up twice. A session's sums are removed with it. */
export interface SpendingIndex {
  /** Has `tally` go on from the bookmark of each session that may be behind, and keeps what it gives. */
  readonly update: (
    period: Period,
    tally: (session: string, from: Bookmark | undefined) => Effect.Effect<Tallied | undefined, StoreUnavailable>
  ) => Effect.Effect<void, IndexError>
  readonly forEach: (
    period: Period,
    visit: (tally: DayTally) => Effect.Effect<void, StoreUnavailable>
  ) => Effect.Effect<void, IndexError>
}

const bound = new WeakMap<StoreService, { readonly index: SpendingIndex } & Pick<StoreService, "list">>()

/** Binds an index to this very value, so that a store which wraps or copies it is never passed over. */
export const bindSpendingIndex = (store: StoreService, index: SpendingIndex): void =>
  void bound.set(store, { index, list: store.list })

/** An index finds sessions in place of `list`, so a store whose `list` was replaced has none. */
export const spendingIndexOf = (store: StoreService): SpendingIndex | undefined => {
  const own = bound.get(store)
  return own?.list === store.list ? own.index : undefined
}
