import * as Effect from "effect/Effect"
import * as Session from "../../run/Session.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { plain } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["ID"],
  flags: {
    turn: Flag.count(1, "The last turn to copy; by default, the last that is closed"),
    as: Flag.text("ID", "The copy's id; by default, a random one"),
    store
  },
  run: ([original], flags) =>
    Effect.flatMap(withStore(flags, Session.fork(original, { turn: flags.turn, as: flags.as })), (session) =>
      Screen.result(flags.json, { session }, plain(session))
    )
})
