import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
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

type ServicesOf<H> = H extends Hook<infer R> ? R : never

/** What inspects and changes a turn at each stage. */
export class Hooks extends Context.Tag("surefoot/Hooks")<Hooks, HooksService>() {
  /** Defines one hook. */
  static readonly make = <
    R1 = never,
    R2 = never,
    R3 = never,
    R4 = never,
    R5 = never,
    R6 = never,
    R7 = never,
    R8 = never
  >(
    // One parameter for each stage, because the compiler does not join several guesses for one into a union.
    hook: Pick<Hook, "name" | "timeout"> &
      Pick<Hook<R1>, "beforeTurn"> &
      Pick<Hook<R2>, "beforeStep"> &
      Pick<Hook<R3>, "onDeltas"> &
      Pick<Hook<R4>, "afterStep"> &
      Pick<Hook<R5>, "beforeTool"> &
      Pick<Hook<R6>, "afterTool"> &
      Pick<Hook<R7>, "afterTurn"> &
      Pick<Hook<R8>, "observe">
  ): Hook<NoInfer<R1 | R2 | R3 | R4 | R5 | R6 | R7 | R8>> => hook

  /** Runs the hooks in order. Each sees the changes of those before it, and the first refusal wins. */
  static readonly layer = <const All extends ReadonlyArray<Hook<unknown>>>(
    hooks: All
  ): Layer.Layer<Hooks, InvalidConfig, ServicesOf<All[number]>> =>
    // ServicesOf is the union of what these hooks need.
    Layer.effect(Hooks, chain(hooks as ReadonlyArray<Hook<ServicesOf<All[number]>>>))

  /** No hooks. */
  static readonly none: Layer.Layer<Hooks> = Layer.succeed(this, noHooks)
}
