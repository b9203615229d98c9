import type { RunnerAddress } from "@effect/cluster/RunnerAddress"
import * as RunnerStorage from "@effect/cluster/RunnerStorage"
import type { ShardId } from "@effect/cluster/ShardId"
import type * as ShardingConfig from "@effect/cluster/ShardingConfig"
import * as SqlRunnerStorage from "@effect/cluster/SqlRunnerStorage"
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { Socket } from "node:net"
import type { InvalidConfig } from "../../domain/Errors.js"
import { maxTimerMillis } from "../../domain/Settings.js"
import { Database, type DatabaseError } from "../../stores/Database.js"
import { parseAddress } from "../../stores/postgres/address.js"
import * as Client from "../../stores/postgres/client.js"
import { toStoreError } from "../../stores/postgres/failures.js"

/** The library's tables of nodes and of the shards that each has locked. */
export interface Registry {
  readonly storage: RunnerStorage.RunnerStorage["Type"]
  /** Whether this node has been in touch with the database for a whole lease, or ever since it started. */
  readonly steady: () => boolean
}

export const makeRegistry = (
  given: Redacted.Redacted,
  lease: number
): Effect.Effect<Registry, InvalidConfig | DatabaseError, ShardingConfig.ShardingConfig | Database | Scope.Scope> =>
  Effect.gen(function* () {
    const { url, name } = yield* parseAddress(given, lease)
    const silence = Math.min(Math.max(2 * lease, 15_000), maxTimerMillis)
    const stream = () => {
      const socket = new Socket()
      return socket.setTimeout(silence, () => socket.destroy(new Error(`no answer in ${silence} ms`)))
    }
    const pool = Client.layer({
      url,
      stream,
      applicationName: "surefoot cluster",
      maxConnections: 4,
      connectTimeout: 10_000
    })
    const translate = Effect.mapError((error: Parameters<typeof Client.unwrap>[0]) =>
      toStoreError(name, Client.unwrap(error))
    )
    const context = yield* translate(Layer.build(pool))
    const client = Context.get(context, PgClient.PgClient)
    // Interrupted, it would lose the connection that it waits for, and the library interrupts whatever is slow.
    Object.assign(client, { reserve: Effect.uninterruptible(client.reserve) })
    const build = translate(Effect.provide(SqlRunnerStorage.make({ prefix: "surefoot_cluster" }), context))
    // Without the lock, nodes that start together collide as they create the tables.
    const storage = yield* (yield* Database).transaction("surefoot_cluster", build)

    // The locks share one connection. A shard is released in a statement of its own, and a renewal waits for one at most.
    const inTurn = (yield* Effect.makeSemaphore(1)).withPermits(1)
    const behind = (yield* Effect.makeSemaphore(1)).withPermits(1)
    // The library lists what to renew before a renewal has its turn, and gives up whatever the answer lacks. That would be
    // every shard acquired in between, so the list is kept here.
    let held = new Set<ShardId>()
    const renew = (address: RunnerAddress) =>
      Effect.tap(
        Effect.suspend(() => storage.refresh(address, [...held])),
        (kept) => void (held = new Set(kept))
      )
    let troubledAt = -Infinity
    const noteTrouble = Effect.sync(() => (troubledAt = performance.now()))
    return {
      storage: RunnerStorage.RunnerStorage.of({
        ...storage,
        // Leaving also deletes the rows of nodes that died, which would otherwise pile up where none ever leaves.
        register: (runner, healthy) =>
          Effect.zipRight(storage.unregister(runner.address), storage.register(runner, healthy)),
        acquire: (address, shards) =>
          inTurn(Effect.tap(storage.acquire(address, shards), (got) => got.forEach((shard) => held.add(shard)))),
        refresh: (address) => Effect.onError(inTurn(renew(address)), () => noteTrouble),
        release: (address, shard) =>
          behind(inTurn(Effect.tap(storage.release(address, shard), () => held.delete(shard)))),
        releaseAll: (address) => inTurn(Effect.tap(storage.releaseAll(address), () => held.clear()))
      }),
      steady: () => performance.now() - troubledAt > lease
    }
  })
