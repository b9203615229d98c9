import * as Effect from "effect/Effect"
import * as Session from "../../run/Session.js"
import { current } from "../../run/session/inspect.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { plain } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["ID"],
  flags: { actor: Flag.actor, store },
  run: ([session], flags) =>
    Effect.gen(function* () {
      const { status, cancelling } = yield* withStore(
        flags,
        Effect.zipRight(Session.cancel(session, { actor: flags.actor }), current(session))
      )
      if (cancelling) {
        const text = `Session ${session} has steps to compensate. A worker or \`surefoot resume\` will do that, and close it.`
        return yield* Screen.result(flags.json, { session, status, cancelling }, plain(text))
      }
      const text = `Session ${session} is ${status}${status === "completed" ? ": there was nothing to cancel" : ""}.`
      yield* Screen.result(flags.json, { session, status }, plain(text))
    })
})
