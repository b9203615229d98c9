import * as Effect from "effect/Effect"
import { createHash, randomUUID } from "node:crypto"
import {
  Handoff,
  InvalidInput,
  InvalidState,
  NoSuchSession,
  type RunError,
  TurnCancelled,
  WorkspaceMismatch
} from "../domain/Errors.js"
import type { Fact, FactOf } from "../domain/Fact.js"
import { canonicalJson } from "../domain/Json.js"
import type { Content } from "../domain/Message.js"
import { closeCalls } from "../journal/cancel.js"
import { doubtsBelow } from "../journal/children.js"
import { endCall, turnEnded, unknownOutcome } from "../journal/closing.js"
import { isClosed, isWithin, openCalls, type State, summaryOf, turnOf, type TurnState } from "../journal/State.js"
import { newAnswers } from "./answers.js"
import { blockedBy, clearDoubts } from "./doubt.js"
import { denial } from "./gate.js"
import { adopt, screen } from "./prepare.js"
import { decodeInput } from "./reply.js"
import type { Start, Turn } from "./Turn.js"

/** A turn that is ready to be driven, one that was stopped at its very start, or one whose result stands already. */
export type Begun =
  | { readonly _tag: "Ready"; readonly isNew: boolean }
  | { readonly _tag: "Stopped"; readonly error: RunError }
  | { readonly _tag: "Past"; readonly turn: TurnState }

type Prompt = NonNullable<Start["prompt"]>
type RunFields = Omit<FactOf<"TurnResumed">, "_tag">

export const digestOf = (input: ReadonlyArray<Content>): string =>
  createHash("sha256").update(canonicalJson(input)).digest("base64url")

/** The turn that has used this prompt's key, if one has. */
export const keyedTurn = (
  state: State,
  { key, input, owner }: Prompt
): Effect.Effect<TurnState | undefined, InvalidInput | InvalidState> => {
  if (state.seq > 0 && owner !== undefined && owner !== state.owner) {
    return new InvalidState({ reason: "exists", message: `Session ${state.session} exists, and has another owner.` })
  }
  const keyed = key === undefined ? undefined : state.keys.get(key)
  return keyed === undefined || keyed.digest === digestOf(input)
    ? Effect.succeed(keyed)
    : new InvalidInput({ reason: "key-reused", message: `The key ${key} was used with other input.` })
}

const startTurn = (turn: Turn, start: Start, prompt: Prompt, fields: RunFields): Effect.Effect<Begun, RunError> =>
  Effect.gen(function* () {
    const { state, ledger } = turn
    const { session } = state
    const { key, history, owner } = prompt
    if (state.seq > 0 && (prompt.create || history !== undefined)) {
      return yield* new InvalidState({ reason: "exists", message: `Session ${session} exists already.` })
    }
    const last = turnOf(state)
    if (last.status === "suspended") {
      return yield* new InvalidState({ reason: "suspended", message: `Session ${session} has a suspended turn.` })
    }
    const { tell } = ledger
    if (!isClosed(state)) {
      // What closes the last turn is no part of this one's events.
      ledger.tell = undefined
      yield* clearDoubts(turn)
      const below = yield* doubtsBelow(turn.store, state)
      if (below.length > 0) return yield* blockedBy(session, below)
    }

    // A new session's owner is not in its state yet.
    const event = { steered: false, turn: last.number + 1, owner: state.owner ?? owner }
    const verdict = yield* screen(turn, prompt.input, event)
    if (!isClosed(state)) {
      yield* closeCalls(turn.store, ledger, "A new prompt ended the turn")
      const message = `A new prompt ended the turn of session ${session}.`
      const superseded = new TurnCancelled({ superseded: true, message })
      if (last.status === "running") ledger.stage([turnEnded("cancelled", superseded)])
      ledger.tell = tell
    }
    if (state.seq === 0) {
      const { session: parent, depth } = start.parent ?? {}
      ledger.stage([{ _tag: "SessionStarted", nonce: randomUUID(), owner, parent, depth, history }])
    }
    const { input = prompt.input, ...rest } = verdict
    ledger.stage([
      { _tag: "TurnStarted", ...fields, input, ...(key !== undefined && { key, digest: digestOf(prompt.input) }) }
    ])
    return yield* Effect.match(adopt(turn, rest), {
      onSuccess: (): Begun => ({ _tag: "Ready", isNew: true }),
      onFailure: (error): Begun => ({ _tag: "Stopped", error })
    })
  })

