import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"

const live = Context.get(DefaultServices.liveServices, Clock.Clock)

/** Calls `ring` after `millis`, and returns a function that cancels it. The real clock uses a timer, not a fiber. */
export const alarm = (clock: Clock.Clock, millis: number, ring: () => void): (() => void) => {
  if (clock === live) {
    const timer = setTimeout(ring, millis)
    return () => clearTimeout(timer)
  }
  const fiber = Effect.runFork(Effect.map(clock.sleep(Duration.millis(millis)), ring))
  return () => fiber.unsafeInterruptAsFork(FiberId.none)
}
