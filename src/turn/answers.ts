import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { InvalidInput } from "../domain/Errors.js"
import type { FactOf } from "../domain/Fact.js"
import { canonicalJson, toJson } from "../domain/Json.js"
import { Answer, AnswerSchema, type InputRequest, needsPerson } from "../domain/Request.js"
import { checked, maxContent, tooLarge } from "../agent/input.js"
import { type CallState, type OpenRequest, requestsOf, type State } from "../journal/State.js"
import type { WriteError, Writer } from "../journal/Writer.js"
import { Approver } from "../services/Approver.js"
import type { Work } from "./Turn.js"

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

const answering = (request: InputRequest, answer: Answer): Effect.Effect<FactOf<"Answered">, InvalidInput> => {
  const wanted = request.kind === "approval" ? "Allow" : "Reply"
  if (answer._tag !== "Deny" && answer._tag !== wanted) {
    return unknownAnswer(`Request ${request.request} (${request.kind}) takes ${wanted} or Deny, not ${answer._tag}.`)
  }
  // A tool that asks in mid-run has its input already, and a grant would not stop it asking again.
  if (answer._tag === "Allow" && request.request !== request.call && (answer.input ?? answer.forSession)) {
    return unknownAnswer(`Request ${request.request} comes from inside a tool, and takes a plain Allow or Deny.`)
  }
  return Effect.succeed({ _tag: "Answered", request: request.request, answer })
}

/** The facts for the answers that are new. A request is answered once: the same answer again changes nothing. */
export const newAnswers = Effect.fnUntraced(function* (
  state: State,
  answers: Readonly<Record<string, Answer>>
): Effect.fn.Return<Array<FactOf<"Answered">>, InvalidInput> {
  const facts: Array<FactOf<"Answered">> = []
  for (const [id, answer] of Object.entries(answers)) {
    const open = state.requests.get(id)
    const earlier = state.answers.get(id)
    if (open !== undefined) facts.push(yield* answering(open.request, answer))
    else if (earlier === undefined) {
      const known = Array.from(state.requests.keys()).join(", ") || "none"
      return yield* unknownAnswer(`Session ${state.session} has no open request ${id}. Its open requests: ${known}.`)
    } else if (canonicalJson(earlier.answer) !== canonicalJson(answer)) {
      return yield* unknownAnswer(`Request ${id} was already answered differently.`)
    }
  }
  return facts
})

/** The answer that needs nobody: a grant for the session, a signal that has come, or the clock. */
const automatic = (
  { state, now }: Writer,
  { request, holder, forced }: OpenRequest
): FactOf<"Answered"> | undefined => {
  const fact = { _tag: "Answered", request: request.request } as const
  if (request.request === holder) {
    return !forced && state.grants.has(request.name) ? { ...fact, answer: Answer.allow(), by: "grant" } : undefined
  }
  const payload = request.kind === "signal" ? state.signals.get(request.message ?? "")?.[0] : undefined
  if (payload !== undefined) return { ...fact, answer: Answer.reply(payload), by: "signal" }
  if (request.wakeAt === undefined || request.wakeAt > now()) return undefined
  const answer = request.kind === "sleep" ? Answer.reply(null) : Answer.deny("The wait timed out.")
  return { ...fact, answer, by: "clock" }
}

const settle = (work: Work, open: OpenRequest, ask: boolean): Effect.Effect<void, WriteError | InvalidInput> =>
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
      const given = yield* approver.value.ask({ ...request, session: journal.state.session })
      if (Option.isNone(given)) declined.add(request.request)
      else yield* journal.record([yield* answering(request, yield* toAnswer(given.value))])
    }).pipe(lock.withPermits(1))
  })

/** Answers what it can of the requests that a call waits on. With `ask`, that includes asking the approver. */
export const settleRequests = (
  work: Work,
  call: CallState,
  ask: boolean
): Effect.Effect<void, WriteError | InvalidInput> =>
  Effect.forEach(requestsOf(work.journal.state, call), (open) => settle(work, open, ask), { discard: true })
