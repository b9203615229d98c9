import type * as Sharding from "@effect/cluster/Sharding"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import * as Batches from "../../domain/Batches.js"
import { EncodedError } from "../../domain/errors/codec.js"
import { decode, ServerUnavailable, type SurefootError } from "../../domain/Errors.js"
import { lockstep } from "../../domain/lockstep.js"
import { isOutage } from "../../run/hosted.js"
import { snapshotsOf } from "../../services/Snapshots.js"
import type { StoreService } from "../../services/Store.js"
import type { Numbered } from "../live/RunLog.js"
import type { Turns } from "../live/Turns.js"
import { addressOf, entityOf, isFromOlderNode, type Reading, SessionEntity } from "./protocol.js"

/** Sends each request to the node that has its session, and again for as long as that node is changing. */
export interface Router {
  readonly start: Turns["start"]
  /** It ends early when `stop` does. */
  readonly follow: (from: Omit<Reading, "reader">, stop: Effect.Effect<void>) => Stream.Stream<Numbered, SurefootError>
  readonly forget: (session: string) => Effect.Effect<void>
}

/** How long a node holds a request for events when there are none. */
export const holdOf = (lease: number): number => Math.min(lease, 10_000)

const pause = 100

const isEncoded = Schema.is(EncodedError)

const unreachable = (session: string, cause: unknown) =>
  new ServerUnavailable({
    reason: "connect",
    message: `The node that has session ${session} did not answer.`,
    remedy:
      "Check that the nodes reach the database and each other's private address, then send it again with its key.",
    cause
  })

/** What passes when the session's next node has it, or the database is back. */
const isPassing = (error: SurefootError): boolean =>
  isOutage(error) ||
  (error._tag === "ServerUnavailable" && error.reason !== "busy") ||
  (error._tag === "SessionBusy" && error.reason === "lease-lost")

/** It folds nothing, since the entries may be a later release's. */
const lengthOf = (store: StoreService, session: string): Effect.Effect<number, SurefootError> =>
  Effect.suspend(() => {
    let skipped = 0
    const rest = snapshotsOf(store).read(session, ({ seq }) => ((skipped = seq), true))
    return Effect.map(rest, ({ length }) => skipped + length)
  })

/** What this node does itself, where the session's node is of an earlier release and cannot. */
export interface Fallback {
  readonly start: Turns["start"]
  readonly follow: (from: Reading) => Stream.Stream<Numbered, SurefootError>
}

export const makeRouter = (
  sharding: Sharding.Sharding["Type"],
  store: StoreService,
  fallback: Fallback,
  lease: number
): Effect.Effect<Router> =>
  Effect.map(sharding.makeClient(SessionEntity), (clientOf) => {
    const patience = Math.max(30_000, 3 * lease)

    /** One try. A frozen node never answers, and an entity that moves interrupts its requests. */
    const ask = <A, E>(
      session: string,
      millis: number,
      request: (client: ReturnType<typeof clientOf>) => Effect.Effect<A, E>
    ): Effect.Effect<A, SurefootError> =>
      Effect.suspend(() => request(clientOf(entityOf(session)))).pipe(
        Effect.catchAllCause((cause) => {
          const error = Cause.squash(cause)
          return Effect.fail(isEncoded(error) ? decode(error) : unreachable(session, error))
        }),
        Effect.timeoutFail({ duration: millis, onTimeout: () => unreachable(session, undefined) }),
        Effect.interruptible,
        Effect.withTracerEnabled(false)
      )

    const start: Router["start"] = (agent, given) =>
      Effect.gen(function* () {
        const { session, prompt } = given
        const ownKey = prompt !== undefined && prompt.key === undefined
        const delivery = {
          agent: addressOf(agent.team?.members[0]?.name ?? agent.name, given),
          start: ownKey ? { ...given, prompt: { ...prompt, key: `delivery-${randomUUID()}` } } : given,
          ownKey,
          since: prompt === undefined ? yield* lengthOf(store, session) : 0
        }
        return yield* Effect.retry(
          ask(session, lease, (client) => client.Start(delivery)).pipe(
            Effect.catchIf(
              (error) => isFromOlderNode(error, delivery.agent),
              () => fallback.start(agent, delivery.start)
            )
          ),
          { while: isPassing, schedule: Schedule.upTo(Schedule.spaced(pause), patience) }
        )
      })

    const follow: Router["follow"] = (from, stop) =>
      lockstep((emit: (batch: ReadonlyArray<Numbered>) => Effect.Effect<void>) =>
        Effect.gen(function* () {
          const { session, until } = from
          let reading = { ...from, reader: randomUUID() }
          while (true) {
            const read = yield* Effect.either(ask(session, holdOf(lease) + lease / 2, (client) => client.Read(reading)))
            if (Either.isLeft(read)) {
              if (read.left._tag === "StoreCorrupt" && read.left.reason === "version")
                return yield* Batches.drain(fallback.follow(reading), emit)
              yield* isPassing(read.left) ? Effect.sleep(pause) : Effect.fail(read.left)
              continue
            }
            const last = read.right.at(-1)
            reading = { ...reading, after: last?.id ?? reading.after }
            yield* emit(read.right)
            if (until === "end" && last?.event._tag === "TurnEnded") return
          }
        }).pipe(Effect.raceFirst(stop))
      )

    // A node that does not answer has lost what it remembered, or will have when the session comes back to it.
    const forget = (session: string) => Effect.ignore(ask(session, lease, (client) => client.Forget({ session })))

    return { start, follow, forget }
  })
