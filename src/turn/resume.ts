import * as Effect from "effect/Effect"
import { InvalidInput, InvalidState, type NoSuchSession, type RunError } from "../domain/Errors.js"
import type { Fact, FactOf } from "../domain/Fact.js"
import { endCall } from "../journal/closing.js"
import { noSuchSession } from "../journal/fold.js"
import { outermostOf } from "../journal/ids.js"
import { isClosed, openCalls, summaryOf } from "../journal/State.js"
import type { Writer } from "../journal/Writer.js"
import type { Sandbox } from "../services/Sandbox.js"
import { newAnswers } from "./answers.js"
import { resumedContext } from "./context.js"
import { decodeInput } from "./execute.js"
import { denial } from "./gate.js"
import { nextAttempt, reportStuck } from "./recovery.js"
import { type Begun, type RunFields, runFields } from "./start.js"
import type { Start, Turn } from "./Turn.js"

/** Checks that each open call can still run. One that cannot may yet be denied, and these facts end it. */
const checkCalls = Effect.fnUntraced(function* (
  turn: Turn,
  { parent }: Start,
  answers: ReadonlyArray<FactOf<"Answered">>
) {
  const { state } = turn.journal
  const facts: Array<Fact> = []
  const byCall = new Map<string, Array<FactOf<"Answered">>>()
  for (const answer of answers) {
    const call = outermostOf(state.requests.get(answer.request)?.holder ?? "")
    byCall.set(call, [...(byCall.get(call) ?? []), answer])
  }
  for (const call of openCalls(state)) {
    if (call.parent !== undefined || state.turn.flow) continue
    const tool = turn.agent.tools.get(call.name)
    const own = byCall.get(call.id) ?? []
    // Among many, a call that goes on waiting is decoded when its own answer comes.
    const waits = call.phase === "paused" || state.requests.has(call.gate?.request.request ?? "")
    if (tool && waits && answers.length > 0 && own.length === 0) continue
    const verdict = own.find(({ request }) => request === call.gate?.request.request)?.answer ?? call.verdict
    const changed = verdict?._tag === "Allow" ? verdict.input : undefined
    const decoding = tool && (changed ? tool.input.decodeExact(changed) : decodeInput(turn, tool, call.input))
    const issues = decoding && (yield* Effect.merge(Effect.as(decoding, [])))
    if (issues?.length === 0) continue
    const denied = [verdict, ...own.map(({ answer }) => answer)].find((answer) => answer?._tag === "Deny")
    if (denied !== undefined) {
      facts.push(...endCall(state, call, denial(call, denied.reason)))
    } else if (issues !== undefined && changed !== undefined) {
      // An answer that is recorded, here or in a parent, cannot be taken back, so the model is shown the issues.
      if (parent !== undefined || verdict === call.verdict) continue
      const message = `The changed input of ${call.id} does not fit ${call.name}: ${issues.join("; ")}.`
      return yield* new InvalidInput({ reason: "unknown-answer", message })
    } else {
      const why = issues ? `no longer takes its input (${issues.join("; ")})` : "the agent no longer has"
      const message = `Call ${call.id} is for the tool ${call.name}, which ${why}.`
      return yield* new InvalidState({ reason: "incompatible", message })
    }
  }
  return facts
})

const isDue = ({ state, lease, now }: Writer): boolean => {
  const { status, wakeAt = Infinity } = summaryOf(state)
  return status === "running" || wakeAt <= now() || (status === "suspended" && lease.pending.length > 0)
}

/** Takes the open turn up again, and stores the answers that came with the resume. */
export const resumeTurn = Effect.fnUntraced(function* (
  turn: Turn,
  start: Start,
  fields: RunFields
): Effect.fn.Return<Begun, RunError> {
  const { journal } = turn
  const { state } = journal
  // A parent hands down every answer that it has, also to requests that the child has since settled by itself.
  const offered = Object.entries(start.answers ?? {}).filter(([id]) => !start.parent || state.requests.has(id))
  const answers = yield* newAnswers(journal, offered, start)
  // An answer that comes twice gets the result that it led to.
  const answered = answers.length === 0 ? state.answers.get(offered[0]?.[0] ?? "")?.turn : undefined
  if (answered !== undefined && isClosed(state, answered)) return { _tag: "Past", turn: answered }
  if (isClosed(state) || (start.onlyIfDue && !isDue(journal))) {
    const message = `Session ${state.session} has no turn to resume.`
    return yield* new InvalidState({ reason: "nothing-to-resume", message })
  }
  if (start.prompt === undefined && start.answers !== undefined && offered.length === 0 && state.requests.size > 0) {
    const open = Array.from(state.requests.keys()).join(", ")
    return yield* new InvalidInput({ reason: "missing-answer", message: `No answer was given for ${open}.` })
  }
  const { flow, agent: owner } = state.turn
  if ((flow || turn.agent.workflow) && !(flow && turn.agent.workflow && owner === turn.agent.name)) {
    const message = `Session ${state.session} belongs to the ${flow ? "workflow" : "agent"} ${owner}.`
    return yield* new InvalidState({ reason: "incompatible", message, remedy: "Resume it with that, or cancel it." })
  }
  const declared = turn.agent.context
  const context = declared ? yield* resumedContext(turn.agent, declared, state, start) : {}
  const endings = yield* checkCalls(turn, start, answers)
  // Those who follow a turn that is taken over have seen its calls.
  const unseen = start.onlyIfDue && state.turn.status === "running" ? [] : openCalls(state)
  const attempt =
    start.recovery && state.turn.status === "running" ? yield* nextAttempt(turn, start.recovery) : undefined
  journal.stage([{ _tag: "TurnResumed", ...fields, ...attempt?.fields, context: context.json, actor: start.actor }])
  for (const { id, name, input } of unseen) journal.announce({ _tag: "ToolCalled", call: id, name, input })
  yield* journal.commit([...answers, ...endings])
  return { _tag: "Ready", isNew: false, context, stopped: attempt?.stopped }
})

export const beginResume = (turn: Turn, start: Start): Effect.Effect<Begun, RunError | NoSuchSession, Sandbox> =>
  turn.journal.state.seq === 0
    ? noSuchSession(start.session)
    : runFields(turn, start).pipe(
        Effect.flatMap((fields) => resumeTurn(turn, start, fields)),
        Effect.tapError((failure) =>
          start.recovery && isDue(turn.journal) ? reportStuck(turn.journal, failure) : Effect.void
        )
      )
