import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { InvalidInput, TurnCancelled } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import type { EncodedReport } from "../domain/Report.js"
import { Answer } from "../domain/Request.js"
import { cancel } from "../run/session/control.js"
import { Approver, type ApproverService } from "../services/Approver.js"
import { Store } from "../services/Store.js"
import type { Typed } from "./Command.js"
import * as Events from "./Events.js"
import { Advised } from "./failure.js"
import * as Flag from "./Flag.js"
import * as Interrupts from "./Interrupts.js"
import * as Setup from "./Setup.js"
import * as Keyboard from "./terminal/Keyboard.js"
import * as Screen from "./terminal/Screen.js"
import { counted, jsonLine, plain, seconds, spending } from "./terminal/text.js"
import { Transcript } from "./terminal/Transcript.js"

/** The flags of `run` and `resume`. */
export const flags = {
  ...Setup.flags,
  approve: Flag.choice(["ask", "always", "never"], "WHEN", "ask (the default), always or never"),
  "max-steps": Flag.count(1, "The most model replies in a turn; by default, 100"),
  deadline: Flag.duration("The most time that a turn may run, as in 10m")
}

/** The flags that a printed command repeats. With `--trust`, it would accept files that have changed since. */
export const repeated: ReadonlyArray<string> = Object.keys(flags).filter((flag) => flag !== "trust")

/** A session, and how its turns are run and shown. */
export interface Host {
  readonly setup: Setup.Setup
  readonly session: string
  readonly flags: Flag.Values<typeof flags> & { readonly json: boolean }
  readonly typed: Typed
}

export const boundsOf = ({ flags }: Host): { maxSteps: number | undefined; deadline: number | undefined } => ({
  maxSteps: flags["max-steps"],
  deadline: flags.deadline
})

export const approverOf = (setup: Setup.Setup): ApproverService => ({
  ask: (request) => {
    if (request.kind === "approval" && setup.settings.approve === "always") return Effect.succeedSome(Answer.allow())
    if (request.kind === "approval" && setup.settings.approve === "never") {
      return Effect.succeedSome(Answer.deny("This run allows no call that needs approval."))
    }
    if (!Keyboard.isPresent()) return Effect.succeedNone
    return Effect.flatMap(
      Effect.promise(() => import("./terminal/person.js")),
      (person) => person.ask(setup.agent, setup.files, request)
    )
  }
})

/** The first Ctrl-C cancels the turn. This fails if there is no turn yet to cancel, or at a second Ctrl-C. */
const cancelOnInterrupt = (session: string, hasStarted: () => boolean) =>
  Effect.gen(function* () {
    yield* Interrupts.next
    if (!hasStarted()) return yield* new TurnCancelled({ message: "The turn was cancelled before it began." })
    // A turn is announced just before it is stored, so one try could find nothing to cancel.
    const cancelling = Effect.forever(Effect.zipRight(Effect.ignore(cancel(session)), Effect.sleep(100)))
    yield* Effect.raceFirst(cancelling, Interrupts.next)
    return yield* new TurnCancelled({
      message: `The turn of session ${session} was stopped before it could be closed.`,
      remedy: "Close it with `surefoot cancel`, or resume it."
    })
  })

const transcriptOf = ({ setup }: Host): Transcript => {
  // With typed output, stdout holds that and nothing else.
  const isResult = setup.agent.output === undefined
  return new Transcript({
    ...Screen,
    text: isResult ? Screen.write : Screen.aside,
    line: Screen.note,
    streams: (isResult ? process.stdout : process.stderr).isTTY
  })
}

/** A forgotten `--agent` must not give a session the coding agent's tools, without that module's hooks. */
const checkAgent = ({ session, flags, setup }: Host) =>
  Effect.gen(function* () {
    if (flags.agent !== undefined) return
    const [listed] = (yield* (yield* Store).list({ session }, { limit: 1 })).items
    if (listed === undefined || listed.agent === setup.agent.name) return
    return yield* new InvalidInput({
      reason: "options",
      message: `Session ${session} belongs to the agent ${listed.agent}, not to ${setup.agent.name}.`,
      remedy: "Give that agent's module with --agent."
    })
  })

/** Runs one turn and shows it. When it fails, the failure says how to go on. */
export const show = (
  host: Host,
  events: Stream.Stream<RunEvent, unknown, Setup.Services>,
  options: { readonly namesSession: boolean } = { namesSession: true }
): Effect.Effect<void, Advised, Setup.Services> =>
  Effect.gen(function* () {
    const { session, flags, setup } = host
    const began = yield* Clock.currentTimeMillis
    const transcript = flags.json ? undefined : transcriptOf(host)
    let started = false
    let report: EncodedReport | undefined

    const shown = Stream.runForEachChunk(events, (batch) => {
      for (const event of batch) {
        started ||= event._tag === "TurnStarted"
        if (event._tag === "TurnEnded") report = event.report
        transcript?.show(event)
      }
      return transcript ? Screen.drained : Events.print(batch)
    })
    const exit = yield* Effect.exit(
      Effect.raceFirst(
        Effect.zipRight(checkAgent(host), transcript ? Screen.spinning(shown, transcript.activities) : shown),
        cancelOnInterrupt(session, () => started)
      ).pipe(Effect.provideService(Approver, approverOf(setup)))
    )

    // A run that was refused has the report of an earlier one.
    if (transcript && report && (started || exit._tag === "Success")) {
      if (setup.agent.output && report.output !== undefined) yield* Screen.print(jsonLine(report.output))
      const time = seconds((yield* Clock.currentTimeMillis) - began)
      const name = options.namesSession ? [plain(session)] : []
      Screen.note(Screen.paint("dim", [counted(report.steps, "step"), ...spending(report), time, ...name].join(" · ")))
    }
    if (exit._tag === "Success") {
      if (transcript === undefined || report === undefined || flags.workspace === undefined) return
      const { outcomeOf } = yield* Effect.promise(() => import("./workspace/choice.js"))
      for (const line of yield* outcomeOf(flags.workspace, report, host.typed)) Screen.note(line)
      return
    }
    const failure = Cause.squash(exit.cause)
    const { adviceAfter } = yield* Effect.promise(() => import("./advice.js"))
    return yield* Effect.fail(new Advised(failure, yield* adviceAfter(host, failure)))
  })
