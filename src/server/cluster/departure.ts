import type { RunnerStorage } from "@effect/cluster/RunnerStorage"
import * as Effect from "effect/Effect"

/** How a node gives up its shards, and yet goes on asking other nodes on behalf of its last clients. */
export interface Departure {
  readonly storage: RunnerStorage["Type"]
  /** Whether the library starts to leave as soon as the node's entity is closed. */
  readonly preemptiveShutdown: boolean
  /** What to do before that. */
  readonly begin: Effect.Effect<void>
}

export const departureOn = (storage: RunnerStorage["Type"]): Departure => ({
  storage,
  preemptiveShutdown: true,
  begin: Effect.void
})
