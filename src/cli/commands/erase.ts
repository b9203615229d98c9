import * as Effect from "effect/Effect"
import * as Erasure from "../../Erasure.js"
import * as Location from "../../stores/Location.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { counted } from "../terminal/text.js"

export const command: Command.Command = Command.make({
  args: ["OWNER"],
  flags: {
    tenant: Flag.text("NAME", "The owner's tenant, if there is one"),
    user: Flag.text("NAME", "The user whose memory to clear, if that is not OWNER"),
    store
  },
  run: ([owner], { json, store, tenant, user }) =>
    Effect.gen(function* () {
      const erased = yield* Effect.provide(
        Erasure.erase({ owner, tenant, memory: user === undefined ? undefined : [{ user }] }),
        Location.layer(store, { create: false })
      )
      if (erased.inOtherTenants > 0) {
        Screen.note(`Left ${counted(erased.inOtherTenants, "session")} of that name in other tenants. See --tenant.`)
      }
      const text = `Erased ${counted(erased.sessions, "session")} and ${counted(erased.facts, "fact")}.`
      yield* Screen.result(json, { ...erased }, text)
    })
})
