import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { HookFailed, InvalidConfig } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import type { Decision, Stage, StageContext, StageEvents } from "../domain/HookStages.js"
import { chain, noHooks } from "./HookChain.js"

/** Text that hooks are keeping back from a stream, by hook. The run hands it in again with the next deltas. */
export type Held = Readonly<Record<string, string>>

/** A stage's event, as the service takes it. */
export type Shown<S extends Stage> = StageEvents[S] & { readonly held?: Held }

/** What all hooks decided together. `hook` names the last one that decided anything. */
export type Verdict<S extends Stage> = Decision<S> & { readonly hook?: string; readonly held?: Held }

/** One decision for each stage. `Hooks.layer` makes it from a list of hooks. */
export type HooksService = {
  readonly [S in Stage]: (event: Shown<S>) => Effect.Effect<Verdict<S>, HookFailed>
} & {
  readonly observe: (event: RunEvent, context: StageContext) => Effect.Effect<void>
}

/** A stage's handler. Deciding nothing lets the turn go on unchanged; failing stops it with `HookFailed`. */
type Handler<S extends Stage, R> = (event: StageEvents[S]) => Effect.Effect<Decision<S> | void, unknown, R>

/** One hook. `R` is the services that it needs. */
export interface Hook<out R = never> {
  readonly name: string
  /** The longest that one stage may take. Default 30 seconds. */
  readonly timeout?: Duration.DurationInput | undefined
  readonly beforeTurn?: Handler<"beforeTurn", R>
  readonly beforeStep?: Handler<"beforeStep", R>
  readonly onDeltas?: Handler<"onDeltas", R>
  readonly afterStep?: Handler<"afterStep", R>
  readonly beforeTool?: Handler<"beforeTool", R>
  readonly afterTool?: Handler<"afterTool", R>
  readonly afterTurn?: Handler<"afterTurn", R>
  /** Sees every event. Its failure is logged and changes nothing. */
  readonly observe?: (event: RunEvent, context: StageContext) => Effect.Effect<unknown, unknown, R>
}

/** A hook, or the Effect that checks its settings and makes it. */
export type HookOrMaker<R = never> = Hook<R> | Effect.Effect<Hook<R>, InvalidConfig>

export type ServicesOf<H> =
  H extends Effect.Effect<infer Made, unknown> ? ServicesOf<Made> : H extends Hook<infer R> ? R : never

type NeededBy<Member> = Member extends (...args: never) => Effect.Effect<unknown, unknown, infer R> ? R : never

type FieldsOf<Decided> = Decided extends object ? keyof Decided & string : never

type Strays<S extends Stage, Member> = Member extends (...args: never) => Effect.Effect<infer A, unknown, unknown>
  ? Exclude<FieldsOf<A>, keyof Decision<S>>
  : never

/** The compiler lets a function return more fields than were asked for, so a misspelt one is looked for here. */
type Spelt<H> = {
  readonly [K in keyof H]: K extends Stage
    ? [Strays<K, H[K]>] extends [never]
      ? unknown
      : { readonly cannotDecide: Strays<K, H[K]> }
    : K extends keyof Hook
      ? unknown
      : never
}

/** What inspects and changes a turn at each stage. */
export class Hooks extends Context.Tag("surefoot/Hooks")<Hooks, HooksService>() {
  /** Defines one hook. */
  static readonly make = <H extends Hook<unknown>>(hook: H & NoInfer<Spelt<H>>): Hook<NoInfer<NeededBy<H[keyof H]>>> =>
    // NeededBy is the union of what its stages need.
    hook as Hook<NeededBy<H[keyof H]>>

  /**
   * Runs the hooks in order. Each sees the changes of those before it, and the first refusal wins. A hook that checks its
   * settings first, as the guards do, goes in the list as it is.
   */
  static readonly layer = <const All extends ReadonlyArray<HookOrMaker<unknown>>>(
    hooks: All
  ): Layer.Layer<Hooks, InvalidConfig, ServicesOf<All[number]>> => {
    // ServicesOf is the union of what these hooks need.
    const listed = hooks as ReadonlyArray<HookOrMaker<ServicesOf<All[number]>>>
    const made = Effect.forEach(listed, (hook) => (Effect.isEffect(hook) ? hook : Effect.succeed(hook)))
    return Layer.effect(Hooks, Effect.flatMap(made, chain))
  }

  /** No hooks. */
  static readonly none: Layer.Layer<Hooks> = Layer.succeed(this, noHooks)
}
