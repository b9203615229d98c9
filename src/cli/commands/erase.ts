import * as Effect from "effect/Effect"
import * as Erasure from "../../Erasure.js"
import * as Location from "../../stores/Location.js"
import * as Command from "../Command.js"
import { commandLine, credentialNotes } from "../commandLine.js"
import * as Flag from "../Flag.js"
import { store } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { counted } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["OWNER"],
  flags: {
    tenant: Flag.text("NAME", "The owner's tenant; without it, other tenants' sessions stay"),
    user: Flag.text("NAME", "Clear this user's memory instead, named exactly as it is stored"),
    store
  },
  run: ([owner], { json, store, tenant, user }, typed) =>
    Effect.gen(function* () {
      const erased = yield* Effect.provide(
        Erasure.erase({ owner, tenant, memory: user === undefined ? undefined : [{ user }] }),
        Location.layer(store, { create: false })
      )
      if (erased.inOtherTenants > 0) {
        Screen.note(`Left ${counted(erased.inOtherTenants, "session")} of that name in other tenants. See --tenant.`)
      }
      if (erased.factsLeft > 0) {
        Screen.note(
          `Left ${counted(erased.factsLeft, "fact")} of that name, which may be another tenant's. To erase all the same:`
        )
        const again = commandLine("erase", [owner], typed, ["store", "tenant"], [["user", owner]])
        for (const line of [`  ${again}`, ...credentialNotes(typed)]) Screen.note(line)
      }
      const text = `Erased ${counted(erased.sessions, "session")} and ${counted(erased.facts, "fact")}.`
      yield* Screen.result(json, { ...erased }, text)
    })
})
