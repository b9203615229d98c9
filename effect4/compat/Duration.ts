import * as D from "effect/Duration"
import type * as Option from "effect/Option"

export type { Input as DurationInput } from "effect/Duration"

// It gives nothing for what is not a duration, whatever its parameter's type.
export const decodeUnknown = (value: unknown): Option.Option<D.Duration> => D.fromInput(value as D.Input)

export const min = (a: D.Input, b: D.Input): D.Duration => D.min(D.fromInputUnsafe(a), D.fromInputUnsafe(b))
