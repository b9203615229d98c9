import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Runtime from "effect/Runtime"
import * as Stream from "effect/Stream"

/** A function that gives an effect or a stream, as one that gives a promise or an async iterable. */
export type Plain<F> = F extends (...args: infer Args) => infer Result
  ? (
      ...args: Args
    ) => Result extends Effect.Effect<infer A, unknown, unknown>
      ? Promise<A>
      : Result extends Stream.Stream<infer A, unknown, unknown>
        ? AsyncIterable<A>
        : never
  : never

/** Rejects with the error itself, so that `instanceof` and `_tag` work on it. */
export const promised = <A, R>(runtime: Runtime.Runtime<R>, effect: Effect.Effect<A, unknown, R>): Promise<A> =>
  Runtime.runPromiseExit(runtime, effect).then((exit) =>
    Exit.isSuccess(exit) ? exit.value : Promise.reject(Cause.squash(exit.cause))
  )

type Running<R> = Effect.Effect<unknown, unknown, R> | Stream.Stream<unknown, unknown, R>

/** Gives each of an object's functions a plain face. */
export const plain = <R, Functions extends Record<string, (...args: never) => Running<R>>>(
  runtime: Runtime.Runtime<R>,
  functions: Functions
): { readonly [Name in keyof Functions]: Plain<Functions[Name]> } => {
  const wrap =
    (run: Functions[string]) =>
    (...args: never) => {
      const result = run(...args)
      // Every effect is a stream too, so what an effect among these needs is `R`.
      return Effect.isEffect(result)
        ? promised(runtime, result as Effect.Effect<unknown, unknown, R>)
        : Stream.toAsyncIterableRuntime(result, runtime)
    }
  // `Plain` says what `wrap` does to each.
  return Object.fromEntries(
    Object.entries(functions).map(([name, run]) => [name, wrap(run as Functions[string])])
  ) as never
}
