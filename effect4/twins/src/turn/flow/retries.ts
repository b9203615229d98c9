import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"

export const stepperOf = <In, R>(
  schedule: Schedule.Schedule<unknown, In, never, R>
): Effect.Effect<(error: In, now: number) => Effect.Effect<number | undefined, never, R>, never, R> =>
  Effect.map(
    Schedule.toStep(schedule),
    (step) => (error, now) =>
      Effect.match(step(now, error), {
        onSuccess: ([, wait]) => now + Duration.toMillis(wait),
        onFailure: () => undefined
      })
  )
