import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import { unwrap } from "../agent/ToolError.js"
import { encode } from "../domain/Errors.js"
import type { Trace } from "../domain/Fact.js"
import { isTraced } from "../domain/fibers.js"
import type { JsonObject } from "../domain/Json.js"
import type { ModelRequest } from "../domain/Model.js"
import { addCost, addUsage, type Cost, noUsage, type Usage } from "../domain/Usage.js"
import type { Writer } from "../journal/Writer.js"
import type { Compaction } from "../services/Compactor.js"
import type { Attempt } from "./Attempt.js"
import { type Attributes, breakdown, content, settings, spent } from "./attributes.js"
import { type Asked, type Meters, metersOf, type Paid, providerName } from "./metrics.js"
import type { Reply } from "./request.js"
import type { Failure, Turn } from "./Turn.js"

const errorType = <E>(cause: Cause.Cause<E>): string => {
  if (Cause.isInterruptedOnly(cause)) return "Interrupted"
  const { _tag, tag } = encode(unwrap(Cause.squash(cause)))
  return typeof tag === "string" ? tag : _tag
}

const defined = (attributes: Attributes) => Object.entries(attributes).filter(([, value]) => value !== undefined)

const startSpan = (
  { agent, journal: { state } }: Turn,
  operation: string,
  subject: string,
  attributes: Attributes,
  links: ReadonlyArray<Tracer.SpanLink> = []
): Effect.Effect<Tracer.Span> => {
  const common = {
    "gen_ai.operation.name": operation,
    "gen_ai.agent.name": agent.name,
    "gen_ai.conversation.id": state.session,
    "surefoot.tenant": state.tenant
  }
  return Effect.makeSpan(`${operation} ${subject}`, {
    kind: operation === "chat" ? "client" : "internal",
    attributes: Object.fromEntries(defined({ ...common, ...attributes })),
    links
  })
}

/** A run, a request or a call. `result` is absent if it did not succeed. */
interface Operation<A, E> {
  readonly count: (meters: Meters, seconds: number, result: A | undefined) => void
  readonly isPause?: (cause: Cause.Cause<E>) => boolean
  readonly start: () => Effect.Effect<Tracer.Span>
  readonly describe: (result: A | undefined) => Attributes
}

/** Times an operation, and gives it a span if anything reads them. */
const measured = <A, E, R>(
  { journal, agent }: Turn,
  effect: Effect.Effect<A, E, R>,
  { count, isPause, start, describe }: Operation<A, E>
): Effect.Effect<A, E, R> =>
  Effect.withFiberRuntime((fiber) => {
    const meters = metersOf(fiber, agent.name, journal.state.tenant)
    const began = journal.now()
    const failureOf = (exit: Exit.Exit<A, E>) =>
      Exit.isSuccess(exit) || isPause?.(exit.cause) ? undefined : errorType(exit.cause)
    const timed = Effect.onExit(effect, (exit) => {
      const failure = failureOf(exit)
      const seconds = Math.max(0, journal.now() - began) / 1000
      count(failure ? meters.failed(failure) : meters, seconds, Exit.isSuccess(exit) ? exit.value : undefined)
      return Effect.void
    })
    if (!isTraced(fiber)) return timed
    // It is ended by hand, so that it shows a tool's error and not our wrapper, and no error for a pause.
    const end = (span: Tracer.Span, exit: Exit.Exit<A, E>) =>
      Effect.map(Clock.currentTimeNanos, (now) => {
        const failure = failureOf(exit)
        const paused = Exit.isFailure(exit) && failure === undefined
        const outcome = { "error.type": failure, "surefoot.paused": paused || undefined }
        const attributes = describe(Exit.isSuccess(exit) ? exit.value : undefined)
        for (const [name, value] of defined({ ...attributes, ...outcome })) span.attribute(name, value)
        span.end(now, paused ? Exit.void : Exit.mapErrorCause(exit, Cause.map(unwrap)))
      })
    return Effect.acquireUseRelease(start(), (span) => Effect.withParentSpan(timed, span), end)
  })

/** A run's span, and what its own requests have used. Its children and the turn's other runs have spans of their own. */
interface TracedRun {
  readonly span: Tracer.Span
  usage: Usage
  cost: Cost
}

const tracedRuns = new WeakMap<Writer, TracedRun>()

const startRun = (turn: Turn, first?: Trace): Effect.Effect<Tracer.Span> => {
  const links = first && [{ _tag: "SpanLink", span: Tracer.externalSpan(first), attributes: {} } as const]
  return Effect.tap(startSpan(turn, "invoke_agent", turn.agent.name, {}, links), (span) => {
    tracedRuns.set(turn.journal, { span, usage: noUsage, cost: 0 })
  })
}

