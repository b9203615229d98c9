import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import type { HookFailed, ProviderError } from "../domain/Errors.js"
import type { Stage } from "../domain/HookStages.js"
import { Hooks } from "../services/Hooks.js"
import { Provider } from "../services/Provider.js"
import { type Box, Sandbox, type SandboxService } from "../services/Sandbox.js"
import { type Journal, Store, type StoreService } from "../services/Store.js"

/** Which uses of a method fail. By default, all. */
export interface When {
  /** Let this many uses through first. */
  readonly after?: number
  /** Then fail this many, and work again. */
  readonly times?: number
}

type ErrorOf<Member> = Member extends (...args: never) => infer Result
  ? ErrorOf<Result>
  : Member extends Effect.Effect<unknown, infer E, unknown> | Stream.Stream<unknown, infer E, unknown>
    ? E
    : never

/** Gives a wrapper that makes one member of a service fail when its turn comes. All that it wraps share the count. */
const breaker = (name: string, error: unknown, { after = 0, times = Infinity }: When = {}) => {
  let uses = 0
  const due = () => ++uses > after && uses <= after + times
  const broken = (real: unknown): unknown => {
    if (typeof real === "function")
      return (...args: ReadonlyArray<unknown>) => broken(Reflect.apply(real, undefined, args))
    if (Effect.isEffect(real)) return Effect.suspend(() => (due() ? Effect.fail(error) : real))
    // What is neither a method nor an effect is, in these services, a stream.
    return Stream.suspend(() => (due() ? Stream.fail(error) : (real as Stream.Stream<unknown, unknown>)))
  }
  return <Service extends object>(service: Service): Service =>
    name in service ? { ...service, [name]: broken(Reflect.get(service, name)) } : service
}

/** Makes the provider fail. Each of these layers wraps the service that is provided to it. */
export const provider = (error: ProviderError, when?: When): Layer.Layer<Provider, never, Provider> =>
  Layer.effect(
    Provider,
    Effect.map(Provider, (real) => breaker("respond", error, when)(real))
  )

type StoreMembers = StoreService & Omit<Journal, "entries" | "pending">

/** Makes one method of the store, or of its journals, fail with an error that its signature lists. */
export const store = <Name extends keyof StoreMembers>(
  method: Name,
  error: ErrorOf<StoreMembers[Name]>,
  when?: When
): Layer.Layer<Store, never, Store> =>
  Layer.effect(
    Store,
    Effect.map(Store, (real) => {
      const wrap = breaker(method, error, when)
      return wrap<StoreService>({ ...real, open: (session) => Effect.map(real.open(session), wrap) })
    })
  )

type SandboxMembers = Pick<SandboxService, "acquire"> & Box

/** Makes `acquire`, or one method of the sandbox's boxes, fail with an error that its signature lists. */
export const sandbox = <Name extends keyof SandboxMembers>(
  method: Name,
  error: ErrorOf<SandboxMembers[Name]>,
  when?: When
): Layer.Layer<Sandbox, never, Sandbox> =>
  Layer.effect(
    Sandbox,
    Effect.map(Sandbox, (real) => {
      const wrap = breaker(method, error, when)
      return wrap<SandboxService>({ ...real, acquire: (session) => Effect.map(real.acquire(session), wrap) })
    })
  )

/** Makes one stage of the hooks fail. */
export const hooks = (stage: Stage, error: HookFailed, when?: When): Layer.Layer<Hooks, never, Hooks> =>
  Layer.effect(
    Hooks,
    Effect.map(Hooks, (real) => breaker(stage, error, when)(real))
  )
