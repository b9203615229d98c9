import { Schema as Legacy } from "@effect/schema"
import { Context, Data, Effect, Layer, Option, Schema, type Stream } from "effect"
import {
  Agent,
  type AnySchema,
  Errors,
  type Hook,
  Hooks,
  type Report,
  Run,
  type RunEvent,
  Surefoot,
  Tool
} from "surefoot"
import * as Host from "surefoot/sandboxes/Host"
import type { Database } from "surefoot/stores/Database"
import * as InMemory from "surefoot/stores/InMemory"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Faults } from "surefoot/testing"
import { z } from "zod"
import { errorOf, type Four, same, servicesOf } from "./same.js"

// @ts-expect-error The check itself can fail.
same<string>()(1)

class FraudDetected extends Data.TaggedError("FraudDetected")<{ readonly orderId: string }> {}
class Payments extends Context.Tag("Payments")<
  Payments,
  { readonly refund: (orderId: string, key: string) => Effect.Effect<string, FraudDetected> }
>() {}
class Audit extends Context.Tag("Audit")<Audit, { readonly log: Effect.Effect<void> }>() {}
const Verdict = Schema.Struct({ refunded: Schema.Boolean })
type Verdict = typeof Verdict.Type
declare const askOperator: (requests: Errors.Suspended["requests"]) => Effect.Effect<void>
declare const escalate: (error: FraudDetected) => Effect.Effect<void>
declare const tryLater: (error: Errors.ProviderError) => Effect.Effect<void>

const refund = Tool.make({
  name: "refund",
  description: "Refund an order",
  input: Schema.Struct({ orderId: Schema.String }),
  approval: true,
  run: ({ orderId }, call) => Effect.flatMap(Payments, (payments) => payments.refund(orderId, call.idempotencyKey))
})
const support = Agent.make({ name: "support", instructions: "…", tools: [refund], output: Verdict })
const turn = Run.prompt(support, "Refund order 42", { session: "ticket-7" })
const handled = turn.pipe(
  Effect.catchTags({
    Suspended: ({ requests }) => askOperator(requests),
    FraudDetected: escalate
  }),
  Effect.catchIf(Errors.isProviderError, tryLater),
  Effect.provide(Surefoot.layer({ model: "anthropic/claude-sonnet-4-5" }))
)

// A tool's error and service reach the run.
same<Effect.Effect<Report<Verdict>, Errors.RunError | Errors.OutputMismatch | FraudDetected, Four | Payments>>()(turn)
same<[Payments]>()(servicesOf(handled))
same<
  [Exclude<Errors.RunError, Errors.ProviderError | Errors.Suspended> | Errors.OutputMismatch | Errors.InvalidConfig]
>()(errorOf(handled))
same<Stream.Stream<RunEvent, Errors.RunError | Errors.OutputMismatch | FraudDetected, Four | Payments>>()(
  Run.stream(support, "hi")
)

// Nothing is in the type that cannot happen.
const plain = Run.prompt(Agent.make({ name: "plain" }), "hi")
same<Effect.Effect<Report<string>, Errors.RunError, Four>>()(plain)
same<[Errors.RunError | Errors.NoSuchSession]>()(errorOf(Run.resume(Agent.make({ name: "plain" }), "s")))
const about = { name: "t", description: "t", input: Schema.Struct({}) }
const scoped = Tool.make({ ...about, run: () => Effect.zipRight(Effect.scope, new Errors.ToolFailure()) })
same<typeof plain>()(Run.prompt(Agent.make({ name: "a", tools: [scoped] }), "hi"))

// Sandbox errors come only with a tool that uses the sandbox, and no tool can hide a failure to settle.
const shell = Tool.make({ ...about, run: (_, call) => Effect.flatMap(call.sandbox, (box) => box.exec("ls")) })
same<[Errors.RunError | Errors.SandboxError | FraudDetected]>()(
  errorOf(Run.prompt(Agent.make({ name: "a", tools: [shell, refund] }), "hi"))
)
const quiet = Tool.make({ ...about, run: (_, call) => Effect.ignore(call.sandbox) })
same<[Errors.RunError | Errors.SandboxFailed]>()(errorOf(Run.prompt(Agent.make({ name: "a", tools: [quiet] }), "hi")))

// A list that is not a tuple, and a lookup's services.
const list = [refund, Tool.make({ ...about, run: () => Effect.void, lookup: () => Effect.as(Audit, Option.none()) })]
same<[Four | Payments | Audit]>()(servicesOf(Run.prompt(Agent.make({ name: "a", tools: list }), "hi")))

// catchTags over every tag leaves nothing, and leaving one out does not.
const done = () => Effect.void
const allButOne = {
  ProviderRateLimited: done,
  ProviderUnavailable: done,
  ProviderUnauthorized: done,
  QuotaExceeded: done,
  ContextOverflow: done,
  ModelUnavailable: done,
  RequestRejected: done,
  MalformedResponse: done,
  SessionBusy: done,
  StoreUnavailable: done,
  StoreCorrupt: done,
  HookFailed: done,
  Refused: done,
  Handoff: done,
  InvalidAgent: done,
  EmptyPrompt: done,
  InvalidInput: done,
  InvalidState: done,
  WorkspaceMismatch: done,
  BudgetExhausted: done,
  MaxStepsExceeded: done,
  TurnCancelled: done,
  Suspended: done
}
same<[never]>()(errorOf(Effect.catchTags(plain, { ...allButOne, ResumeReplayBlocked: done })))
same<[Errors.ResumeReplayBlocked]>()(errorOf(Effect.catchTags(plain, allButOne)))
// @ts-expect-error An agent with no output cannot raise it.
Effect.catchTags(plain, { OutputMismatch: done })

