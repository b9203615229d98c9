import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"

const wallClock = Clock.make()

/** A growing pause between looks at a session that another run holds. It is real time, whatever clock a test sets. */
export const backOff = (attempt: number): Effect.Effect<void> =>
  Effect.withClock(Effect.sleep(Math.min(250, 2 ** attempt)), wallClock)
