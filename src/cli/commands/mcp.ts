import * as Effect from "effect/Effect"
import { existsSync, realpathSync } from "node:fs"
import { version } from "../../domain/Version.js"
import * as McpServer from "../../server/McpServer.js"
import { Approver } from "../../services/Approver.js"
import { variable } from "../../workspace/files/Places.js"
import * as Command from "../Command.js"
import * as Setup from "../Setup.js"
import * as Turn from "../Turn.js"

export const command: Command.Command = Command.make({
  args: [],
  flags: Turn.flags,
  run: (_, flags) =>
    Effect.gen(function* () {
      const { directory = "." } = flags
      const parent = yield* variable("SUREFOOT_WORKSPACE")
      if (!flags["no-discovery"] && existsSync(directory) && parent === realpathSync.native(directory)) {
        const message = "A workspace that starts this server for itself would never stop doing so: add --no-discovery."
        return yield* Command.misuse("mcp", "--no-discovery", message)
      }
      const setup = yield* Setup.make(flags)
      yield* McpServer.stdio({ version, agents: [Effect.map(setup.latest, ([agent]) => agent)] }).pipe(
        Effect.provideService(Approver, Turn.approverOf(setup)),
        Effect.provide(setup.layer)
      )
    }).pipe(Effect.scoped)
})
