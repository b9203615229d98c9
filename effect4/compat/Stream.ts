import * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as S from "effect/Stream"
import type { Stream as Flow } from "effect/Stream"

export {
  catch as catchAll,
  catchCause as catchAllCause,
  flattenIterable as flattenIterables,
  fromArray as fromChunk,
  fromEffectRepeat as repeatEffect,
  runForEachArray as runForEachChunk,
  toAsyncIterableWith as toAsyncIterableRuntime,
  unwrap as unwrapScoped
} from "effect/Stream"

type Each<A, B, E, R> = (chunk: ReadonlyArray<A>) => Effect.Effect<ReadonlyArray<B>, E, R>

/** Effect 4's chunks may not be empty. */
export const mapChunksEffect: {
  <A, B, E2, R2>(f: Each<A, B, E2, R2>): <E, R>(self: Flow<A, E, R>) => Flow<B, E | E2, R | R2>
  <A, E, R, B, E2, R2>(self: Flow<A, E, R>, f: Each<A, B, E2, R2>): Flow<B, E | E2, R | R2>
} = dual(2, <A, E, R, B, E2, R2>(self: Flow<A, E, R>, f: Each<A, B, E2, R2>) =>
  S.flattenIterable(S.mapEffect(S.chunks(self), f))
)

export const mapConcat: {
  <A, B>(f: (item: A) => Iterable<B>): <E, R>(self: Flow<A, E, R>) => Flow<B, E, R>
  <A, E, R, B>(self: Flow<A, E, R>, f: (item: A) => Iterable<B>): Flow<B, E, R>
} = dual(2, <A, E, R, B>(self: Flow<A, E, R>, f: (item: A) => Iterable<B>) =>
  S.flattenIterable(S.map(S.chunks(self), (chunk) => chunk.flatMap((item) => [...f(item)])))
)

export const timeoutFail =
  <E2>(error: () => E2, duration: Duration.Input) =>
  <A, E, R>(self: Flow<A, E, R>): Flow<A, E | E2, R> =>
    S.timeoutOrElse(self, { duration, orElse: () => S.failSync(error) })

/** The pull fails with `None` at the end, where Effect 4's fails with `Done`. */
export const toPull = <A, E, R>(
  self: Flow<A, E, R>
): Effect.Effect<Effect.Effect<ReadonlyArray<A>, Option.Option<E>>, never, R | Scope.Scope> =>
  Effect.map(
    S.toPull(self),
    Effect.mapError((error) => (Cause.isDone(error) ? Option.none() : Option.some(error)))
  )
