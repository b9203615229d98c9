import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Suspended } from "../../domain/Errors.js"
import { needsPerson } from "../../domain/Request.js"

/** A client holds its call open meanwhile, so a longer sleep is left to a waker. */
const maxSleepMs = 10 * 60_000

/** Runs a turn, and resumes it after each short sleep. `cancelled` ends a sleep early. */
export const throughSleeps = <R>(
  run: Effect.Effect<void, unknown, R>,
  resume: Effect.Effect<void, unknown, R>,
  cancelled: Effect.Effect<never, unknown, R>
): Effect.Effect<void, unknown, R> =>
  Effect.catchAll(run, (error) =>
    Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const requests = error instanceof Suspended && !error.requests.some(needsPerson) ? error.requests : []
      const left = Math.min(
        ...requests.map(({ kind, wakeAt = Infinity }) => (kind === "sleep" ? wakeAt - now : Infinity))
      )
      if (left > maxSleepMs) return Effect.fail(error)
      return Effect.zipRight(
        Effect.raceFirst(Effect.sleep(Math.max(1, left)), cancelled),
        throughSleeps(resume, resume, cancelled)
      )
    })
  )
