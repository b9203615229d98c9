import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidAgent, InvalidConfig, SurefootError } from "../domain/Errors.js"
import type * as Agent from "../agent/Agent.js"
import { wakeWith } from "../run/wake.js"
import { Store } from "../services/Store.js"
import type { Limits } from "./authority/Quota.js"
import { Feed, type Subscription } from "./live/Feed.js"
import type { Numbered } from "./live/RunLog.js"
import type { Source } from "./live/Source.js"
import { makeTurns, type Turns } from "./live/Turns.js"

export interface Serving {
  readonly agents: ReadonlyArray<Agent.Any>
  readonly maxTurns: Limits
  readonly drainMs: number
  readonly wake: boolean
  readonly maxRecoveries: number
}

/** A server's turns and their live events, wherever they run. */
export interface Placed {
  readonly turns: Turns
  readonly events: (subscription: Subscription) => Source<Numbered, SurefootError>
  /** Drops what is remembered of a session that was removed, whose id may be used again. */
  readonly forget: (session: string) => Effect.Effect<void>
}

export type Place = (serving: Serving) => Effect.Effect<Placed, InvalidAgent | InvalidConfig, Store | Scope.Scope>

/** Decides where a server's turns run. It is optional: without it, they all run in the server's own process. */
export class Placement extends Context.Tag("surefoot/Placement")<Placement, Place>() {}

export const alone: Place = ({ agents, maxTurns, drainMs, wake, maxRecoveries }) =>
  Effect.gen(function* () {
    const store = yield* Store
    const turns = yield* makeTurns(maxTurns, drainMs)
    const waking = wakeWith(agents, { maxRecoveries }, { run: turns.run, limits: maxTurns })
    if (wake) yield* Effect.forkScoped(Effect.interruptible(waking))
    return {
      turns: { ...turns, drain: Effect.map(turns.drain, () => turns.logs.stop()) },
      events: (subscription) => new Feed(store, turns.logs, subscription),
      forget: (session) => Effect.sync(() => turns.logs.forget(session))
    }
  })
