import * as MessageStorage from "@effect/cluster/MessageStorage"
import * as RunnerAddress from "@effect/cluster/RunnerAddress"
import * as RunnerHealth from "@effect/cluster/RunnerHealth"
import * as Runners from "@effect/cluster/Runners"
import * as RunnerServer from "@effect/cluster/RunnerServer"
import * as RunnerStorage from "@effect/cluster/RunnerStorage"
import * as ShardId from "@effect/cluster/ShardId"
import * as Sharding from "@effect/cluster/Sharding"
import * as ShardingConfig from "@effect/cluster/ShardingConfig"
import * as NodeSocket from "@effect/platform-node/NodeSocket"
import * as NodeSocketServer from "@effect/platform-node/NodeSocketServer"
import { SocketServer } from "@effect/platform/SocketServer"
import { RpcSerialization } from "@effect/rpc/RpcSerialization"
import * as RpcServer from "@effect/rpc/RpcServer"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { InvalidConfig } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import { departureOn } from "./departure.js"
import { entityOf } from "./protocol.js"
import { clientProtocol, serialization } from "./wire.js"

const shards = 300

const maxResendsPerSecond = 100

/** How often a node looks for changes. */
export const paceOf = (lease: number): number => Math.min(lease / 12, 500)

export const configOf = (lease: number): ShardingConfig.ShardingConfig["Type"] => ({
  ...ShardingConfig.defaults,
  shardsPerGroup: shards,
  // A frozen node would keep an advisory lock for ever.
  shardLockDisableAdvisory: true,
  shardLockExpiration: lease,
  refreshAssignmentsInterval: paceOf(lease),
  runnerHealthCheckInterval: lease,
  entityMessagePollInterval: 1000,
  // An entity only takes requests. Its turn runs beside it, so it can go at once.
  entityMaxIdleTime: 5000,
  entityTerminationTimeout: 50,
  entityMailboxCapacity: "unbounded",
  simulateRemoteSerialization: false
})

/** This node, as `@effect/cluster` sees it. */
export interface Membership {
  readonly sharding: Sharding.Sharding["Type"]
  readonly owns: (session: string) => boolean
  /** Whether it has been given a shard yet. */
  readonly joined: () => boolean
  /** The first step of leaving. The next is to close its entity. */
  readonly beginToLeave: Effect.Effect<void>
}

const dial = Layer.succeed(
  Runners.RpcClientProtocol,
  clientProtocol(
    ({ host, port }) => NodeSocket.makeNet({ host, port, noDelay: true, openTimeout: 5000 }),
    Schedule.spaced(250)
  )
)

/**
 * The library sends a request again every 100 ms while its shard is between nodes. A few hundred of those would fill the
 * event loop, the node would drop its shards for renewing them late, and so it would go on. Here they take turns.
 */
const runners = Layer.effect(
  Runners.Runners,
  Effect.map(Effect.all([Runners.Runners, Effect.makeSemaphore(1)]), ([given, turns]) => {
    const waitInLine = turns.withPermits(1)(Effect.sleep(1000 / maxResendsPerSecond))
    return Runners.Runners.of({
      ...given,
      send: (request) =>
        Effect.tapError(given.send(request), () =>
          request.message._tag === "OutgoingRequest" ? waitInLine : Effect.void
        )
    })
  })
).pipe(Layer.provide(Runners.layerRpc))

/** Binds the node's port and joins, until the scope closes. */
export const join = (
  { host, port, lease }: { readonly host: string; readonly port: number; readonly lease: number },
  registry: RunnerStorage.RunnerStorage["Type"]
): Effect.Effect<Membership, InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    const server = yield* Effect.mapError(NodeSocketServer.make({ host, port, noDelay: true }), ({ cause }) => {
      const message = `The node cannot listen for the other nodes: ${messageOf(cause)}`
      return new InvalidConfig({ reason: "invalid", field: "port", message, cause })
    })
    const address = RunnerAddress.make(host, "port" in server.address ? server.address.port : port)
    const { storage, preemptiveShutdown, begin } = departureOn(registry)
    const context = yield* RunnerServer.layer.pipe(
      Layer.provideMerge(Sharding.layer),
      Layer.provide([RpcServer.layerProtocolSocketServer, RunnerHealth.layerPing]),
      Layer.provide(runners),
      Layer.provide([
        dial,
        Layer.succeed(SocketServer, server),
        Layer.succeed(RpcSerialization, serialization),
        Layer.succeed(RunnerStorage.RunnerStorage, storage),
        // The journal is the only record. With `noop` itself, the library would keep the id of every request for ever.
        Layer.succeed(MessageStorage.MessageStorage, { ...MessageStorage.noop }),
        ShardingConfig.layer({ ...configOf(lease), preemptiveShutdown, runnerAddress: Option.some(address) })
      ]),
      Layer.build
    )
    const sharding = Context.get(context, Sharding.Sharding)
    const all = Array.from({ length: shards }, (_, at) => ShardId.make("default", at + 1))
    let joined = false
    return {
      sharding,
      beginToLeave: begin,
      owns: (session) => sharding.hasShardId(sharding.getShardId(entityOf(session), "default")),
      joined: () => (joined ||= all.some((shard) => sharding.hasShardId(shard)))
    }
  })
