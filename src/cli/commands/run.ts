import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import * as Setup from "../Setup.js"
import * as Keyboard from "../terminal/Keyboard.js"
import * as Turn from "../Turn.js"

export const command: Command.Command = Command.make({
  args: ["[PROMPT | -]"],
  flags: { ...Turn.ownFlags, session: Flag.text("ID", "The session to continue, or to create"), name: Turn.nameFlag },
  run: ([given], flags, typed) =>
    Effect.gen(function* () {
      const setup = yield* Turn.choose("run", yield* Setup.make(flags), flags.name)
      const invocation = { setup, session: flags.session ?? randomUUID(), flags, typed }
      if (given === undefined && !setup.agents[0].workflow && !flags.json && Keyboard.isPresent()) {
        const { chat } = yield* Effect.promise(() => import("../chat.js"))
        return yield* Effect.provide(chat(invocation), setup.layer)
      }
      yield* Effect.provide(Turn.run(invocation, { input: yield* Turn.promptOf(setup, given) }), setup.layer)
    }).pipe(Effect.scoped)
})
