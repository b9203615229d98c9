import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { CompiledTool } from "../agent/compile.js"
import { Suspended } from "../domain/Errors.js"
import { listedOf } from "../journal/closing.js"
import { isNestedIn } from "../journal/ids.js"
import {
  callsInDoubt,
  type CallState,
  isInDoubt,
  nextCallAction,
  openCalls,
  openRequests,
  type State
} from "../journal/State.js"
import type { Hooks } from "../services/Hooks.js"
import type { Store } from "../services/Store.js"
import { settleRequests, stuckCalls } from "./answers.js"
import { clearDoubts } from "./doubt.js"
import { execute } from "./execute.js"
import { gate } from "./gate.js"
import type { Failure, Work } from "./Turn.js"

interface Job<E, R> {
  readonly call: CallState
  readonly tool: CompiledTool<E, R>
}

/** Takes one call to its result, or to a wait that cannot be ended now. */
export const runCall = Effect.fnUntraced(function* <E, R>(
  work: Work,
  { call, tool }: Job<E, R>
): Effect.fn.Return<void, Failure<E>, Hooks | Store | R> {
  const { state } = work.journal
  while (true) {
    switch (nextCallAction(state, call)) {
      case "Done":
      case "Doubt":
        return
      case "Wait":
        yield* settleRequests(work, call, true)
        if (nextCallAction(state, call) === "Wait") return
        break
      case "Start": {
        const input = yield* gate(work, tool, call)
        if (input) yield* execute(work, tool, call, input)
      }
    }
    // A call that it made is in doubt, and running it again would only stop at the same place.
    if (call.memo && callsInDoubt(state).some((doubt) => isNestedIn(doubt.call, call.id))) return
  }
})

/** Runs of calls that may overlap. A sequential call is a run of its own. */
const groupsOf = <E, R>(jobs: ReadonlyArray<Job<E, R>>): Array<Array<Job<E, R>>> => {
  const groups: Array<Array<Job<E, R>>> = []
  for (const job of jobs) {
    const last = groups.at(-1)
    if (last === undefined || job.tool.sequential || last[0]?.tool.sequential) groups.push([job])
    else last.push(job)
  }
  return groups
}

/** A failure starts no more calls, but lets the running ones end, since interrupting them would leave them in doubt. */
const runGroup = <E, R>(
  work: Work,
  jobs: ReadonlyArray<Job<E, R>>
): Effect.Effect<void, Failure<E>, Hooks | Store | R> => {
  if (jobs[0] !== undefined && jobs.length === 1) return runCall(work, jobs[0])
  let failure: Cause.Cause<Failure<E>> | undefined
  const run = (job: Job<E, R>) =>
    Effect.catchAllCause(
      Effect.suspend(() => (failure ? Effect.void : runCall(work, job))),
      (cause) => Effect.sync(() => (failure ??= cause))
    )
  const { concurrency } = work.agent
  return Effect.flatMap(Effect.forEach(jobs, run, { concurrency, discard: true }), () =>
    failure ? Effect.failCause(failure) : Effect.void
  )
}

/** Records the requests of calls that cannot run yet, so that a person sees all that the step needs at once. */
const gateAhead = Effect.fnUntraced(function* <E, R>(work: Work, { tool, call }: Job<E, R>) {
  yield* settleRequests(work, call, false)
  const isUnasked = nextCallAction(work.journal.state, call) === "Start" && call.phase === "gate"
  if (isUnasked && call.verdict?._tag !== "Allow") yield* gate(work, tool, call)
})

/** Asked where none of the turn's calls is running. A run that has stored nothing has nothing to hand over yet. */
export const mustLeave = ({ relay, journal }: Work): boolean =>
  relay !== undefined && journal.touched && (journal.state.parent === undefined ? relay.moved() : relay.closing())

/** Works on the step's open calls until each has a result or waits, and suspends the turn if any waits. */
export const runCalls = Effect.fnUntraced(function* <E, R>(
  work: Work<E, R>
): Effect.fn.Return<"Leave" | void, Failure<E>, Hooks | Store | R> {
  const { state } = work.journal
  if (openCalls(state).some(isInDoubt)) yield* clearDoubts(work)
  // A resume has checked that each open call still has its tool.
  const jobs = openCalls(state).flatMap((call) => {
    const tool = call.parent === undefined ? work.agent.tools.get(call.name) : undefined
    return tool === undefined ? [] : { call, tool }
  })
  const stuck = state.requests.size > 0 ? stuckCalls(work) : undefined
  let waiting = false
  for (const group of groupsOf(jobs)) {
    if (mustLeave(work)) return "Leave"
    const movable = stuck ? group.filter(({ call }) => !stuck.has(call.id)) : group
    if (waiting) yield* Effect.forEach(movable, (job) => gateAhead(work, job), { discard: true })
    else yield* runGroup(work, movable)
    waiting ||= group.some(({ call }) => call.result === undefined)
  }
  // A message that has just come may be what a call waits for.
  if (!waiting || work.inbox.unread.length > 0) return
  yield* clearDoubts(work)
  if (state.requests.size > 0) return yield* suspension(state)
})

export const suspension = (state: State): Suspended => {
  const requests = openRequests(state)
  const listed = listedOf(requests).map(({ request, kind, name }) => `${request} (${kind}, ${name})`)
  const more = requests.length - listed.length
  const what = listed.join(", ") + (more > 0 ? ` and ${more} more` : "")
  return new Suspended({ requests, message: `Session ${state.session} waits for ${what}.` })
}
