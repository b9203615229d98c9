import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import { EmptyPrompt } from "../../domain/Errors.js"
import { maxContent } from "../../agent/input.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { readText } from "../readText.js"
import * as Setup from "../Setup.js"
import * as Keyboard from "../terminal/Keyboard.js"
import * as Turn from "../Turn.js"

export const command: Command.Command = Command.make({
  args: ["[PROMPT | -]"],
  flags: { ...Turn.ownFlags, session: Flag.text("ID", "The session to continue, or to create") },
  run: ([given], flags, typed) =>
    Effect.gen(function* () {
      const setup = yield* Setup.make(flags)
      const invocation = { setup, session: flags.session ?? randomUUID(), flags, typed }
      if (given === undefined && !flags.json && Keyboard.isPresent()) {
        const { chat } = yield* Effect.promise(() => import("../chat.js"))
        return yield* Effect.provide(chat(invocation), setup.layer)
      }
      const prompt =
        given === "-" ? yield* readText("Standard input", maxContent / 2 ** 20, () => process.stdin) : given
      if (prompt === undefined || prompt.trim() === "") {
        return yield* new EmptyPrompt({
          remedy: "Give a prompt, or - to read one from standard input. A chat needs a terminal, and no --json."
        })
      }
      yield* Effect.provide(Turn.run(invocation, { input: yield* setup.expand(prompt) }), setup.layer)
    }).pipe(Effect.scoped)
})
