import * as Effect from "effect/Effect"
import { currentListeners } from "../services/Unfit.js"
import type { Turn } from "./Turn.js"

const listening = new WeakMap<Turn["journal"], Array<() => void>>()

/** Asks for a reply in such a way that `reportUnfit` reaches the layers that gave it. */
export const judged = <A, E, R>(
  { agent, journal, stages }: Turn,
  ask: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> => {
  if (agent.output === undefined && !stages.has("afterStep") && !stages.has("afterTurn")) return ask
  const listeners: Array<() => void> = []
  listening.set(journal, listeners)
  return Effect.locally(ask, currentListeners, listeners)
}

/** Says that the last reply did not fit its schema, or that a hook would not have it. */
export const reportUnfit = ({ journal }: Turn): void =>
  listening
    .get(journal)
    ?.splice(0)
    .forEach((listener) => listener())
