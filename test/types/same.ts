import type { Effect } from "effect"
import type { Hooks, Provider, Sandbox, Store } from "surefoot"

// The files in this folder are compiled and never run.

type Same<A, B> = 0 extends 1 & A ? false : [A, B] extends [B, A] ? true : false
export declare const same: <Expected>() => <Actual>(
  actual: Actual,
  ...wrong: Same<Actual, Expected> extends true ? [] : [never]
) => void
export declare const errorOf: <A, E, R>(effect: Effect.Effect<A, E, R>) => [E]
export declare const servicesOf: <A, E, R>(effect: Effect.Effect<A, E, R>) => [R]
export type Four = Provider | Store | Sandbox | Hooks
