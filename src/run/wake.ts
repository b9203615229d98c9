import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Option from "effect/Option"
import type { InvalidAgent, InvalidConfig } from "../domain/Errors.js"
import { countSetting, durationSetting } from "../domain/Settings.js"
import type { Filter } from "../domain/Stored.js"
import type { Hooks } from "../services/Hooks.js"
import type { Provider } from "../services/Provider.js"
import type { Sandbox } from "../services/Sandbox.js"
import { Store } from "../services/Store.js"
import type * as Agent from "../agent/Agent.js"
import { unwrap } from "../agent/ToolError.js"
import { byMemberName, type HostedRun, launch, type Start } from "./hosted.js"

/** How often to look for sessions that are due, and whose. */
export interface WakeOptions {
  /** How often to look. Default 1 second. */
  readonly interval?: Duration.DurationInput | undefined
  /** The most turns that run at once. Default 16. */
  readonly concurrency?: number | undefined
  /** Only this owner's sessions. */
  readonly owner?: string | undefined
}

/** How long a session is left alone after a failure that changed nothing, and so would come again at once. */
const restMillis = 60_000

type Failure = Effect.Effect.Error<HostedRun>

const isStuck = (failure: Failure | undefined): boolean =>
  failure?._tag === "WorkspaceMismatch" ||
  failure?._tag === "StoreCorrupt" ||
  (failure?._tag === "InvalidState" && (failure.reason === "incompatible" || failure.reason === "context"))

/** Another worker came first, or the turn ended as turns may. */
const isExpected = (failure: Failure | undefined): boolean =>
  failure?._tag === "SessionBusy" ||
  failure?._tag === "Suspended" ||
  failure?._tag === "TurnCancelled" ||
  (failure?._tag === "InvalidState" && failure.reason === "nothing-to-resume")

/** How many handoffs in a row are followed, so that two agents cannot pass a turn back and forth for ever. */
const maxHandoffs = 8

/**
 * Resumes these agents' sessions that have crashed or are due to wake, for as long as it runs. Any number of processes
 * may run it on one store. A resumed turn's failure is logged, and stays in its session for a person to see.
 */
export const wake = <const Agents extends ReadonlyArray<Agent.Any>>(
  agents: Agents,
  options: WakeOptions = {}
): Effect.Effect<
  never,
  InvalidAgent | InvalidConfig,
  Provider | Store | Sandbox | Hooks | Agent.WithoutContext<Agent.ServicesOf<Agents[number]>>
> => wakeWith(agents, options, launch)

/** `wake`, for a host that runs the turns its own way, and may have only some of the sessions. */
export const wakeWith = (
  agents: ReadonlyArray<Agent.Any>,
  options: WakeOptions,
  run: (agent: Agent.Any, start: Start) => Effect.Effect<unknown, Failure>,
  isMine: (session: string) => boolean = () => true
): Effect.Effect<never, InvalidAgent | InvalidConfig, Store> =>
  Effect.gen(function* () {
    const interval = yield* durationSetting("interval", options.interval ?? 1000)
    const slots = yield* Effect.makeSemaphore(yield* countSetting("concurrency", options.concurrency ?? 16))
    const byName = yield* byMemberName(agents)
    const store = yield* Store
    const active = yield* FiberMap.make<string>()

    // Nobody else is there to take a handoff to its agent.
    const follow = (agent: Agent.Any, session: string, handoffs: number): Effect.Effect<unknown, Failure> =>
      Effect.catchAll(run(agent, { session, onlyIfDue: handoffs === 0 }), (error) => {
        const next = error._tag === "Handoff" && byName.get(error.agent)
        return next && next !== agent && handoffs < maxHandoffs
          ? follow(next, session, handoffs + 1)
          : Effect.fail(error)
      })

    const resume = (agent: Agent.Any, session: string) =>
      follow(agent, session, 0).pipe(
        Effect.ensuring(slots.release(1)),
        Effect.catchAllCause((cause) => {
          const failure = Option.getOrUndefined(Cause.failureOption(cause))
          if (isExpected(failure)) return Effect.void
          return Effect.zipRight(
            Effect.logWarning(`Session ${session} was woken, and failed.`, Cause.map(cause, unwrap)),
            Cause.isInterruptedOnly(cause) || isStuck(failure) ? Effect.sleep(restMillis) : Effect.void
          )
        })
      )

    const sweep = (agent: Agent.Any, filter: Filter) =>
      Effect.gen(function* () {
        let cursor: string | undefined
        do {
          const page = yield* store.list({ ...filter, owner: options.owner, held: false }, { limit: 200, cursor })
          // A child goes on through its parent.
          for (const { session, parent } of page.items) {
            if (parent !== undefined || !isMine(session) || FiberMap.unsafeHas(active, session)) continue
            yield* slots.take(1)
            yield* FiberMap.run(active, session, resume(agent, session))
          }
          cursor = page.next
        } while (cursor !== undefined)
      })

    const look = Effect.forEach(byName, ([name, agent]) =>
      Effect.flatMap(Clock.currentTimeMillis, (now) =>
        Effect.zipRight(sweep(agent, { agent: name, status: "running" }), sweep(agent, { agent: name, dueBy: now }))
      )
    ).pipe(Effect.catchAll((error) => Effect.logWarning("The store could not be listed.", error)))
    return yield* Effect.forever(Effect.zipRight(look, Effect.sleep(interval)))
  }).pipe(Effect.scoped)
