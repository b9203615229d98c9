import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { Suspended } from "../domain/Errors.js"
import type { CompiledTool } from "../agent/compile.js"
import { nextCallAction } from "../journal/next.js"
import { callsInDoubt, type CallState, openCalls, openRequests } from "../journal/State.js"
import { settleRequests } from "./answers.js"
import { clearDoubts } from "./doubt.js"
import { execute } from "./execute.js"
import { gate } from "./gate.js"
import type { WorkCall } from "./invoke.js"
import { leave, mustLeave } from "./relay.js"
import type { Turn } from "./Turn.js"

interface Job {
  readonly call: CallState
  readonly tool: CompiledTool
}

/** Takes one call to its result, or to a wait that cannot be ended now. */
const workCall: WorkCall = (turn, tool, call) =>
  Effect.gen(function* () {
    while (true) {
      switch (nextCallAction(turn.state, call)) {
        case "Done":
        case "Doubt":
          return
        case "Wait":
          yield* settleRequests(turn, call, true)
          if (nextCallAction(turn.state, call) === "Wait") return
          break
        case "Gate": {
          const input = yield* gate(turn, tool, call)
          if (input !== undefined) yield* execute(turn, tool, call, input, workCall)
          break
        }
        case "Execute":
          yield* execute(turn, tool, call, call.input, workCall)
      }
      // A call that it made is in doubt, and running it again would only stop at the same place.
      if (call.memo && callsInDoubt(turn.state).some((doubt) => doubt.call.startsWith(`${call.id}.`))) return
    }
  })

/** Runs of calls that may overlap. A sequential call is a run of its own. */
const groupsOf = (jobs: ReadonlyArray<Job>): Array<Array<Job>> => {
  const groups: Array<Array<Job>> = []
  for (const job of jobs) {
    const last = groups.at(-1)
    if (last === undefined || job.tool.tool.sequential || last[0]?.tool.tool.sequential) groups.push([job])
    else last.push(job)
  }
  return groups
}

/** A failure starts no more calls, but lets the running ones end, since interrupting them would leave them in doubt. */
const workGroup = (turn: Turn, jobs: ReadonlyArray<Job>): Effect.Effect<void, unknown> => {
  const [only] = jobs
  if (only !== undefined && jobs.length === 1) return workCall(turn, only.tool, only.call)
  let failure: Cause.Cause<unknown> | undefined
  const one = ({ tool, call }: Job) =>
    failure
      ? Effect.void
      : Effect.catchAllCause(workCall(turn, tool, call), (cause) => Effect.sync(() => (failure ??= cause)))
  return Effect.flatMap(
    Effect.forEach(jobs, (job) => Effect.suspend(() => one(job)), {
      concurrency: turn.agent.agent.concurrency ?? 8,
      discard: true
    }),
    () => (failure ? Effect.failCause(failure) : Effect.void)
  )
}

/** Records the requests of calls that cannot run yet, so that a person sees all that the step needs at once. */
const gateAhead = (turn: Turn, { tool, call }: Job) =>
  Effect.zipRight(
    settleRequests(turn, call, false),
    Effect.suspend(() =>
      nextCallAction(turn.state, call) === "Gate" && call.verdict?._tag !== "Allow"
        ? Effect.asVoid(gate(turn, tool, call))
        : Effect.void
    )
  )

/** Works on the step's open calls until each has a result or waits, and suspends the turn if any waits. */
export const work = (turn: Turn): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const { state } = turn
    yield* clearDoubts(turn)
    // A resume has checked that each open call still has its tool.
    const jobs = openCalls(state).flatMap((call) => {
      const tool = call.parent === undefined ? turn.agent.tools.get(call.name) : undefined
      return tool === undefined ? [] : { call, tool }
    })
    let waiting = false
    for (const group of groupsOf(jobs)) {
      if (mustLeave(turn)) return yield* leave(turn)
      if (waiting) yield* Effect.forEach(group, (job) => gateAhead(turn, job), { discard: true })
      else yield* workGroup(turn, group)
      waiting ||= group.some(({ call }) => call.result === undefined)
    }
    // A message that has just come may be what a call waits for.
    if (!waiting || turn.inbox.unread.length > 0) return
    yield* clearDoubts(turn)
    const requests = openRequests(state)
    if (requests.length === 0) return
    const what = requests.map(({ request, kind, name }) => `${request} (${kind}, ${name})`).join(", ")
    return yield* new Suspended({ requests, message: `Session ${state.session} waits for ${what}.` })
  })
