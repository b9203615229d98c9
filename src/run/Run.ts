import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { NoSuchSession, RunError } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import type { Report } from "../domain/Report.js"
import type { Hooks } from "../services/Hooks.js"
import type { Provider } from "../services/Provider.js"
import type { Sandbox } from "../services/Sandbox.js"
import type { Store } from "../services/Store.js"
import type { Agent } from "../agent/Agent.js"
import { compile } from "../agent/compile.js"
import type { Input } from "../agent/input.js"
import type { Tell } from "../journal/Ledger.js"
import { lockstep } from "./lockstep.js"
import { type PromptOptions, promptStart, type ResumeOptions, resumeStart } from "./options.js"
import { failureEvent, launch } from "../turn/launch.js"
import type { Start } from "../turn/Turn.js"

export type { HistoryMessage, Input, InputPart } from "../agent/input.js"
export type { PromptOptions, ResumeOptions } from "./options.js"
export { wake, type WakeOptions } from "./wake.js"

const run = <Output, E, R, Also>(
  agent: Agent<Output, E, R>,
  start: Effect.Effect<Start, RunError>,
  tell?: Tell
): Effect.Effect<Report<Output>, RunError | Also | E, Provider | Store | Sandbox | Hooks | R> =>
  // The turn machine is untyped inside. It adds to RunError only what the agent's tools and output raise, and asks only
  // for their services.
  Effect.zipRight(compile(agent), start).pipe(
    Effect.tapError((error) => tell?.([failureEvent(Cause.fail(error))]) ?? Effect.void),
    Effect.flatMap((checked) => launch(agent, checked, tell))
  ) as Effect.Effect<Report<Output>, RunError | Also | E>

/** Runs one turn to its end. Interrupting it counts as a crash: the turn can be resumed. */
export const prompt = <Output, E, R>(
  agent: Agent<Output, E, R>,
  input: Input,
  options?: PromptOptions
): Effect.Effect<Report<Output>, RunError | E, Provider | Store | Sandbox | Hooks | R> =>
  run<Output, E, R, never>(agent, promptStart(agent, input, options))

/** The same turn as `prompt`, as events. The last is `TurnEnded`, after which a turn that failed fails the stream. */
export const stream = <Output, E, R>(
  agent: Agent<Output, E, R>,
  input: Input,
  options?: PromptOptions
): Stream.Stream<RunEvent, RunError | E, Provider | Store | Sandbox | Hooks | R> =>
  lockstep((tell: Tell) => run<Output, E, R, never>(agent, promptStart(agent, input, options), tell))

/** Goes on with a turn that is suspended, crashed or failed. */
export const resume = <Output, E, R>(
  agent: Agent<Output, E, R>,
  session: string,
  options?: ResumeOptions
): Effect.Effect<Report<Output>, RunError | NoSuchSession | E, Provider | Store | Sandbox | Hooks | R> =>
  run<Output, E, R, NoSuchSession>(agent, resumeStart(session, options))

/** The same as `resume`, as events. */
export const streamResume = <Output, E, R>(
  agent: Agent<Output, E, R>,
  session: string,
  options?: ResumeOptions
): Stream.Stream<RunEvent, RunError | NoSuchSession | E, Provider | Store | Sandbox | Hooks | R> =>
  lockstep((tell: Tell) => run<Output, E, R, NoSuchSession>(agent, resumeStart(session, options), tell))
