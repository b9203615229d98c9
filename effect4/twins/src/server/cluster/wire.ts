import type { RunnerAddress } from "effect/cluster/RunnerAddress"
import type { RpcClientProtocol } from "effect/cluster/Runners"
import * as Effect from "effect/Effect"
import * as RpcClient from "effect/rpc/RpcClient"
import { ndjson, RpcSerialization } from "effect/rpc/RpcSerialization"
import type { Schedule } from "effect/Schedule"
import { Socket } from "effect/socket/Socket"
import { lineParser } from "./lines.js"

export const serialization = RpcSerialization.of({ ...ndjson, makeUnsafe: lineParser })

export const clientProtocol = (
  connect: (to: RunnerAddress) => Effect.Effect<Socket, unknown>,
  again: Schedule<number>
): RpcClientProtocol["Service"] => ({
  codecFor: serialization.codecFor,
  make: (address) =>
    RpcClient.makeProtocolSocket({ retryPolicy: again }).pipe(
      Effect.provideServiceEffect(Socket, Effect.orDie(connect(address))),
      Effect.provideService(RpcSerialization, serialization)
    )
})
