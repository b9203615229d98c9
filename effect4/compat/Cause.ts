import * as C from "effect/Cause"

export {
  findErrorOption as failureOption,
  hasDies as isDie,
  IllegalArgumentError as IllegalArgumentException
} from "effect/Cause"

/** As in Effect 3, that includes an empty cause. */
export const isInterruptedOnly = <E>(cause: C.Cause<E>): boolean => cause.reasons.every(C.isInterruptReason)

export const failures = <E>(cause: C.Cause<E>): Array<E> =>
  cause.reasons.filter(C.isFailReason).map(({ error }) => error)

export const defects = <E>(cause: C.Cause<E>): Array<unknown> =>
  cause.reasons.filter(C.isDieReason).map(({ defect }) => defect)

export const flatMap = <E, E2>(cause: C.Cause<E>, f: (error: E) => C.Cause<E2>): C.Cause<E2> =>
  C.fromReasons(cause.reasons.flatMap((reason) => (C.isFailReason(reason) ? f(reason.error).reasons : [reason])))

/** Effect 4 never wraps an error in order to note its span. */
export const originalError = <E>(error: E): E => error
