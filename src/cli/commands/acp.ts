import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { mapMembers } from "../../agent/members.js"
import * as Acp from "../../server/acp/Acp.js"
import { replyTo } from "../answers.js"
import { changeOf } from "../change.js"
import * as Command from "../Command.js"
import * as Setup from "../Setup.js"
import * as Turn from "../Turn.js"

const { directory, ...flags } = Turn.flags

export const command: Command.Command = Command.make({
  args: [],
  flags,
  run: (_, flags) =>
    Acp.stdio((directory, servers) =>
      Effect.gen(function* () {
        const setup = yield* Setup.make({ ...flags, directory })
        const connections = yield* Effect.forEach(servers, (server) =>
          Effect.flatMap(
            Effect.promise(() => import("../../tools/Mcp.js")),
            (Mcp) => Mcp.connect(server)
          ).pipe(
            Effect.tapError(({ message }) => Effect.logWarning(message)),
            Effect.option
          )
        )
        const added = Effect.forEach(connections, (one) => (one._tag === "Some" ? one.value.tools : Effect.succeed([])))
        return {
          directory: setup.directory,
          // The workspace may name the same server as the editor.
          agent: Effect.zipWith(setup.latest, added, ([agent], tools) =>
            mapMembers(agent, (member) => ({
              ...member,
              tools: [
                ...member.tools,
                ...tools.flat().filter(({ name }) => !member.tools.some((own) => own.name === name))
              ]
            }))
          ),
          services: yield* Layer.build(setup.layer),
          expand: setup.expand,
          answerBySettings: Turn.approverOf(setup).ask,
          changeOf: (request) => changeOf(setup.agents[0], setup.files, request),
          replyTo
        } satisfies Acp.Project
      })
    )
})
