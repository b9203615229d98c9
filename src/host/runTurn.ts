import type * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Agent } from "../agent/Agent.js"
import { type NoSuchSession, type RunError, TurnCancelled } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import { cancelled } from "../run/hosted.js"
import * as Run from "../run/Run.js"
import * as Session from "../run/Session.js"
import { current } from "../run/session/inspect.js"
import type { Hooks } from "../services/Hooks.js"
import type { Provider } from "../services/Provider.js"
import type { Sandbox } from "../services/Sandbox.js"
import type { Store } from "../services/Store.js"

/** With `input`, a new turn. Without, the session's open turn goes on. */
export type TurnRequest = Run.ResumeOptions & {
  readonly input?: Run.Input
  readonly key?: string
  readonly context?: unknown
}

/** Whoever a turn is run for. */
export interface Reader {
  /** The turn waits while a batch is being shown. */
  readonly show: (events: Chunk.Chunk<RunEvent>) => Effect.Effect<void>
  /** Succeeds when the reader asks to cancel. It is still shown the events that close the turn. */
  readonly cancelled: Effect.Effect<void>
}

/** Cancels a turn for a host that has no worker, and so compensates a workflow itself. */
export const closeTurn = <E, R>(
  agent: Agent<unknown, E, R>,
  session: string
): Effect.Effect<void, RunError | NoSuchSession | E, Provider | Store | Sandbox | Hooks | R> =>
  Effect.gen(function* () {
    yield* Session.cancel(session)
    if (agent.workflow === undefined || !(yield* current(session)).cancelling) return
    yield* Effect.catchAll(Run.resume(agent, session), (error) =>
      error instanceof TurnCancelled ? Effect.void : Effect.fail(error)
    )
  })

/** Runs a turn for one reader. Once that reader has cancelled, a turn that does not complete is closed, and is `TurnCancelled`. */
export const runTurn = <E, R>(
  agent: Agent<unknown, E, R>,
  session: string,
  { input, ...given }: TurnRequest,
  reader: Reader
): Effect.Effect<void, RunError | NoSuchSession | E, Provider | Store | Sandbox | Hooks | R> =>
  Effect.suspend(() => {
    // The run checks the context against the agent's schema, so its type is left out here.
    const options: Run.ResumeOptions = given
    const events: Stream.Stream<RunEvent, RunError | NoSuchSession | E, Provider | Store | Sandbox | Hooks | R> =
      input === undefined
        ? Run.streamResume(agent, session, options)
        : Run.stream(agent, input, { ...options, session })
    const cancel = Effect.ignore(Session.cancel(session))
    let isCancelled = false
    const cancelling = Effect.gen(function* () {
      yield* reader.cancelled
      isCancelled = true
      // The turn may not be stored yet, so one try could find nothing to cancel.
      return yield* Effect.forever(Effect.zipRight(cancel, Effect.sleep(100)))
    })
    return Effect.raceFirst(Stream.runForEachChunk(events, reader.show), cancelling).pipe(
      Effect.catchIf(
        // It paused or failed before the cancel reached it, and so is still open.
        (error): boolean => isCancelled && !(error instanceof TurnCancelled),
        (cause) => Effect.zipRight(Effect.ignore(closeTurn(agent, session)), cancelled(session, cause))
      )
    )
  })
