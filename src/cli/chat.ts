import * as Effect from "effect/Effect"
import { encode, TurnCancelled } from "../domain/Errors.js"
import * as Run from "../run/Run.js"
import { commandLine, credentialNotes } from "./commandLine.js"
import * as Failure from "./failure.js"
import type { Services, Setup } from "./Setup.js"
import * as Keyboard from "./terminal/Keyboard.js"
import * as Screen from "./terminal/Screen.js"
import { columns, oneLine, plain } from "./terminal/text.js"
import * as Turn from "./Turn.js"

const { note, paint } = Screen

/** Runs one turn. A chat outlives a failure, unless no new prompt could follow it. */
const say = (host: Turn.Host, prompt: string) =>
  Effect.gen(function* () {
    const { setup, session } = host
    const expanded = yield* Effect.mapError(setup.expand(prompt), (error) => new Failure.Advised(error, []))
    const events = Run.stream(yield* setup.latest, expanded, { session, ...Turn.boundsOf(host) })
    yield* Turn.show(host, events, { namesSession: false })
  }).pipe(
    Effect.catchAll((advised) => {
      if (advised.failure instanceof TurnCancelled) return Effect.sync(() => note(paint("yellow", "Cancelled.")))
      const { _tag } = encode(advised.failure)
      return ["Suspended", "ResumeReplayBlocked", "InvalidState", "WorkspaceMismatch"].includes(_tag)
        ? Effect.fail(advised)
        : Effect.sync(() => Failure.print(advised.failure))
    })
  )

const help = ({ commands }: Setup): ReadonlyArray<string> => {
  const own = { help: "List these", exit: "Leave, as Ctrl-D does" }
  const all = new Map([
    ...commands.map(({ name, description }) => [name, description] as const),
    ...Object.entries(own)
  ])
  return columns(Array.from(all, ([name, about]) => [`/${oneLine(name, 200)}`, oneLine(about, 70)]))
}

/** Reads prompts from the terminal and runs a turn for each, in one session. */
export const chat = (host: Turn.Host): Effect.Effect<void, Failure.Advised, Services> =>
  Effect.gen(function* () {
    const { setup, session } = host
    note(`${paint("bold", "Surefoot")} ${paint("dim", plain(`· ${setup.settings.model} · ${setup.directory}`))}`)
    note(paint("dim", "Ctrl-C cancels a turn. Ctrl-D leaves. /help lists commands."))
    const history: Array<string> = []
    let hasTurns = false
    while (true) {
      note("")
      const entered = yield* Keyboard.read(`${paint("cyan", "›")} `, history)
      if (entered === Keyboard.ctrlD) break
      if (entered === Keyboard.ctrlC) note(paint("dim", "Ctrl-D leaves."))
      else if (entered.trim() === "/exit") break
      else if (entered.trim() === "/help") for (const line of help(setup)) note(line)
      else if (entered.trim() !== "") {
        yield* say(host, entered)
        hasTurns = true
      }
    }
    if (!hasTurns) return
    const typed = { ...host.typed, directory: setup.directory, session }
    note(paint("dim", "To go on with this chat:"))
    note(`  ${commandLine("run", [], typed, ["session", ...Turn.repeated])}`)
    for (const line of credentialNotes(typed)) note(line)
  })
