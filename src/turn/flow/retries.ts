import * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import * as ScheduleIntervals from "effect/ScheduleIntervals"

/** Starts a schedule that is told the time of each failure, and never sleeps. It gives the time of the next try, if any. */
export const stepperOf = <In, R>(
  schedule: Schedule.Schedule<unknown, In, R>
): Effect.Effect<(error: In, now: number) => Effect.Effect<number | undefined, never, R>, never, R> =>
  Effect.sync(() => {
    let state: unknown = schedule.initial
    return (error, now) =>
      Effect.map(schedule.step(now, error, state), ([next, , decision]) => {
        state = next
        return decision._tag === "Done" ? undefined : ScheduleIntervals.start(decision.intervals)
      })
  })
