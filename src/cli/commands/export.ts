import * as Effect from "effect/Effect"
import * as Session from "../../run/Session.js"
import { archiveOf } from "../../run/session/transfer.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { plain } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["[ID]", "[FILE]"],
  flags: { all: Flag.toggle("Write the whole store, in place of the session ID"), store },
  run: (args, flags) =>
    Effect.gen(function* () {
      if (flags.all && args[1] !== undefined)
        return yield* Command.misuse("export", "ID", "export --all takes only FILE.")
      if (!flags.all && args[0] === undefined) {
        return yield* Command.misuse("export", "ID", "export needs ID, or --all.", "missing")
      }
      const [session, file = "-"] = flags.all ? [undefined, args[0]] : args
      // An archive holds text as the model wrote it, and its checksum forbids escaping it.
      if (file === "-" && process.stdout.isTTY) {
        return yield* Command.misuse("export", "FILE", "export needs FILE, or its output redirected.", "missing")
      }
      if (session === undefined)
        return yield* (yield* Effect.promise(() => import("../wholeStore.js"))).exportAll(file, flags)
      if (file === "-") return Screen.write(yield* withStore(flags, archiveOf(session)))
      yield* withStore(flags, Session.export(session, file))
      yield* Screen.result(flags.json, { session, file }, plain(`Wrote session ${session} to ${file}.`))
    })
})
