import type * as Cause from "effect/Cause"
import * as X from "effect/Exit"

export const as = <A, E, B>(self: X.Exit<A, E>, value: B): X.Exit<B, E> => X.map(self, () => value)

export const getOrElse = <A, E, B>(self: X.Exit<A, E>, or: (cause: Cause.Cause<E>) => B): A | B =>
  X.isSuccess(self) ? self.value : or(self.cause)

export const mapErrorCause = <A, E, E2>(
  self: X.Exit<A, E>,
  f: (cause: Cause.Cause<E>) => Cause.Cause<E2>
): X.Exit<A, E2> => (X.isSuccess(self) ? X.succeed(self.value) : X.failCause(f(self.cause)))
