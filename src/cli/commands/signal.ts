import * as Effect from "effect/Effect"
import * as Session from "../../run/Session.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { plain } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["ID", "NAME"],
  flags: { payload: Flag.json("What the waiting tool is given; by default, null"), actor: Flag.actor, store },
  run: ([session, name], flags) =>
    Effect.gen(function* () {
      yield* withStore(flags, Session.signal(session, name, flags.payload, { actor: flags.actor }))
      const text = `The signal ${name} is sent. A turn of session ${session} that waits for it can be resumed.`
      yield* Screen.result(flags.json, { session, name }, plain(text))
    })
})
