// Usage: quick|thorough [PATTERN]. Tells descriptor 3 of each attempt before it is made, and of what came of it.
import { Cause, Clock, Duration, Effect, Exit, Logger, LogLevel } from "effect"
import { writeSync } from "node:fs"
import { Errors } from "surefoot"
import { areas } from "./areas.js"
import { trialsOf } from "./Row.js"
import { ErrorResult } from "./scene.js"

const [mode, pattern = ""] = process.argv.slice(2)
const tell = (line) => writeSync(3, `${JSON.stringify(line)}\n`)

const skipping = (millis) => {
  const real = Clock.make()
  const sleep = (duration) => real.sleep(Duration.toMillis(duration) === millis ? Duration.millis(50) : duration)
  return Object.assign(Clock.make(), { sleep })
}

const outcomeOf = (exit, past) => {
  if (Exit.isSuccess(exit)) return { outcome: past.outcome === "limited" && exit.value === true ? "limited" : "passed" }
  const error = Cause.squash(exit.cause)
  if (error instanceof ErrorResult) return { outcome: "error result", message: error.text }
  if (Cause.isDie(exit.cause) || !Errors.isSurefootError(error)) {
    return { outcome: "defect", message: Cause.pretty(exit.cause) }
  }
  // A refusal must not carry what it refused.
  if (JSON.stringify(Errors.encode(error)).length > 100_000) return { outcome: "huge error", message: error.message }
  return { outcome: [error._tag, error.reason].filter(Boolean).join(" "), message: error.message }
}

for (const { title, rows } of areas) {
  for (const row of rows.filter(({ what }) => new RegExp(pattern).test(`${title}: ${what}`))) {
    for (const { amount, options, skip, ...wanted } of trialsOf(row, mode === "thorough")) {
      const trial = `${title}: ${row.what}, with ${amount}`
      tell({ trial })
      const before = process.cpuUsage()
      const exit = await Effect.gen(function* () {
        const attempt = row.attempt(amount, options)
        return yield* Effect.isEffect(attempt) ? attempt : Effect.gen(() => attempt)
      }).pipe(
        Effect.scoped,
        Effect.withClock(skipping(skip)),
        Logger.withMinimumLogLevel(LogLevel.None),
        Effect.runPromiseExit
      )
      const { outcome, message = "" } = outcomeOf(exit, row.past)
      const { user, system } = process.cpuUsage(before)
      const kept = outcome === wanted.outcome && (wanted.words?.test(message) ?? true)
      tell({
        trial,
        millis: Math.round((user + system) / 1000),
        peakMiB: process.resourceUsage().maxRSS >> 10,
        ...(!kept && {
          fault: `${wanted.outcome} ${wanted.words ?? ""} was due, not ${outcome}: ${message.slice(0, 600)}`
        })
      })
    }
  }
}
