/**
 * One limit. `value` is the text on the page, and the number that is tried is read from it. `attempt` takes an amount
 * and the options to use, and does that much through the public API.
 */
export const limit = (what: string, value: string, past: Past, attempt, how: How = {}) => ({
  what,
  value,
  past,
  attempt,
  ...how
})

interface How {
  /** The option that changes the limit, after its owner where the table's heading does not name one. */
  readonly option?: string
  /** `npm test` sets the option to this, and leaves the default to the slow run. */
  readonly lowered?: number
  /** What `npm test` leaves to the slow run: the attempt at the value, or both attempts. */
  readonly slow?: "at" | "both"
  /** The first amount that is past the limit, less the limit. */
  readonly step?: number
  /** The attempt never ends by itself, so it is made once, on a clock that skips a wait of exactly the value. */
  readonly wait?: boolean
  /** The attempt has no amount, and is always past the limit. */
  readonly endless?: boolean
}

interface Past {
  readonly outcome: string
  readonly text: string
  readonly words?: RegExp | undefined
}

/** Past the limit, the attempt fails with this tag and reason. */
export const fails = (outcome: string, words?: RegExp, note?: string): Past => {
  const [tag, reason] = outcome.split(" ")
  return { outcome, words, text: `\`${tag}\`${reason ? ` (${reason})` : ""}${note ? `; ${note}` : ""}` }
}

/** Past the limit, the model gets an error result with these words, and the turn completes. */
export const tells = (words: RegExp, note?: string): Past => ({
  outcome: "error result",
  words,
  text: `Error result${note ? `; ${note}` : ""}`
})

/** Nothing fails. The attempt gives whether what this says has happened. */
export const gives = (text: string): Past => ({ outcome: "limited", text })

const units = {
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  million: 1e6,
  second: 1000,
  minute: 60_000,
  day: 86_400_000,
  year: 365 * 86_400_000
}

/** The number that a value's text stands for. Times are in milliseconds. */
export const amountOf = (value: string): number => {
  const [, digits, unit] = new RegExp(`^([\\d,]+) ?(${Object.keys(units).join("|")})?`).exec(value)
  return Number(digits.replaceAll(",", "")) * (units[unit] ?? 1)
}

/** The attempts that a run makes for a row, each with the outcome that it must have. */
export const trialsOf = (row, thorough: boolean) => {
  if (row.slow === "both" && !thorough) return []
  const lowered = row.lowered !== undefined && !thorough
  const value = lowered ? row.lowered : amountOf(row.value)
  const options = lowered ? { [row.option]: value } : {}
  const past = { amount: value + (row.step ?? 1), options, skip: row.wait ? value : undefined, ...row.past }
  const once = row.wait || row.endless || (row.slow === "at" && !thorough)
  return once ? [past] : [{ amount: value, options, outcome: "passed" }, past]
}
