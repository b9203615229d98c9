import * as Effect from "effect/Effect"
import type * as Either from "effect/Either"
import * as FiberRef from "effect/FiberRef"
import type { ProviderError } from "../domain/Errors.js"
import type { JsonObject } from "../domain/Json.js"
import type { ModelInfo, ModelReply, ModelRequest } from "../domain/Model.js"
import type { Usage } from "../domain/Usage.js"

// Any layer may change a request, or send it more than once. So our providers tell the turn's budget of each attempt
// at the point where it is sent.

/** A request as it is about to be sent. */
export interface Sending {
  readonly request: ModelRequest
  /** Those of its `providerOptions` that this provider applies. */
  readonly options: ReadonlyArray<JsonObject | undefined>
  readonly model: Pick<ModelInfo, "price" | "contextWindow">
}

/** What has come of a reply that is not whole. */
export interface Received {
  readonly bytes: number
  readonly usage?: Usage | undefined
}

/** Takes an attempt's reply in progress, which is read only if the attempt is cut. */
export type Watch = (reply: { readonly received: () => Received }) => void

export type Attempt<E> = (watch: Watch) => Effect.Effect<Either.Either<ModelReply, ProviderError>, E>

export interface Meter {
  /** Runs an attempt under a reservation that covers it. It is interrupted if the budget will not give one. */
  readonly attempt: <E>(sending: Sending, run: Attempt<E>) => ReturnType<Attempt<E>>
  /** Says that the request was given up before it was sent. */
  readonly unsent: () => void
}

export const currentMeter: FiberRef.FiberRef<Meter | undefined> = FiberRef.unsafeMake<Meter | undefined>(undefined)

const unwatched: Watch = () => {}

/** Runs an attempt under the turn's budget, if it has one. */
export const metered = <E>(sending: () => Sending, run: Attempt<E>): ReturnType<Attempt<E>> =>
  FiberRef.getWith(currentMeter, (meter) => (meter ? meter.attempt(sending(), run) : run(unwatched)))

/** A wait that comes before sending, so that a turn which ends in it is charged nothing. */
export const beforeSending = <A, E, R>(wait: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  FiberRef.getWith(currentMeter, (meter) => (meter ? Effect.onInterrupt(wait, () => Effect.sync(meter.unsent)) : wait))
