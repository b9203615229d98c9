import * as Effect from "effect/Effect"
import { encode, TurnCancelled } from "../domain/Errors.js"
import { commandLine, credentialNotes } from "./commandLine.js"
import * as Failure from "./failure.js"
import type { Services, Setup } from "./Setup.js"
import * as Keyboard from "./terminal/Keyboard.js"
import * as Screen from "./terminal/Screen.js"
import { columns, oneLine, plain } from "./terminal/text.js"
import * as Turn from "./Turn.js"

const { note, paint } = Screen

/** Runs one turn. A chat outlives a failure, unless no new prompt could follow it. */
const runPrompt = (invocation: Turn.Invocation, prompt: string) =>
  invocation.setup.expand(prompt).pipe(
    Effect.mapError((error) => new Failure.Advised(error, [])),
    Effect.flatMap((input) => Turn.run(invocation, { input }, { inChat: true })),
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
export const chat = (invocation: Turn.Invocation): Effect.Effect<void, Failure.Advised, Services> =>
  Effect.gen(function* () {
    const { setup, session } = invocation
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
        yield* runPrompt(invocation, entered)
        hasTurns = true
      }
    }
    if (!hasTurns) return
    const typed = { ...invocation.typed, directory: setup.directory, session }
    note(paint("dim", "To go on with this chat:"))
    note(`  ${commandLine("run", [], typed, ["session", ...Turn.repeated])}`)
    for (const line of credentialNotes(typed)) note(line)
  })
