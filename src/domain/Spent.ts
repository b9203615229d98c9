import { Array, Literal, NullOr, Number, optional, String, Struct } from "effect/Schema"
import { addUsage, noUsage, Usage } from "./Usage.js"

/** What some replies of models came to. A summary that compaction asked for counts as one. */
export const Spent = Struct({
  replies: Number,
  /** The replies whose model had no price. They are in `usage`, and add nothing to `cost`. */
  unpriced: Number,
  usage: Usage,
  /** US dollars. */
  cost: Number
})
export type Spent = typeof Spent.Type

export const nothingSpent: Spent = { replies: 0, unpriced: 0, usage: noUsage, cost: 0 }

export const addSpent = (a: Spent, b: Spent): Spent => ({
  replies: a.replies + b.replies,
  unpriced: a.unpriced + b.unpriced,
  usage: addUsage(a.usage, b.usage),
  cost: a.cost + b.cost
})

export const dimensions = ["day", "tenant", "agent", "model"] as const

export const Dimension = Literal(...dimensions)

/** It has the fields that the report is by. `tenant` is `null` where there is none, and `model` where none is recorded. */
const SpendingRow = Struct({
  day: optional(String),
  tenant: optional(NullOr(String)),
  agent: optional(String),
  model: optional(NullOr(String)),
  ...Spent.fields
})

export const SpendingReport = Struct({
  rows: Array(SpendingRow),
  total: Spent,
  /** The first 100 sessions that are damaged or of a later release. What they spent may be missing. */
  unreadable: Array(String)
})

/** What was spent, in rows that are sorted by their fields in the order of `by`. */
export type SpendingReport = typeof SpendingReport.Type

export const dayMillis = 86_400_000
