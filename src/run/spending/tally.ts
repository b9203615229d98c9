import { JournalEntry } from "../../domain/Fact.js"
import { hasShape } from "../../domain/Shape.js"
import { addSpent, dayMillis, nothingSpent } from "../../domain/Spent.js"
import type { Entry } from "../../domain/Stored.js"
import { type Cost, noUsage, type Usage } from "../../domain/Usage.js"
import type { Bookmark, DayTally, Tallied } from "../../services/SpendingIndex.js"

const isJournalEntry = hasShape(JournalEntry)

const start: Bookmark = { seq: 0, nonce: "", tenant: null, agent: "" }

/** The latest time that a `Date` holds. */
const maxTime = 8.64e15

/**
 * Adds up the entries after a bookmark, but for those up to `copied`. It gives nothing if one cannot be read. What a
 * child spent is in the child's journal, so `ChildSpent` does not count.
 */
export const tally = (session: string, entries: Iterable<Entry>, from = start, copied = 0): Tallied | undefined => {
  let { seq, nonce, tenant, agent } = from
  const days = new Map<number, Map<string, DayTally["charges"][number]>>()
  const charge = (at: number, model: string | null, usage: Usage, cost: Cost) => {
    if (seq <= copied) return
    const day = Math.floor(at / dayMillis)
    const charges = days.get(day) ?? new Map<string, DayTally["charges"][number]>()
    const key = JSON.stringify([agent, model])
    const reply = { replies: 1, unpriced: cost === null ? 1 : 0, usage, cost: cost ?? 0 }
    days.set(day, charges.set(key, { agent, model, spent: addSpent(charges.get(key)?.spent ?? nothingSpent, reply) }))
  }

  for (const entry of entries) {
    if (entry.seq !== ++seq || !isJournalEntry(entry) || !(Math.abs(entry.at) <= maxTime)) return undefined
    const { at, fact }: JournalEntry = entry
    switch (fact._tag) {
      case "SessionStarted":
        nonce = fact.nonce
        tenant = fact.tenant ?? null
        break
      // A fork is stored in one append, so no bookmark lies among the entries that it copied.
      case "Forked":
        nonce = fact.nonce
        days.clear()
        break
      case "TurnStarted":
      case "TurnResumed":
        agent = fact.agent
        break
      case "Replied":
        charge(at, fact.model, fact.usage, fact.cost)
        break
      case "Compacted":
        if (fact.usage === undefined && fact.cost === undefined) break
        charge(at, fact.model ?? null, fact.usage ?? noUsage, fact.cost === undefined ? 0 : fact.cost)
    }
  }
  return {
    bookmark: { seq, nonce, tenant, agent },
    days: Array.from(days, ([day, charges]) => ({ session, nonce, tenant, day, charges: [...charges.values()] }))
  }
}
