import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

export { TracerEnabled as currentTracerEnabled } from "effect/References"

export type FiberRef<A> = Context.Reference<A>

const prefix = "surefoot/FiberRef/"

/** A child never hands its value back to its parent, which is all that the source asks of `join`. */
export const unsafeMake = <A>(initial: A, _?: { readonly join: (parent: A) => A }): FiberRef<A> =>
  // The command line and an agent's module each have a copy of this file, so a counter would not do.
  Context.Reference(prefix + Math.random(), { defaultValue: () => initial })

export const get = <A>(ref: FiberRef<A>): Effect.Effect<A> => ref

export const getWith = <A, B, E, R>(ref: FiberRef<A>, f: (value: A) => Effect.Effect<B, E, R>) =>
  Effect.withFiber((fiber) => f(fiber.getRef(ref)))

// These values belong to a fiber. They must not travel with services that are captured, nor go when those are replaced.

const refsIn = (context: Context.Context<never>) => [...context.mapUnsafe].filter(([key]) => key.startsWith(prefix))

export const withoutRefs = <R>(context: Context.Context<R>): Context.Context<R> => {
  const refs = refsIn(context)
  if (refs.length === 0) return context
  const services = new Map(context.mapUnsafe)
  for (const [key] of refs) services.delete(key)
  return Context.makeUnsafe(services)
}

export const withRefsOf = <R>(from: Context.Context<never>, context: Context.Context<R>): Context.Context<R> => {
  const refs = refsIn(from)
  return refs.length === 0 ? context : Context.makeUnsafe(new Map([...context.mapUnsafe, ...refs]))
}