/** Checks that each open call can still run. One that cannot may yet be denied, and these facts end it. */
const checkCalls = (turn: Turn, { parent }: Start, answers: ReadonlyArray<FactOf<"Answered">>) =>
  Effect.gen(function* () {
    const { state } = turn
    const facts: Array<Fact> = []
    for (const call of openCalls(state)) {
      if (call.parent !== undefined) continue
      const tool = turn.agent.tools.get(call.name)
      const own = answers.filter(({ request }) => isWithin(state.requests.get(request)?.holder ?? "", call.id))
      const verdict = own.find(({ request }) => request === call.id)?.answer ?? call.verdict
      const changed = verdict?._tag === "Allow" ? verdict.input : undefined
      const issues =
        tool &&
        (yield* Effect.match(decodeInput(turn, tool, changed ?? call.input), {
          onFailure: (all) => all,
          onSuccess: () => []
        }))
      if (issues?.length === 0) continue
      const denied = [verdict, ...own.map(({ answer }) => answer)].find((answer) => answer?._tag === "Deny")
      if (denied !== undefined) {
        const result = call.began ? unknownOutcome("The call was denied when it had begun.") : denial(denied.reason)
        facts.push(...endCall(state, call, result))
      } else if (issues !== undefined && changed !== undefined && !call.began) {
        // An answer that is recorded, here or in a parent, cannot be taken back, so the model is shown the issues.
        if (parent !== undefined || verdict === call.verdict) continue
        const message = `The changed input of ${call.id} does not fit ${call.name}: ${issues.join("; ")}.`
        return yield* new InvalidInput({ reason: "unknown-answer", message })
      } else {
        const why =
          issues === undefined ? "the agent no longer has" : `no longer takes its input (${issues.join("; ")})`
        return yield* new InvalidState({
          reason: "incompatible",
          message: `Call ${call.id} is for the tool ${call.name}, which ${why}.`
        })
      }
    }
    return facts
  })

const isDue = ({ state, ledger, inbox }: Turn): boolean => {
  const { status, wakeAt = Infinity } = summaryOf(state)
  return status === "running" || wakeAt <= ledger.now() || (status === "suspended" && inbox.unread.length > 0)
}

const resumeTurn = (turn: Turn, start: Start, fields: RunFields): Effect.Effect<Begun, RunError> =>
  Effect.gen(function* () {
    const { state, ledger } = turn
    // A parent hands down every answer that it has, also to requests that the child has since settled by itself.
    const offered = Object.entries(start.answers ?? {}).filter(([id]) => !start.parent || state.requests.has(id))
    const given = offered.map(([id]) => id)
    const answers = yield* newAnswers(state, Object.fromEntries(offered))
    // An answer that comes twice gets the result that it led to.
    const answered = answers.length === 0 ? state.answers.get(given[0] ?? "")?.turn : undefined
    if (answered !== undefined && isClosed(state, answered)) return { _tag: "Past", turn: answered }
    if (isClosed(state) || (start.onlyIfDue && !isDue(turn))) {
      return yield* new InvalidState({
        reason: "nothing-to-resume",
        message: `Session ${state.session} has no turn to resume.`
      })
    }
    if (start.prompt === undefined && start.answers !== undefined && given.length === 0 && state.requests.size > 0) {
      const open = Array.from(state.requests.keys()).join(", ")
      return yield* new InvalidInput({ reason: "missing-answer", message: `No answer was given for ${open}.` })
    }
    const endings = yield* checkCalls(turn, start, answers)
    // Those who follow a turn that is taken over have been told of its calls.
    const untold = start.onlyIfDue && turnOf(state).status === "running" ? [] : openCalls(state)
    ledger.stage([{ _tag: "TurnResumed", ...fields }])
    ledger.announce(untold.map(({ id, name, input }) => ({ _tag: "ToolCalled", call: id, name, input })))
    yield* ledger.record([...answers, ...endings])
    return { _tag: "Ready", isNew: false }
  })

/** A failure that the same input would only meet again is the turn's result. Any other turn that is open goes on. */
const stands = (state: State, turn: TurnState): boolean =>
  isClosed(state, turn) ||
  (turn.status === "failed" && turn.error?.retryable === false && turn.error._tag !== "ResumeReplayBlocked")

/** Decides what a prompt or a resume means for the session as it is, and stages the turn's start. */
export const begin = (turn: Turn, start: Start): Effect.Effect<Begun, RunError | NoSuchSession> =>
  Effect.gen(function* () {
    const { state } = turn
    const { session, prompt, maxSteps, deadlineMs, providerOptions } = start
    if (prompt === undefined && state.seq === 0) {
      return yield* new NoSuchSession({ session, message: `There is no session ${session}.` })
    }
    const keyed = prompt && (yield* keyedTurn(state, prompt))
    const workspace = (yield* turn.sandbox.workspace(session)) || undefined
    if (workspace !== undefined && state.workspace !== undefined && workspace !== state.workspace) {
      const message = `Session ${session} belongs to the workspace ${state.workspace}, not to ${workspace}.`
      return yield* new WorkspaceMismatch({ workspace, sessionWorkspace: state.workspace, message })
    }
    const fields = { agent: turn.agent.manifest.name, workspace, maxSteps, deadlineMs, providerOptions }
    if (prompt !== undefined && keyed === undefined) return yield* startTurn(turn, start, prompt, fields)
    // A parent that is resumed wants its child to try again, whatever stopped it.
    if (keyed !== undefined && (start.parent ? isClosed : stands)(state, keyed)) return { _tag: "Past", turn: keyed }
    if (keyed !== undefined && keyed.prompted === fields.agent && keyed.agent !== fields.agent) {
      const explanation = "It has the turn that this key began."
      return yield* new Handoff({ agent: keyed.agent, explanation, message: `The turn was handed to ${keyed.agent}.` })
    }
    return yield* resumeTurn(turn, start, fields)
  })
