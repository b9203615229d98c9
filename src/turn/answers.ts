import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { InvalidInput } from "../domain/Errors.js"
import type { FactOf } from "../domain/Fact.js"
import { canonicalJson, type Json, toJson } from "../domain/Json.js"
import { Answer, AnswerSchema, canLapse, type InputRequest, isGate, needsPerson } from "../domain/Request.js"
import { checked, maxContent, tooLarge } from "../agent/input.js"
import { type CallState, isGranted, type OpenRequest, requestsOf } from "../journal/State.js"
import { isInChild, outermostOf } from "../journal/ids.js"
import type { WriteError, Writer } from "../journal/Writer.js"
import { Approver } from "../services/Approver.js"
import type { Start, Work } from "./Turn.js"

const unknownAnswer = (message: string) => new InvalidInput({ reason: "unknown-answer", message })

const checkShape = checked(AnswerSchema, "The answer", "unknown-answer")

/** An answer as it is stored. */
export const toAnswer = (answer: Answer): Effect.Effect<Answer, InvalidInput> =>
  Effect.mapError(toJson(answer), (why) => unknownAnswer(`In the answer, ${why}.`)).pipe(
    Effect.filterOrFail(
      (json) => JSON.stringify(json).length <= maxContent,
      () => tooLarge("The answer")
    ),
    Effect.flatMap(checkShape)
  )

/** The validator is loaded only by a process that is given a reply. */
const checkReply = Effect.fnUntraced(function* ({ request, schema = {} }: InputRequest, value: Json) {
  const misfits = yield* Effect.promise(async () => (await import("../schema/misfits.js")).misfitsOf(schema, value))
  if (misfits.length > 0) return yield* unknownAnswer(`The answer to ${request} does not fit: ${misfits.join("; ")}`)
})

const checkAnswer = (request: InputRequest, answer: Answer): Effect.Effect<void, InvalidInput> => {
  const wanted = request.kind === "approval" ? "Allow" : "Reply"
  if (answer._tag !== "Deny" && answer._tag !== wanted) {
    return unknownAnswer(`Request ${request.request} (${request.kind}) takes ${wanted} or Deny, not ${answer._tag}.`)
  }
  // A tool that asks in mid-run has its input already, and a grant would not stop it asking again.
  if (answer._tag === "Allow" && !isGate(request) && (answer.input ?? answer.forSession)) {
    return unknownAnswer(
      `Request ${request.request} comes from a tool or a workflow that has already begun, and takes a plain Allow or Deny.`
    )
  }
  return answer._tag === "Reply" ? checkReply(request, answer.value) : Effect.void
}

export const hasLapsed = (request: InputRequest, now: number): boolean =>
  canLapse(request) && (request.wakeAt ?? Infinity) <= now

export const lapse = ({ request }: InputRequest): FactOf<"Answered"> => ({
  _tag: "Answered",
  request,
  answer: Answer.deny("Its time ran out."),
  by: "clock"
})

/** The facts for the answers that are new. A request is answered once: the same answer again changes nothing. */
export const newAnswers = Effect.fnUntraced(function* (
  { state, now }: Writer,
  answers: ReadonlyArray<readonly [string, Answer]>,
  { actor, parent }: Start
): Effect.fn.Return<Array<FactOf<"Answered">>, InvalidInput> {
  const facts: Array<FactOf<"Answered">> = []
  for (const [id, answer] of answers) {
    const open = state.requests.get(id)
    const earlier = state.answers.get(id)
    const isLate = open ? hasLapsed(open.request, now()) : earlier?.by === "clock" && canLapse(earlier.asked.request)
    // What a parent hands down, it has checked and recorded in time.
    if (parent !== undefined) facts.push({ _tag: "Answered", request: id, answer, actor: parent.actors.get(id) })
    else if (isLate && answer._tag !== "Deny") {
      return yield* new InvalidInput({ reason: "lapsed", message: `Request ${id} has lapsed, and takes no answer.` })
    } else if (open !== undefined) {
      yield* checkAnswer(open.request, answer)
      facts.push({ _tag: "Answered", request: id, answer, actor })
    } else if (earlier === undefined) {
      const known = Array.from(state.requests.keys()).join(", ") || "none"
      return yield* unknownAnswer(`Session ${state.session} has no open request ${id}. Its open requests: ${known}.`)
    } else if (!isLate && canonicalJson(earlier.answer) !== canonicalJson(answer)) {
      return yield* unknownAnswer(`Request ${id} was already answered differently.`)
    }
  }
  return facts
})

