import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as L from "effect/Layer"
import type * as Scope from "effect/Scope"

export {
  catch as catchAll,
  effect as scoped,
  effectContext as scopedContext,
  effectDiscard as scopedDiscard,
  succeed as locallyScoped,
  unwrap as unwrapEffect,
  unwrap as unwrapScoped
} from "effect/Layer"

/** Effect 4's would reuse what an enclosing `provide` has built. */
export const buildWithScope: typeof L.buildWithScope = dual(2, (self: L.Layer<never>, scope: Scope.Scope) =>
  Effect.suspend(() => L.buildWithMemoMap(self, L.makeMemoMapUnsafe(), scope))
)

export const build: typeof L.build = (self) => Effect.flatMap(Effect.scope, (scope) => buildWithScope(self, scope))

export { build as toRuntime }

export const fail = <E>(error: E): L.Layer<unknown, E> => L.effectContext(Effect.fail(error))

type Mapping<A, B> = (context: Context.Context<A>) => Context.Context<B>

export const map: {
  <A, B>(f: Mapping<A, B>): <E, R>(self: L.Layer<A, E, R>) => L.Layer<B, E, R>
  <A, E, R, B>(self: L.Layer<A, E, R>, f: Mapping<A, B>): L.Layer<B, E, R>
} = dual(2, <A, E, R, B>(self: L.Layer<A, E, R>, f: Mapping<A, B>) =>
  L.flatMap(self, (context) => L.succeedContext(f(context)))
)

export const mapError = <A, E, R, E2>(self: L.Layer<A, E, R>, f: (error: E) => E2): L.Layer<A, E2, R> =>
  L.catch(self, (error): L.Layer<A, E2> => fail(f(error)))
