import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import {
  BudgetExhausted,
  MaxStepsExceeded,
  type SessionBusy,
  StoreCorrupt,
  type TurnCancelled
} from "../domain/Errors.js"
import { positiveMillis } from "../domain/Settings.js"
import { nextAction } from "../journal/next.js"
import { turnOf } from "../journal/State.js"
import { conclude, type Conclusion } from "./conclude.js"
import { followHandoff } from "./handoff.js"
import { absorb, watchInbox } from "./Inbox.js"
import { prepare } from "./prepare.js"
import { leave, mustLeave } from "./relay.js"
import { step } from "./step.js"
import type { Turn } from "./Turn.js"
import { work } from "./work.js"

const defaultMaxSteps = 100

/** The turn machine. It fails with one of our errors, or with a tool's own. */
const loop = (turn: Turn): Effect.Effect<Conclusion, unknown> =>
  Effect.gen(function* () {
    const current = turnOf(turn.state)
    const maxSteps = current.maxSteps ?? turn.agent.agent.maxSteps ?? defaultMaxSteps
    while (true) {
      yield* absorb(turn)
      switch (nextAction(turn.state, maxSteps)) {
        case "Prepare":
          yield* prepare(turn)
          break
        case "Step":
          if (mustLeave(turn)) return yield* leave(turn)
          yield* step(turn)
          break
        case "Work": {
          const { seq, session } = turn.state
          yield* turn.ledger.flush
          yield* work(turn)
          if (turn.state.seq > seq || turn.inbox.unread.length > 0) break
          // Entries that are each sound can still contradict each other, and the same work would come round for ever.
          const message = `The journal of session ${session} has an open call that can neither run nor wait.`
          return yield* new StoreCorrupt({ reason: "integrity", session, message })
        }
        case "Conclude": {
          const conclusion = yield* conclude(turn)
          if (conclusion !== undefined && turn.inbox.unread.length === 0) return conclusion
          break
        }
        case "GiveUp":
          return yield* new MaxStepsExceeded({
            steps: current.steps,
            message: `The turn has no answer by step ${current.steps}, its last.`
          })
      }
    }
  })

const withHandoffs = (turn: Turn): Effect.Effect<Conclusion, unknown> =>
  Effect.catchAll(loop(turn), (error) => (followHandoff(turn, error) ? withHandoffs(turn) : Effect.fail(error)))

/** What can stop a turn from outside, wherever it is. */
export type Stop = TurnCancelled | BudgetExhausted | SessionBusy

export interface Driven {
  readonly exit: Exit.Exit<Conclusion, unknown>
  readonly stop: Stop | undefined
}

const deadlineOf = ({ state, given: { agent } }: Turn): number | undefined =>
  turnOf(state).deadlineMs ?? (agent.deadline === undefined ? undefined : positiveMillis(agent.deadline))

const overdue = (limit: number, spent: number) =>
  new BudgetExhausted({ reason: "deadline", limit, spent, message: `The turn reached its deadline of ${limit} ms.` })

/** Runs the machine until it ends, or until a cancel, the deadline or the loss of the lease stops it. */
export const drive = (turn: Turn): Effect.Effect<Driven> =>
  Effect.gen(function* () {
    const limit = deadlineOf(turn)
    const { elapsedMs } = turnOf(turn.state)
    if (limit !== undefined && elapsedMs >= limit) {
      return { exit: yield* Effect.exit(overdue(limit, elapsedMs)), stop: undefined }
    }
    let stop: Stop | undefined
    const machine = yield* Effect.fork(withHandoffs(turn))
    const halt = (why: Stop): void => {
      stop ??= why
      machine.unsafeInterruptAsFork(FiberId.none)
    }
    const watchers = [yield* Effect.fork(watchInbox(turn, halt))]
    const { lost } = turn.ledger.journal
    if (lost !== Effect.never)
      watchers.push(yield* Effect.fork(Effect.catchAll(lost, (why) => Effect.sync(() => halt(why)))))
    if (limit !== undefined) {
      watchers.push(yield* Effect.fork(Effect.map(Effect.sleep(limit - elapsedMs), () => halt(overdue(limit, limit)))))
    }
    // The lease must outlast the tools, so an interruption waits here for them to stop.
    const exit = yield* Effect.onExit(Fiber.await(machine), () => Fiber.interruptAll([machine, ...watchers]))
    return { exit, stop }
  }).pipe(Effect.interruptible)
