import type { RunnerAddress } from "@effect/cluster/RunnerAddress"
import type { RpcClientProtocol } from "@effect/cluster/Runners"
import { Socket } from "@effect/platform/Socket"
import * as RpcClient from "@effect/rpc/RpcClient"
import { RpcSerialization } from "@effect/rpc/RpcSerialization"
import * as Effect from "effect/Effect"
import type { Schedule } from "effect/Schedule"
import { lineParser } from "./lines.js"

export const serialization = RpcSerialization.of({
  contentType: "application/ndjson",
  includesFraming: true,
  unsafeMake: lineParser
})

/** How a node speaks to another, and connects again when it must. */
export const clientProtocol =
  (
    connect: (to: RunnerAddress) => Effect.Effect<Socket, unknown>,
    again: Schedule<number>
  ): RpcClientProtocol["Type"] =>
  (address) =>
    RpcClient.makeProtocolSocket({ retrySchedule: again }).pipe(
      Effect.provideServiceEffect(Socket, Effect.orDie(connect(address))),
      Effect.provideService(RpcSerialization, serialization)
    )