// A missing layer does not compile.
// @ts-expect-error None of the four services is provided.
void Effect.runPromise(plain)
// @ts-expect-error Payments is not provided.
void Effect.runPromise(handled)
void Effect.runPromise(Effect.provideService(handled, Payments, { refund: () => Effect.succeed("ok") }))

// Hooks bring their services to the layer.
const audited = Hooks.make({
  name: "audit",
  beforeTool: ({ name }) => Effect.as(Payments, name === "refund" ? { approval: "required" } : undefined),
  afterTool: () => Effect.flatMap(Audit, ({ log }) => log)
})
same<
  Layer.Layer<Four | Database, Errors.InvalidConfig | Errors.StoreUnavailable | Errors.StoreCorrupt, Audit | Payments>
>()(Surefoot.layer({ model: "a/b", store: "a.db", sandbox: Host.layer({ directory: "." }), hooks: [audited] }))
same<Layer.Layer<Hooks, Errors.InvalidConfig, never>>()(
  Hooks.layer([{ name: "inline", beforeTool: ({ name }) => Effect.succeed({ deny: name }) }])
)
Surefoot.layer({
  model: "a/b",
  hooks: [{ name: "inline", beforeTool: ({ name }) => Effect.succeed({ deny: name }) }]
}) satisfies Layer.Layer<Four, unknown>
// @ts-expect-error A stage may return only its own decisions.
Hooks.make({ name: "wrong", afterTool: () => Effect.succeed({ deny: "too late" }) })

// @ts-expect-error A misspelt field is refused, even beside a right one.
Hooks.make({ name: "typo", beforeTool: () => Effect.succeed({ input: {}, aproval: "required" }) })
Hooks.make({
  name: "typo",
  // @ts-expect-error And in one branch of several.
  beforeTool: ({ name }) => Effect.succeed(name ? { deny: "no" } : { denny: "no" })
})
// @ts-expect-error So is a misspelt stage.
Hooks.make({ name: "typo", beforTool: () => Effect.void })
same<Hook>()(Hooks.make({ name: "right", beforeTool: ({ input }) => Effect.succeed({ input, approval: "required" }) }))

// Input types are inferred from all three kinds of schema.
Tool.make({
  ...about,
  input: Schema.Struct({ at: Schema.Date }),
  run: (input) => Effect.succeed(same<{ readonly at: Date }>()(input))
})
Tool.make({
  ...about,
  input: Legacy.Struct({ at: Legacy.Date }),
  run: (input) => Effect.succeed(same<{ readonly at: Date }>()(input))
})
Tool.make({
  ...about,
  input: z.object({ n: z.string().transform(Number) }),
  approval: (input) => input.n > 100,
  run: (input) => Effect.succeed(same<{ n: number }>()(input))
})
// @ts-expect-error The result must fit the output schema.
Tool.make({ ...about, output: Schema.Number, run: () => Effect.succeed("text") })
// @ts-expect-error A schema that needs services cannot be decoded by the run.
Tool.make({ ...about, input: Schema.Struct({}) as Schema.Schema<object, object, Audit>, run: done })

// A fault must be one that the method can raise.
Faults.store("append", new Errors.StoreUnavailable({ reason: "full" }))
// @ts-expect-error An append cannot fail with this.
Faults.store("append", new Errors.NoSuchSession({ session: "s" }))
// @ts-expect-error Nor can a command.
Faults.sandbox("exec", new Errors.PathNotFound({ path: "a" }))

// What is made in place has the type that it has on its own.
const inPlace = Hooks.layer([Hooks.make({ name: "h", beforeTool: () => Effect.succeed({ deny: "x" }) })])
same<Layer.Layer<Hooks, Errors.InvalidConfig>>()(inPlace)
const layerInPlace = Surefoot.layer({
  model: "a/b",
  hooks: [Hooks.make({ name: "h", afterTool: () => Effect.asVoid(Audit) })]
})
same<Layer.Layer<Four | Database, Errors.InvalidConfig | Errors.StoreUnavailable | Errors.StoreCorrupt, Audit>>()(
  layerInPlace
)
same<typeof plain>()(Run.prompt(Agent.make({ name: "a", tools: [Tool.make({ ...about, run: done })] }), "hi"))

// The guard for all our errors leaves a user's own.
same<[FraudDetected]>()(errorOf(Effect.catchIf(turn, Errors.isSurefootError, done)))

// The store's database comes with it, where it has one.
Surefoot.layer({ model: "a/b", store: Sqlite.layer() }) satisfies Layer.Layer<Database, unknown>
// @ts-expect-error A store in memory has none.
Surefoot.layer({ model: "a/b", store: InMemory.layer }) satisfies Layer.Layer<Database, unknown>

// An input is any schema of an object, also in a function that is generic in it.
class Order extends Schema.Class<Order>("Order")({ length: Schema.Number }) {}
Tool.make({ ...about, input: Order, run: (input) => Effect.succeed(same<Order>()(input)) })
Tool.make({ ...about, input: Schema.Record({ key: Schema.String, value: Schema.Number }), run: done })
export const anyKind = <S extends AnySchema>(input: S) => Tool.make({ ...about, input, run: done })
export const anyStruct = <A, I extends object>(input: Schema.Schema<A, I>) => Tool.make({ ...about, input, run: done })
export const anyFields = <F extends Record<string, Schema.Schema.AnyNoContext>>(input: Schema.Schema<F>) =>
  Tool.make({ ...about, input, run: done })
export const anyEffect = <E, R>(effect: Effect.Effect<string, E, R>): Tool.Tool<E, R> =>
  Tool.make({ ...about, run: () => effect })
// @ts-expect-error A list is not one.
Tool.make({ ...about, input: Schema.Array(Schema.String), run: done })
