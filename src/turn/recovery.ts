import * as Effect from "effect/Effect"
import { encode, InvalidState, type NoSuchSession, type StoreCorrupt, type StoreUnavailable } from "../domain/Errors.js"
import type { FactOf } from "../domain/Fact.js"
import { childrenOf, loadChild } from "../journal/children.js"
import { openCalls, type State, summaryOf } from "../journal/State.js"
import type { Writer } from "../journal/Writer.js"
import type { Store } from "../services/Store.js"
import type { Failure, Recovery, Turn } from "./Turn.js"

type Read<A> = Effect.Effect<A, StoreUnavailable | StoreCorrupt, Store>

/** A number that grows whenever a child of an open call gains something, at any depth. */
const progressBelow = Effect.fnUntraced(function* (
  state: State
): Effect.fn.Return<number, StoreUnavailable | StoreCorrupt, Store> {
  let sum = 0
  for (const session of childrenOf(openCalls(state))) {
    const child = yield* loadChild(state, session)
    if (child !== undefined) sum += child.turn.gainedSeq + (yield* progressBelow(child))
  }
  return sum
})

const attemptsGiven = ({ turn }: State, below: number): number => (below === turn.childProgress ? turn.attempts : 0)

/** How many recoveries of the open turn have begun since it, or a child of it, last gained anything. */
export const attemptsOf = (state: State): Read<number> =>
  state.turn.attempts === 0 ? Effect.succeed(0) : Effect.map(progressBelow(state), (sum) => attemptsGiven(state, sum))

const noProgress = (state: State, attempts: number, { cause }: Recovery): InvalidState => {
  const calls = openCalls(state).map(({ id, name }) => `${id} (${name})`)
  const where = calls.length > 0 ? `in ${calls.join(", ")}` : `at step ${state.turn.steps + 1}`
  const why = cause === undefined ? "Its process died or lost the lease." : cause.message
  const times = attempts === 1 ? "once" : `${attempts} times`
  const message = `Session ${state.session} was recovered ${times}, and made no progress ${where}. ${why}`
  return new InvalidState({ reason: "no-progress", message, cause })
}

/** What a recovery's first entry says, and the error that ends it at once if the turn has had all its attempts. */
export interface Attempted {
  readonly fields: Pick<FactOf<"TurnResumed">, "attempt" | "childProgress">
  readonly stopped: InvalidState | undefined
}

export const nextAttempt = (
  { journal: { state }, services }: Turn,
  recovery: Recovery
): Effect.Effect<Attempted, StoreUnavailable | StoreCorrupt> =>
  Effect.map(Effect.provide(progressBelow(state), services), (below) => {
    const attempts = Math.min(attemptsGiven(state, below), recovery.beforeOutage ?? Infinity)
    return {
      fields: { attempt: attempts + 1, ...(below > 0 && { childProgress: below }) },
      stopped: attempts >= recovery.maxAttempts ? noProgress(state, attempts, recovery) : undefined
    }
  })

/** Takes back the attempt of a recovery that was told to stop, as by a drain or a move to another node. */
export const excuse = (journal: Writer): Effect.Effect<void> =>
  journal.touched && journal.state.turn.attempts > 0
    ? Effect.ignore(journal.commit([{ _tag: "StateSet", state: {}, excused: true }]))
    : Effect.void

/** Whether a resume was refused for what this process lacks. Another process may have it. */
export const cannotResume = (failure: Failure<unknown> | NoSuchSession | undefined): boolean =>
  failure?._tag === "WorkspaceMismatch" ||
  (failure?._tag === "InvalidState" && (failure.reason === "incompatible" || failure.reason === "context"))

/** How long a turn that is due is left to other processes, such as those of a deploy that is under way. */
const stuckAfterMs = 300_000

/** Lists an overdue turn that a waker cannot resume as needing a person. Whoever does resume it takes that back. */
export const reportStuck = (journal: Writer, failure: Failure<unknown> | NoSuchSession): Effect.Effect<void> => {
  const { state } = journal
  if (!cannotResume(failure) || state.turn.stuck !== undefined) return Effect.void
  const dueSince = Math.max(state.at, journal.lease.pending.length > 0 ? 0 : (summaryOf(state).wakeAt ?? 0))
  return journal.now() - dueSince < stuckAfterMs
    ? Effect.void
    : Effect.ignore(journal.commit([{ _tag: "StateSet", state: {}, stuck: encode(failure) }]))
}
