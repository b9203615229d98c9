import * as Effect from "effect/Effect"
import * as Session from "../../run/Session.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { plain } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["ID", "TOOL"],
  flags: { actor: Flag.actor, store },
  run: ([session, tool], flags) =>
    Effect.gen(function* () {
      yield* withStore(flags, Session.revoke(session, tool, { actor: flags.actor }))
      yield* Screen.result(flags.json, { session, tool }, plain(`${tool} needs approval again in session ${session}.`))
    })
})