const untraced = Effect.succeed(undefined)

/** Starts the span of a new turn's first run, and gives what the journal must keep for later runs to link to it. */
export const traceTurn = (turn: Turn): Effect.Effect<Trace | undefined> =>
  Effect.withFiberRuntime((fiber) =>
    !isTraced(fiber)
      ? untraced
      : Effect.map(startRun(turn), ({ traceId, spanId, sampled }) =>
          // That is the id of Effect's span where tracing is switched off.
          spanId === "noop" ? undefined : { traceId, spanId, sampled }
        )
  )

const isSuspended = <E>(cause: Cause.Cause<Failure<E>>): boolean =>
  Option.exists(Cause.failureOption(cause), ({ _tag }) => _tag === "Suspended")

export const measureTurn = <A, E, R>(
  turn: Turn,
  effect: Effect.Effect<A, Failure<E>, R>
): Effect.Effect<A, Failure<E>, R> => {
  const { journal } = turn
  return measured(turn, effect, {
    count: (meters, seconds) => meters.run(seconds),
    isPause: isSuspended,
    start: () => {
      const started = tracedRuns.get(journal)
      return started ? Effect.succeed(started.span) : startRun(turn, journal.state.turn.trace)
    },
    describe: () => {
      const run = tracedRuns.get(journal)
      return { "surefoot.turn": journal.state.turn.number, ...(run && spent(run)) }
    }
  })
}

export const measureCall = <A, E, R>(
  { work, call, halts }: Attempt,
  input: JsonObject,
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  measured(work, effect, {
    count: (meters, seconds) => meters.call(call.name, seconds),
    isPause: (cause) => Cause.isInterruptedOnly(cause) && halts.length > 0 && halts.every(({ error }) => !error),
    start: () =>
      startSpan(work, "execute_tool", call.name, {
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id
      }),
    describe: () => (work.agent.traceContent ? { "gen_ai.tool.call.arguments": JSON.stringify(input) } : {})
  })

/** Gives a workflow's step a span, if anything reads them. Its name may hold an id, so it is no metric's label. */
export const traceStep = <A, E>(turn: Turn, name: string, effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.withFiberRuntime((fiber) =>
    !isTraced(fiber)
      ? effect
      : measured(turn, effect, {
          count: () => {},
          isPause: Cause.isInterruptedOnly,
          start: () => startSpan(turn, "execute_step", name, {}),
          describe: () => ({})
        })
  )

const startChat = (turn: Turn, { provider, id }: Asked, attributes: Attributes) =>
  startSpan(turn, "chat", id, {
    "gen_ai.provider.name": providerName(provider),
    "gen_ai.request.model": id,
    ...attributes
  })

/** Adds an answer to its run, and says what it used. */
const charge = ({ journal }: Turn, paid: Paid): Attributes => {
  const run = tracedRuns.get(journal)
  if (run !== undefined) {
    run.usage = addUsage(run.usage, paid.usage)
    run.cost = addCost(run.cost, paid.cost)
  }
  return { "gen_ai.response.model": paid.model, ...spent(paid), ...breakdown(paid.usage) }
}

export const measureRequest = <E, R>(
  turn: Turn,
  model: Asked,
  request: ModelRequest,
  effect: Effect.Effect<Reply, E, R>
): Effect.Effect<Reply, E, R> =>
  measured(turn, effect, {
    count: (meters, seconds, reply) => meters.request(model, reply, seconds),
    start: () => startChat(turn, model, settings(request)),
    describe: (reply) => ({
      ...(reply && charge(turn, reply)),
      "gen_ai.response.finish_reasons": reply && [reply.finish],
      ...(reply && turn.agent.traceContent && content(request, reply))
    })
  })

const compactor: Asked = { provider: "surefoot", id: "compactor" }

const paidFor = ({ model = compactor.id, usage = noUsage, cost = 0 }: Compaction): Paid => ({ model, usage, cost })

/** A user's `Compactor` asks its model out of our sight, so its work counts as one request. */
export const measureCompactor = <E>(turn: Turn, effect: Effect.Effect<Compaction, E>): Effect.Effect<Compaction, E> =>
  measured(turn, effect, {
    count: (meters, seconds, summary) => meters.request(compactor, summary && paidFor(summary), seconds),
    start: () => startChat(turn, compactor, {}),
    describe: (summary) => (summary ? charge(turn, paidFor(summary)) : {})
  })
