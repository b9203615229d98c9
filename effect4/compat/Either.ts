// Effect 4's `Result` is no Effect, and names its fields otherwise. This one stays out of public signatures.
import * as Effect from "effect/Effect"
import * as Effectable from "effect/Effectable"
import { dual } from "effect/Function"
import * as Option from "effect/Option"

class Left<L, R> extends Effectable.Class<R, L> {
  readonly _tag = "Left"
  constructor(readonly left: L) {
    super()
  }
  override asEffect(): Effect.Effect<R, L> {
    return Effect.fail(this.left)
  }
}

class Right<L, R> extends Effectable.Class<R, L> {
  readonly _tag = "Right"
  constructor(readonly right: R) {
    super()
  }
  override asEffect(): Effect.Effect<R, L> {
    return Effect.succeed(this.right)
  }
}

export type Either<R, L = never> = Left<L, R> | Right<L, R>

export const left = <L>(value: L): Either<never, L> => new Left(value)
export const right = <R>(value: R): Either<R> => new Right(value)

export const isLeft = <R, L>(self: Either<R, L>): self is Left<L, R> => self._tag === "Left"
export const isRight = <R, L>(self: Either<R, L>): self is Right<L, R> => self._tag === "Right"

interface Cases<R, L, B, C> {
  readonly onLeft: (left: L) => B
  readonly onRight: (right: R) => C
}

export const match: {
  <R, L, B, C = B>(cases: Cases<R, L, B, C>): (self: Either<R, L>) => B | C
  <R, L, B, C = B>(self: Either<R, L>, cases: Cases<R, L, B, C>): B | C
} = dual(2, <R, L, B, C>(self: Either<R, L>, { onLeft, onRight }: Cases<R, L, B, C>) =>
  isLeft(self) ? onLeft(self.left) : onRight(self.right)
)

export const flatMap: {
  <R, R2, L2>(f: (right: R) => Either<R2, L2>): <L>(self: Either<R, L>) => Either<R2, L | L2>
  <R, L, R2, L2>(self: Either<R, L>, f: (right: R) => Either<R2, L2>): Either<R2, L | L2>
} = dual(2, <R, L, R2, L2>(self: Either<R, L>, f: (right: R) => Either<R2, L2>) =>
  isLeft(self) ? self : f(self.right)
)

export const map: {
  <R, R2>(f: (right: R) => R2): <L>(self: Either<R, L>) => Either<R2, L>
  <R, L, R2>(self: Either<R, L>, f: (right: R) => R2): Either<R2, L>
} = dual(2, <R, L, R2>(self: Either<R, L>, f: (right: R) => R2) => (isLeft(self) ? self : right(f(self.right))))

export const mapLeft: {
  <L, L2>(f: (left: L) => L2): <R>(self: Either<R, L>) => Either<R, L2>
  <R, L, L2>(self: Either<R, L>, f: (left: L) => L2): Either<R, L2>
} = dual(2, <R, L, L2>(self: Either<R, L>, f: (left: L) => L2) => (isLeft(self) ? left(f(self.left)) : self))

export const mapBoth: {
  <R, L, L2, R2>(cases: Cases<R, L, L2, R2>): (self: Either<R, L>) => Either<R2, L2>
  <R, L, L2, R2>(self: Either<R, L>, cases: Cases<R, L, L2, R2>): Either<R2, L2>
} = dual(2, <R, L, L2, R2>(self: Either<R, L>, { onLeft, onRight }: Cases<R, L, L2, R2>) =>
  isLeft(self) ? left(onLeft(self.left)) : right(onRight(self.right))
)

export const filterOrLeft =
  <R, B extends R, L2>(is: (right: R) => right is B, or: (right: R) => L2) =>
  <L>(self: Either<R, L>): Either<B, L | L2> =>
    flatMap(self, (value) => (is(value) ? right(value) : left(or(value))))

export const getOrElse = <R, L, B>(self: Either<R, L>, or: (left: L) => B): R | B =>
  isLeft(self) ? or(self.left) : self.right
export const getOrNull = <R, L>(self: Either<R, L>): R | null => (isLeft(self) ? null : self.right)
export const getOrUndefined = <R, L>(self: Either<R, L>): R | undefined => (isLeft(self) ? undefined : self.right)
export const getRight = <R, L>(self: Either<R, L>): Option.Option<R> =>
  isLeft(self) ? Option.none() : Option.some(self.right)
export const getOrThrowWith = <R, L>(self: Either<R, L>, errorOf: (left: L) => unknown): R =>
  getOrElse(self, (left) => Option.getOrThrowWith(Option.none<R>(), () => errorOf(left)))
export const merge = <R, L>(self: Either<R, L>): R | L => (isLeft(self) ? self.left : self.right)

export const fromNullable = <R, L>(value: R, or: () => L): Either<NonNullable<R>, L> =>
  value === null || value === undefined ? left(or()) : right(value)

function try_<R, L>(options: { readonly try: () => R; readonly catch: (error: unknown) => L }): Either<R, L>
function try_<R>(evaluate: () => R): Either<R, unknown>
function try_<R>(given: (() => R) | { try: () => R; catch: (error: unknown) => unknown }): Either<R, unknown> {
  try {
    return right(typeof given === "function" ? given() : given.try())
  } catch (error) {
    return left(typeof given === "function" ? error : given.catch(error))
  }
}
export { try_ as try }

export const all = <R, L>(eithers: Iterable<Either<R, L>>): Either<Array<R>, L> => {
  const values: Array<R> = []
  for (const one of eithers) {
    if (isLeft(one)) return left(one.left)
    values.push(one.right)
  }
  return right(values)
}

/** The body may yield only Eithers, which is not checked here: the Effect 3 build checks it. */
export const gen = <Y extends Effect.Effect<unknown, unknown>, A>(
  body: () => Generator<Y, A, unknown>
): Either<A, Effect.Error<Y>> => {
  const steps = body() as unknown as Generator<Either<unknown, Effect.Error<Y>>, A, unknown>
  let step = steps.next()
  while (!step.done) {
    if (isLeft(step.value)) return left(step.value.left)
    step = steps.next(step.value.right)
  }
  return right(step.value)
}
