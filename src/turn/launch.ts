import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import { withReport } from "../domain/errors/codec.js"
import { encode, isTurnError } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import type { Report } from "../domain/Report.js"
import { Approver } from "../services/Approver.js"
import { Budget } from "../services/Budget.js"
import { Compactor } from "../services/Compactor.js"
import { pass } from "../services/HookChain.js"
import { Hooks } from "../services/Hooks.js"
import { Provider } from "../services/Provider.js"
import { Sandbox } from "../services/Sandbox.js"
import { Store } from "../services/Store.js"
import type * as Agent from "../agent/Agent.js"
import { compile, type CompiledAgent } from "../agent/compile.js"
import { place } from "../journal/events.js"
import { hold, type Ledger, type Tell } from "../journal/Ledger.js"
import { emptyState, reportOf, type State, turnOf, type TurnState } from "../journal/State.js"
import { begin } from "./begin.js"
import { lazyBox } from "./box.js"
import type { Conclusion } from "./conclude.js"
import { drive } from "./drive.js"
import { end } from "./end.js"
import { followHandoff, memberFor } from "./handoff.js"
import { joiner, pastResult } from "./past.js"
import { annotate, isTraced, observed, usageAttributes } from "./telemetry.js"
import { type Services, stageContext, type Start, type Turn } from "./Turn.js"

/** `Run`'s signatures require the four services, and a child runs in its parent's context. */
const services: Effect.Effect<Services> = Effect.zipWith(Effect.context<never>(), isTraced, (context, traced) => ({
  provider: Context.unsafeGet(context, Provider),
  store: Context.unsafeGet(context, Store),
  sandbox: Context.unsafeGet(context, Sandbox),
  hooks: Context.unsafeGet(context, Hooks),
  approver: Option.getOrUndefined(Context.getOption(context, Approver)),
  budget: Option.getOrUndefined(Context.getOption(context, Budget)),
  compactor: Option.getOrUndefined(Context.getOption(context, Compactor)),
  traced
}))

/** One call of `Run`, and the session and turn that it has come to know of. */
interface Launch {
  readonly agent: CompiledAgent
  readonly start: Start
  readonly services: Services
  tell: Tell | undefined
  state: State
  turn?: TurnState | undefined
  ledger?: Ledger
}

const withObservers = (run: Launch, reader: Tell | undefined): Tell | undefined => {
  const { hooks } = run.services
  if (hooks.observe === pass) return reader
  const observe = (event: RunEvent) =>
    Effect.catchAllCause(
      Effect.suspend(() =>
        hooks.observe(event, stageContext({ state: run.state, agent: memberFor(run.agent, run.state, run.start) }))
      ),
      (cause) => Effect.logWarning("An observer failed.", cause)
    )
  return (events) =>
    Effect.zipRight(Effect.forEach(events, observe, { discard: true }), reader?.(events) ?? Effect.void)
}

const withLease = (run: Launch, ledger: Ledger) =>
  Effect.gen(function* () {
    const { start, services } = run
    const agent = memberFor(run.agent, ledger.state, start)
    run.ledger = ledger
    ledger.tell = run.tell
    const turn: Turn = {
      given: run.agent,
      ...services,
      agent,
      ledger,
      state: (run.state = ledger.state),
      inbox: { unread: ledger.journal.pending.slice() },
      box: lazyBox(services.sandbox, ledger, yield* Effect.scope),
      relay: start.relay,
      launch,
      decoded: new WeakMap(),
      declined: new Set(),
      asking: Effect.unsafeMakeSemaphore(1)
    }
    const begun = yield* begin(turn, start)
    run.turn = begun._tag === "Past" ? begun.turn : turnOf(turn.state)
    if (begun._tag === "Past") return yield* pastResult(agent, begun.turn)

    const ended =
      begun._tag === "Stopped" && !followHandoff(turn, begun.error)
        ? end(turn, { exit: Exit.fail(begun.error), stop: undefined }, true)
        : Effect.flatMap(drive(turn), (driven) => end(turn, driven, begun._tag === "Stopped" || begun.isNew))
    const labels = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent.manifest.name }
    const totals = Effect.suspend(() => annotate(turn, () => usageAttributes(reportOf(turn.state).usage)))
    return yield* observed(turn, agent.manifest.name, labels, turn.traced ? Effect.ensuring(ended, totals) : ended)
  })

const conclusionOf = (run: Launch): Effect.Effect<Conclusion, unknown> =>
  Effect.gen(function* () {
    const { store } = run.services
    const join = joiner(store, run.start)
    const tryLease = Effect.matchEffect(hold(store, run.start.session), {
      onSuccess: (ledger) => withLease(run, ledger),
      onFailure: (error) => (error._tag === "SessionBusy" ? Effect.succeed(error) : Effect.fail(error))
    }).pipe(Effect.scoped)
    while (true) {
      const result = yield* tryLease
      if ("json" in result) return result
      const joined = yield* join(result)
      if (joined === undefined) continue
      Object.assign(run, joined)
      return yield* pastResult(memberFor(run.agent, joined.state, run.start), joined.turn)
    }
  })

/** The last event of a turn that failed, or that never began. */
export const failureEvent = (cause: Cause.Cause<unknown>): Extract<RunEvent, { _tag: "TurnEnded" }> => {
  const error = Cause.squash(cause)
  return {
    _tag: "TurnEnded",
    status: isTurnError(error) && error._tag === "Suspended" ? "suspended" : "failed",
    error: encode(error)
  }
}

const tellEnd = ({ tell, ledger }: Launch, event: RunEvent): Effect.Effect<void> => {
  if (tell === undefined) return Effect.void
  if (ledger?.stored?.fact._tag === "TurnEnded") place(event, ledger.stored.seq, 1)
  return tell([event])
}

/** Gives the caller the report. The lease is free by now, so a reader of `TurnEnded` may go on with the session. */
const deliver = (run: Launch, exit: Exit.Exit<Conclusion, unknown>): Effect.Effect<Report<unknown>, unknown> => {
  const report = reportOf(run.state, run.turn)
  if (Exit.isSuccess(exit)) {
    const { json, value } = exit.value
    const told = tellEnd(run, { _tag: "TurnEnded", status: "completed", report: { output: json, ...report } })
    return Effect.as(told, { output: value, ...report })
  }
  // An end that could not be stored is no end, where another run will go on with the turn.
  const relayed = run.start.relay && run.ledger?.touched && run.ledger.stored?.fact._tag !== "TurnEnded"
  if (relayed || Cause.isInterruptedOnly(exit.cause)) return Effect.failCause(exit.cause)
  const known = report.turn > 0
  const cause = known ? Cause.map(exit.cause, (error) => withReport(error, report)) : exit.cause
  return Effect.zipRight(tellEnd(run, { ...failureEvent(cause), ...(known && { report }) }), Effect.failCause(cause))
}

/** Runs a turn: a first run, a resume, a recovery or a child's. It fails with one of our errors, or a tool's own. */
export const launch = (definition: Agent.Any, start: Start, reader?: Tell): Effect.Effect<Report<unknown>, unknown> =>
  Effect.flatMap(Effect.zip(compile(definition), services), ([agent, services]) => {
    const run: Launch = { agent, start, services, tell: undefined, state: emptyState(start.session) }
    run.tell = withObservers(run, reader)
    return Effect.flatMap(Effect.exit(conclusionOf(run)), (exit) => deliver(run, exit))
  })
