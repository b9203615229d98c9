import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import * as Effect from "effect/Effect"
import { setImmediate } from "node:timers"
import { mayWait } from "../domain/fibers.js"

/** How long runs may keep the event loop from its timers and sockets. */
const sliceMillis = 4

/** When a store was first used in this turn of the event loop. */
let sliceStart: number | undefined

const realClock = Context.get(DefaultServices.liveServices, Clock.Clock)

const nextTurn = Effect.async<void>((resume) => void setImmediate(resume, Effect.void))

const yieldIfReal = Effect.withFiberRuntime<void>((fiber) =>
  Effect.clockWith((clock) => (clock === realClock && mayWait(fiber) ? nextTurn : Effect.void))
)

/**
 * For a store that never waits: lets the event loop turn once it has been kept for a whole slice. A fiber with a test's
 * clock, or one that `runSync` runs, is expected to get as far as it can without the event loop, so it goes on.
 */
export const giveWay = (): Effect.Effect<void> => {
  if (sliceStart === undefined) {
    sliceStart = performance.now()
    setImmediate(() => (sliceStart = undefined))
  }
  return performance.now() - sliceStart < sliceMillis ? Effect.void : yieldIfReal
}
