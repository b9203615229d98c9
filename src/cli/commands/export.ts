import * as Effect from "effect/Effect"
import * as Session from "../../run/Session.js"
import { archiveOf } from "../../run/session/transfer.js"
import * as Command from "../Command.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { plain } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["ID", "[FILE]"],
  flags: { store },
  run: ([session, file = "-"], flags) =>
    Effect.gen(function* () {
      if (file !== "-") {
        yield* withStore(flags, Session.export(session, file))
        return yield* Screen.result(flags.json, { session, file }, plain(`Wrote session ${session} to ${file}.`))
      }
      // An archive holds text as the model wrote it, and its checksum forbids escaping it.
      if (process.stdout.isTTY) {
        return yield* Command.misuse("export", "FILE", "export needs FILE, or its output redirected.", "missing")
      }
      Screen.write(yield* withStore(flags, archiveOf(session)))
    })
})
