import * as Effect from "effect/Effect"
import type { StoreUnavailable } from "../../domain/Errors.js"
import { canonicalJson } from "../../domain/Json.js"
import {
  addSpent,
  dayMillis,
  type Dimension,
  nothingSpent,
  type SpendingReport,
  type Spent
} from "../../domain/Spent.js"
import type { Entry } from "../../domain/Stored.js"
import type { Bookmark, DayTally, Period, Tallied } from "../../services/SpendingIndex.js"
import type { StoreService } from "../../services/Store.js"
import { tally } from "./tally.js"

type Key = ReadonlyArray<string | null>

const maxUnreadable = 100

export const maxRows = 100_000

const compare = (a: Key, b: Key): number => {
  const at = a.findIndex((field, index) => field !== b[index])
  return at < 0 ? 0 : (a[at] ?? "") < (b[at] ?? "") ? -1 : 1
}

const sharedLength = (a: ReadonlyArray<Entry>, b: ReadonlyArray<Entry>): number => {
  const differs = a.findIndex((entry, at) => canonicalJson(entry) !== canonicalJson(b[at] ?? null))
  return differs < 0 ? a.length : differs
}

/** A report while it is being added up. */
export class Sums {
  /** The report has too many rows. */
  isFull = false
  private readonly rows = new Map<string, { readonly key: Key; readonly spent: Spent }>()
  readonly unreadable = new Set<string>()
  /** Sessions share a nonce where one was exported, and imported under another id. */
  private readonly byNonce = new Map<string, Array<string>>()

  constructor(
    private readonly store: StoreService,
    private readonly period: Period,
    private readonly by: ReadonlyArray<typeof Dimension.Type>
  ) {}

  private skip(session: string): undefined {
    if (this.unreadable.size < maxUnreadable) this.unreadable.add(session)
  }

  private read(session: string, after = 0): Effect.Effect<ReadonlyArray<Entry> | undefined, StoreUnavailable> {
    return Effect.catchTags(this.store.read(session, after), {
      NoSuchSession: () => Effect.succeed(undefined),
      StoreCorrupt: () => Effect.sync(() => this.skip(session))
    })
  }

  /** Adds up a journal from a bookmark. It gives nothing for one that is gone or cannot be read. */
  tally(session: string, from?: Bookmark): Effect.Effect<Tallied | undefined, StoreUnavailable> {
    return Effect.map(
      this.read(session, from?.seq),
      (entries) => entries && (tally(session, entries, from) ?? this.skip(session))
    )
  }

  /** Counts a tally, if it is of the period. */
  add(given: DayTally): Effect.Effect<void, StoreUnavailable> {
    return Effect.suspend(() => {
      const { session, nonce } = given
      if (!this.covers(given)) return Effect.void
      const family = this.byNonce.get(nonce) ?? []
      this.byNonce.set(nonce, family)
      if (family.length === 0) family.push(session)
      if (family[0] === session) return Effect.sync(() => this.count(given))
      if (family.includes(session)) return Effect.void
      const earlier = family.slice()
      family.push(session)
      return this.addCopy(session, earlier)
    })
  }

  /** Counts all that a session spent after it parted from those that are counted already. */
  private addCopy(session: string, earlier: ReadonlyArray<string>): Effect.Effect<void, StoreUnavailable> {
    return Effect.gen(this, function* () {
      const entries = (yield* this.read(session)) ?? []
      let copied = 0
      for (const other of earlier) copied = Math.max(copied, sharedLength(entries, (yield* this.read(other)) ?? []))
      for (const day of tally(session, entries, undefined, copied)?.days ?? []) if (this.covers(day)) this.count(day)
    })
  }

  private covers({ day, tenant }: DayTally): boolean {
    const { firstDay, lastDay, tenant: wanted = tenant } = this.period
    return day >= firstDay && day <= lastDay && tenant === wanted
  }

  private count({ day, tenant, charges }: DayTally): void {
    const date = new Date(day * dayMillis).toISOString().replace(/T.*/, "")
    for (const { agent, model, spent } of charges) {
      const fields = { day: date, tenant, agent, model }
      const key = this.by.map((name) => fields[name])
      const id = JSON.stringify(key)
      const row = this.rows.get(id)
      if (row === undefined && this.rows.size >= maxRows) this.isFull = true
      else this.rows.set(id, { key, spent: addSpent(row?.spent ?? nothingSpent, spent) })
    }
  }

  get report(): SpendingReport {
    const rows = [...this.rows.values()].sort((a, b) => compare(a.key, b.key))
    return {
      rows: rows.map(({ key, spent }) => ({
        ...Object.fromEntries(this.by.map((name, at) => [name, key[at]])),
        ...spent
      })),
      total: rows.reduce((sum, { spent }) => addSpent(sum, spent), nothingSpent),
      unreadable: [...this.unreadable].sort()
    }
  }
}
