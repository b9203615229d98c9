import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Runtime from "effect/Runtime"
import * as Scope from "effect/Scope"
import { isToolFailure } from "../domain/Errors.js"
import type { Agent, IsContext } from "../agent/Agent.js"
import type { AnySchema, TypeOf } from "../schema/Codec.js"
import * as Run from "../run/Run.js"
import * as Session from "../run/Session.js"
import * as Tool from "../agent/Tool.js"
import type { Hooks } from "../services/Hooks.js"
import type { Provider } from "../services/Provider.js"
import type { Sandbox } from "../services/Sandbox.js"
import type { Store } from "../services/Store.js"
import type { PlainRun } from "./Client.js"
import { type Plain, plain, promised } from "./client/plain.js"

type Services = Provider | Store | Sandbox | Hooks

type AnyContext = Partial<Run.WithContext<unknown>>

type LocalRun = PlainRun<
  Agent<unknown, unknown, Services | IsContext<unknown, unknown>>,
  Run.PromptOptions & AnyContext,
  Run.ResumeOptions & AnyContext
>

/** `Run` and `Session` in this process, for code that is not written in Effect. */
export interface Local extends LocalRun {
  readonly session: { readonly [Name in keyof typeof Session]: Plain<(typeof Session)[Name]> }
  /** Closes the store and the other services. */
  readonly close: () => Promise<void>
}

/** Builds a layer, such as `Surefoot.layer({ model })`, and runs turns on it. A failure rejects with the error itself. */
export const open = (layer: Layer.Layer<Services, unknown>): Promise<Local> =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const close = Scope.close(scope, Exit.void)
    const runtime = yield* Effect.onError(Scope.extend(Layer.toRuntime(layer), scope), () => close)
    const { prompt, stream, resume, streamResume } = Run
    const functions = { prompt, stream, resume, streamResume } satisfies Record<keyof PlainRun<never>, unknown>
    // A mapped type forgets that the output follows the agent, which `PlainRun` says again.
    const run = plain(runtime, functions as never) as unknown as LocalRun
    return { ...run, session: plain(runtime, { ...Session }), close: () => promised(runtime, close) }
  }).pipe((effect) => promised(Runtime.defaultRuntime, effect))

/** What an async tool is given beside its input. `signal` aborts when the call is cancelled or times out. */
export interface Call extends Pick<Tool.Call, "id" | "session" | "owner" | "tenant" | "idempotencyKey"> {
  readonly signal: AbortSignal
}

/** A tool from an async function. Rejecting with `ToolFailure` goes to the model, and with anything else to the caller. */
export const tool = <Input extends AnySchema>(
  definition: Pick<
    Tool.Any,
    "name" | "description" | "output" | "sideEffect" | "sequential" | "timeout" | "approvalTimeout"
  > & {
    readonly input: Input
    readonly approval?: boolean | ((input: TypeOf<Input>) => boolean)
    readonly run: (input: TypeOf<Input>, call: Call) => unknown
  }
): Tool.Tool => {
  const { output, ...rest } = definition
  return Tool.make({
    ...rest,
    ...(output && { output }),
    run: (input, { id, session, owner, tenant, idempotencyKey }) =>
      Effect.tryPromise({
        try: async (signal) => definition.run(input, { id, session, owner, tenant, idempotencyKey, signal }),
        catch: (error) => error
      }).pipe(Effect.catchAll((error) => (isToolFailure(error) ? Effect.fail(error) : Effect.die(error))))
  })
}
