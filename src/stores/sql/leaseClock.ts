import { createHash } from "node:crypto"
import { machineClock } from "./Processes.js"

// A lease expires by the wall clock, which can step, as when it is corrected or the machine wakes from sleep. The
// monotonic clock cannot, and one machine's processes share it. So each lease also records how far the two clocks were
// apart when it was last renewed, and a process on the same machine adds to its expiry whatever that has grown by since.

const digits = 13

/** Readings that differ by less are taken as one, so that leases and statements stay the same. */
const jitterMillis = 250

/** A smaller change may be two processes' jitter. */
const stepMillis = 1000

/** Where a system does not name its boots, a lease that seems to have longer to run is from an earlier one. */
const longestMillis = 3_600_000

let machine: string | undefined
let offset = 0

const read = () => {
  const measured = Math.max(Date.now() - Number(process.hrtime.bigint() / 1_000_000n), 0)
  if (Math.abs(measured - offset) > jitterMillis) offset = measured
  machine ??= createHash("sha256").update(machineClock()).digest("hex").slice(0, 12)
  return { machine, offset }
}

/** The last word of a lease's `process`, which earlier releases ignore. */
export const stamp = (): string => {
  const { machine, offset } = read()
  return `${machine}@${String(offset).padStart(digits, "0")}`
}

/** The SQL that says whether a row of `surefoot_leases` has expired. Make it anew for each statement. */
export const hasExpired = (now: string): string => {
  const { machine, offset } = read()
  const step = `(${offset} - CAST(substr(process, length(process) - ${digits - 1}) AS BIGINT))`
  return `(expires_at <= ${now} AND CASE WHEN process LIKE '% ${machine}@${"_".repeat(digits)}'
    THEN ${step} < ${stepMillis} OR expires_at + ${step} - ${now} NOT BETWEEN 1 AND ${longestMillis} ELSE TRUE END)`
}
