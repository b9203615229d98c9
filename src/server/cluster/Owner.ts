import type * as Sharding from "@effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { encode, InvalidInput, type SurefootError } from "../../domain/Errors.js"
import type * as Agent from "../../agent/Agent.js"
import { Store, type StoreService } from "../../services/Store.js"
import { Feed } from "../live/Feed.js"
import { formatCursor } from "../../run/hosted.js"
import { parsePosition } from "../live/Position.js"
import type { Logs } from "../live/Logs.js"
import type { Numbered } from "../live/RunLog.js"
import * as Source from "../live/Source.js"
import type { Turns } from "../live/Turns.js"
import { agentAt, type Delivery, type Reading, SessionEntity } from "./protocol.js"
import { makeReaders } from "./Readers.js"
import { alreadyBegun } from "./redelivery.js"

export const feedFor = (
  store: StoreService,
  logs: Logs,
  { session, pin, after, until }: Reading
): Stream.Stream<Numbered, SurefootError> => {
  const from = parsePosition(after)
  return from === undefined
    ? Stream.fail(new InvalidInput({ reason: "options", message: "The event id is not one that this server gave." }))
    : Source.toStream(() => new Feed(store, logs, { session, pin, from, until }))
}

/** Answers for the sessions that this node is given. When the scope closes, the node gives up its shards. */
export const answer = (
  sharding: Sharding.Sharding["Type"],
  byName: ReadonlyMap<string, Agent.Any>,
  turns: Pick<Turns, "start" | "logs">,
  holdMs: number
): Effect.Effect<void, never, Store | Scope.Scope> =>
  Effect.gen(function* () {
    const store = yield* Store
    const traced = yield* FiberRef.get(FiberRef.currentTracerEnabled)
    const read = yield* makeReaders((reading) => feedFor(store, turns.logs, reading), holdMs)

    const begin = (delivery: Delivery) =>
      Effect.gen(function* () {
        const { start } = delivery
        const seq = yield* alreadyBegun(store, delivery)
        if (seq !== undefined) return { session: start.session, after: formatCursor({ seq, index: 0 }) }
        const name = agentAt(delivery.agent)
        const agent = byName.get(name)
        if (agent !== undefined) return yield* Effect.withTracerEnabled(turns.start(agent, start), traced)
        const message = `The node that has session ${start.session} has no agent ${JSON.stringify(name)}.`
        return yield* new InvalidInput({ reason: "options", message, remedy: "Give every node the same agents." })
      })

    const entity = Effect.map(Effect.makeSemaphore(1), (oneAtATime) =>
      SessionEntity.of({
        // A start keeps its place though its sender gives up, so the next copy finds what it stored.
        Start: ({ payload }) =>
          Effect.uninterruptible(begin(payload)).pipe(
            oneAtATime.withPermits(1),
            Effect.disconnect,
            Effect.mapError(encode)
          ),
        Read: ({ payload }) => Effect.mapError(read(payload), encode),
        Forget: ({ payload }) => Effect.sync(() => turns.logs.forget(payload.session))
      })
    )
    yield* sharding
      .registerEntity(SessionEntity, entity, { concurrency: "unbounded", disableFatalDefects: true })
      .pipe(Effect.withTracerEnabled(false))
  })
