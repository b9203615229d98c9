import type { Runner } from "effect/cluster/Runner"
import type { RunnerStorage } from "effect/cluster/RunnerStorage"
import * as Effect from "effect/Effect"

export interface Departure {
  readonly storage: RunnerStorage["Service"]
  readonly preemptiveShutdown: boolean
  readonly begin: Effect.Effect<void>
}

/**
 * Once Effect 4's library has begun to shut down, it sends no request. So it is not told: the node's row is deleted, and
 * the library is shown the node as unhealthy, which makes it release its shards.
 */
export const departureOn = (storage: RunnerStorage["Service"]): Departure => {
  let self: Runner | undefined
  let leaving = false
  return {
    storage: {
      ...storage,
      register: (runner, healthy) =>
        Effect.suspend(() => ((self = runner), storage.register(runner, healthy && !leaving))),
      getRunners: Effect.map(storage.getRunners, (runners) => {
        const own = self
        if (!leaving || own === undefined) return runners
        return [...runners.filter(([{ address }]) => String(address) !== String(own.address)), [own, false]]
      })
    },
    preemptiveShutdown: false,
    begin: Effect.suspend(() => {
      leaving = true
      return self ? Effect.ignore(storage.unregister(self.address)) : Effect.void
    })
  }
}
