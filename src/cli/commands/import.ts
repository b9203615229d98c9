import * as Effect from "effect/Effect"
import { maxArchiveBytes } from "../../archive/Archive.js"
import * as Session from "../../run/Session.js"
import { restore } from "../../run/session/transfer.js"
import * as Location from "../../stores/Location.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { readText } from "../readText.js"
import { store } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { plain } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["FILE"],
  flags: {
    as: Flag.text("ID", "The id to give it; by default, its own"),
    all: Flag.toggle("FILE holds a whole store, and this one is empty"),
    store
  },
  run: ([file], flags) =>
    Effect.gen(function* () {
      if (flags.all) {
        if (flags.as !== undefined) return yield* Command.misuse("import", "--as", "Give --all or --as, not both.")
        return yield* (yield* Effect.promise(() => import("../wholeStore.js"))).importAll(file, flags)
      }
      const options = { as: flags.as }
      const source = "Standard input"
      const session = yield* Effect.provide(
        file === "-"
          ? restore(yield* readText(source, maxArchiveBytes / 2 ** 20, () => process.stdin), source, options)
          : Session.import(file, options),
        Location.layer(flags.store)
      )
      yield* Screen.result(flags.json, { session }, plain(session))
    })
})
