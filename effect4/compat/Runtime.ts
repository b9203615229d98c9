// In Effect 4 a context is all that running an effect takes.
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

export type Runtime<R> = Context.Context<R>

export const defaultRuntime: Runtime<never> = Context.empty()

export const runFork = <A, E, R>(runtime: Runtime<R>, effect: Effect.Effect<A, E, R>) =>
  Effect.runForkWith(runtime)(effect)

export const runPromiseExit = <A, E, R>(runtime: Runtime<R>, effect: Effect.Effect<A, E, R>) =>
  Effect.runPromiseExitWith(runtime)(effect)

export const FiberFailureCauseId: unique symbol = Symbol()

/** Effect 4 rejects with the failure itself, and never wraps it. */
export const isFiberFailure = (_: unknown): _ is { readonly [FiberFailureCauseId]: Cause.Cause<unknown> } => false
