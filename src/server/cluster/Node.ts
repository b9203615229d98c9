import { ShardingConfig } from "@effect/cluster/ShardingConfig"
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import type * as Redacted from "effect/Redacted"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type InvalidConfig, ServerUnavailable } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"
import { byMemberName, type Relay } from "../../run/hosted.js"
import { wakeWith } from "../../run/wake.js"
import { Store } from "../../services/Store.js"
import { Database, type DatabaseError } from "../../stores/Database.js"
import { Feed } from "../live/Feed.js"
import { idOf } from "../live/Position.js"
import * as Source from "../live/Source.js"
import { makeTurns, type Turns } from "../live/Turns.js"
import type { Place, Placed, Serving } from "../Placement.js"
import { configOf, join, paceOf } from "./Membership.js"
import { answer, feedFor } from "./Owner.js"
import { makeRegistry, type Registry } from "./Registry.js"
import { type Fallback, holdOf, makeRouter } from "./Router.js"

export interface Settings {
  readonly url: Redacted.Redacted
  readonly host: string
  readonly port: number
  /** In milliseconds. */
  readonly lease: number
}

/** Counts the clients that wait here for a turn, which may be running anywhere. */
const makeGuests = () => {
  const gone = Effect.unsafeMakeLatch(true)
  let count = 0
  const stay = Effect.acquireRelease(
    Effect.sync(() => count++ === 0 && gone.unsafeClose()),
    () => Effect.sync(() => --count === 0 && gone.unsafeOpen())
  )
  return { stay, gone: gone.await }
}

const serve = (settings: Settings, registry: Registry, { agents, maxTurns, drainMs, maxRecoveries }: Serving) =>
  Effect.gen(function* () {
    const { lease } = settings
    const byName = yield* byMemberName(agents)
    const local = yield* makeTurns(maxTurns, drainMs)
    const { sharding, owns, joined, beginToLeave } = yield* Effect.withTracerEnabled(
      join(settings, registry.storage),
      false
    )
    const store = yield* Store
    const guests = makeGuests()
    const drained = yield* Deferred.make<void>()
    let closing = false

    const fallback: Fallback = {
      start: (agent, start) =>
        local.start(agent, { ...start, relay: { moved: () => closing, closing: () => closing } }),
      follow: (reading) => feedFor(store, local.logs, reading)
    }
    const router = yield* makeRouter(sharding, store, fallback, lease)

    // A turn outlives its shard, and the journal's lease keeps the next node out until none of its calls is running.
    // A node drops its shards whenever the database is slow, and most come back, so their turns stay meanwhile.
    const relayOf = (session: string): Relay => ({
      moved: () => closing || (registry.steady() && !owns(session)),
      closing: () => closing
    })
    const run: Turns["run"] = (agent, start) => {
      const relay = relayOf(start.session)
      let left = false
      const ran = local.run(agent, { ...start, relay: { ...relay, moved: () => (left = relay.moved()) } })
      return Effect.catchAllCause(ran, (cause) =>
        (left || closing) && Cause.isInterruptedOnly(cause) ? Effect.void : Effect.failCause(cause)
      )
    }

    const owning = yield* Scope.fork(yield* Effect.scope, ExecutionStrategy.sequential)
    const here: Pick<Turns, "start" | "logs"> = {
      ...local,
      start: (agent, start) => local.start(agent, { ...start, relay: relayOf(start.session) })
    }
    yield* Scope.extend(answer(sharding, byName, here, holdOf(lease)), owning)
    // After an outage every lease has run out, and their holders get time to renew them before any is taken over.
    const isMine = (session: string) => !closing && registry.steady() && owns(session)
    const pace = { interval: paceOf(lease), concurrency: maxTurns.total, maxRecoveries }
    const waking = wakeWith(agents, pace, { run, isMine, limits: maxTurns })
    yield* Effect.forkScoped(Effect.interruptible(waking))

    const leave = Effect.zipRight(beginToLeave, Scope.close(owning, Exit.void))
    const wind = Effect.all([leave, local.drain, Effect.timeoutOption(guests.gone, drainMs)], {
      concurrency: "unbounded"
    }).pipe(Effect.ensuring(Deferred.succeed(drained, undefined)))
    const drain = yield* Effect.once(
      Effect.suspend(() => {
        closing = true
        // A signal stops a server by interrupting its fiber, where a wait that can time out would end at once.
        return Effect.flatMap(Effect.forkDaemon(Effect.interruptible(wind)), Fiber.await)
      })
    )

    const turns: Turns = {
      ...local,
      run,
      drain,
      start: (agent, start) =>
        Effect.scoped(Effect.zipRight(Effect.zipRight(local.accepting, guests.stay), router.start(agent, start))),
      accepting: Effect.flatMap(local.accepting, () =>
        joined()
          ? Effect.void
          : new ServerUnavailable({ reason: "joining", message: "The node has not joined its cluster yet." })
      )
    }
    return {
      turns,
      forget: router.forget,
      events: (subscription) => {
        const { session, pin, from, until } = subscription
        if (until === "now") return new Feed(store, local.logs, subscription)
        const followed = router.follow({ session, pin, after: idOf(from), until }, Deferred.await(drained))
        return Source.fromStream(until === "end" ? Stream.unwrapScoped(Effect.as(guests.stay, followed)) : followed)
      }
    } satisfies Placed
  })

/** Prepares the cluster's tables. A node joins when its server starts, since only then does it know its agents. */
export const make = (settings: Settings): Effect.Effect<Place, InvalidConfig | DatabaseError, Database | Scope.Scope> =>
  Effect.gen(function* () {
    const database = yield* Database
    const registry = yield* makeRegistry(settings.url, settings.lease).pipe(
      Effect.provideService(ShardingConfig, configOf(settings.lease))
    )
    return (serving) =>
      Effect.gen(function* () {
        if (!serving.wake) return yield* invalidSetting("wake", "cannot be false in a cluster")
        if (Option.exists(yield* Effect.serviceOption(Database), (given) => given !== database))
          return yield* invalidSetting("store", "of a cluster's node must be the one that Cluster.layer provides")
        return yield* serve(settings, registry, serving)
      })
  })