/** The answer that needs nobody: a grant for the session, a signal that has come, or the clock. */
const automatic = ({ state, now }: Writer, { request, agent, forced }: OpenRequest): FactOf<"Answered"> | undefined => {
  const fact = { _tag: "Answered", request: request.request } as const
  if (hasLapsed(request, now())) return lapse(request)
  if (isGate(request) && !isInChild(request.request)) {
    return !forced && isGranted(state, agent, request.name)
      ? { ...fact, answer: Answer.allow(), by: "grant" }
      : undefined
  }
  const payload = request.kind === "signal" ? state.signals.get(request.message ?? "")?.[0] : undefined
  if (payload !== undefined) return { ...fact, answer: Answer.reply(payload), by: "signal" }
  if (request.wakeAt === undefined || request.wakeAt > now()) return undefined
  const answer = request.kind === "sleep" ? Answer.reply(null) : Answer.deny("The wait timed out.")
  return { ...fact, answer, by: "clock" }
}

export const settle = (work: Work, open: OpenRequest, ask: boolean): Effect.Effect<void, WriteError | InvalidInput> =>
  Effect.suspend(() => {
    const { journal } = work
    const { lock, declined } = work.approver
    const { request } = open
    if (!journal.state.requests.has(request.request)) return Effect.void
    const fact = automatic(journal, open)
    if (fact !== undefined) {
      // Staged in this very step, or another call could take the same signal.
      journal.stage([fact])
      return journal.record()
    }
    const approver = Context.getOption(work.services, Approver)
    if (!ask || Option.isNone(approver) || !needsPerson(request) || declined.has(request.request)) return Effect.void
    return Effect.gen(function* () {
      // The person may have allowed this tool for the session while we waited for them.
      yield* settle(work, open, false)
      if (!journal.state.requests.has(request.request)) return
      const asking = approver.value.ask({ ...request, session: journal.state.session })
      const given = yield* request.wakeAt === undefined
        ? asking
        : Effect.map(Effect.timeoutOption(asking, request.wakeAt - journal.now()), Option.flatten)
      if (hasLapsed(request, journal.now())) return yield* journal.record([lapse(request)])
      if (Option.isNone(given)) declined.add(request.request)
      else {
        const answer = yield* toAnswer(given.value)
        yield* checkAnswer(request, answer)
        yield* journal.record([{ _tag: "Answered", request: request.request, answer }])
      }
    }).pipe(lock.withPermits(1))
  })

/** Answers what it can of the requests that a call waits on. With `ask`, that includes asking the approver. */
export const settleRequests = (
  work: Work,
  call: CallState,
  ask: boolean
): Effect.Effect<void, WriteError | InvalidInput> =>
  Effect.forEach(requestsOf(work.journal.state, call), (open) => settle(work, open, ask), { discard: true })

/** The same for a workflow, which takes one signal at a time: its race may leave the next one to a later wait. */
export const settleFlowRequests = Effect.fnUntraced(function* (
  work: Work,
  call: CallState
): Effect.fn.Return<void, WriteError | InvalidInput> {
  const { state } = work.journal
  for (const open of requestsOf(state, call)) {
    if (open.request.kind === "signal" && automatic(work.journal, open)?.by === "signal")
      return yield* settle(work, open, false)
  }
  const { size } = state.requests
  yield* settleRequests(work, call, false)
  // A person is asked only when no branch can go on without them.
  if (state.requests.size === size) yield* settleRequests(work, call, true)
})

/** The step's calls that wait for an answer which this run cannot give. Passing them over keeps one answer cheap among many. */
export const stuckCalls = ({ journal, services }: Work): ReadonlySet<string> => {
  const { calls, requests } = journal.state
  const hasApprover = Option.isSome(Context.getOption(services, Approver))
  const stuck = new Set<string>()
  const movable: Array<string> = []
  for (const open of requests.values()) {
    const id = outermostOf(open.holder)
    const call = calls.get(id)
    const waits = call?.phase === "paused" || call?.gate === open
    const mayEnd = open.request.wakeAt !== undefined || (hasApprover && needsPerson(open.request))
    if (waits && !mayEnd && automatic(journal, open) === undefined) stuck.add(id)
    else movable.push(id)
  }
  for (const id of movable) stuck.delete(id)
  return stuck
}
