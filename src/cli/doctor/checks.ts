import * as Effect from "effect/Effect"
import { textPart } from "../../domain/Message.js"
import * as Model from "../../providers/Model.js"
import * as Session from "../../run/Session.js"
import * as Bubblewrap from "../../sandboxes/Bubblewrap.js"
import * as Container from "../../sandboxes/Container.js"
import * as HostSandbox from "../../sandboxes/Host.js"
import { Provider } from "../../services/Provider.js"
import * as Location from "../../stores/Location.js"
import * as Mcp from "../../tools/Mcp.js"
import type { Settings, Survey } from "../../workspace/Workspace.js"
import { noModel } from "../Setup.js"
import { isAbsent } from "../store.js"
import { counted } from "../terminal/text.js"
import { type Finding, ok, trouble } from "./Finding.js"

type Failure = Parameters<typeof trouble>[1]

const check = (area: string, attempt: Effect.Effect<string, Failure>): Effect.Effect<Finding> =>
  Effect.match(attempt, { onSuccess: (message) => ok(area, message), onFailure: (error) => trouble(area, error) })

/** Only a real request shows that the address, the key and the model's name are all right. */
export const model = ({ model, baseUrl, stallTimeout = "30 seconds" }: Settings): Effect.Effect<Finding> => {
  if (model === undefined) return Effect.succeed(trouble("model", noModel))
  const messages = [{ role: "user", content: [textPart("Say OK.")] }] as const
  const request = { session: "doctor", step: 1, instructions: "", messages, tools: [], maxOutputTokens: 64 }
  return check(
    "model",
    Effect.flatMap(Provider, (provider) => provider.respond(request, () => Effect.void)).pipe(
      Effect.as(`${model} answers`),
      Effect.provide(Model.layer(model, { baseUrl, stallTimeout, retries: 0 }))
    )
  )
}

/** Only creating the default store shows that it can be created. One that is named may be misspelt. */
export const store = (location: string | undefined): Effect.Effect<Finding> =>
  Effect.provide(Session.list({ limit: 1 }), Location.layer(location, { create: location === undefined })).pipe(
    Effect.match({
      onSuccess: () => ok("store", "can be opened and read"),
      onFailure: (error) => trouble("store", error, isAbsent(error) ? "warning" : "problem")
    })
  )

/** Each is tried, but only the one that runs would use is a problem when it fails. */
export const sandboxes = ({ sandbox = "auto" }: Settings): Effect.Effect<ReadonlyArray<Finding>> =>
  Effect.forEach(
    Object.entries({ bubblewrap: Bubblewrap.check, container: Container.check(), host: HostSandbox.check }),
    ([name, attempt]) =>
      Effect.match(attempt, {
        onSuccess: () => ok("sandbox", `${name} works`),
        onFailure: ({ message, remedy }) =>
          trouble("sandbox", { message: `${name}: ${message}`, remedy }, name === sandbox ? "problem" : "warning")
      }),
    { concurrency: "unbounded" }
  )

export const servers = ({ servers }: Survey): Effect.Effect<ReadonlyArray<Finding>> =>
  Effect.forEach(
    servers,
    (server) => {
      const listing = Effect.flatMap(Mcp.connect(server), ({ tools, revision }) =>
        Effect.map(tools, ({ length }) => `${server.name}: ${counted(length, "tool")}, revision ${revision}`)
      )
      return Effect.map(check("mcp", Effect.scoped(listing)), (found) => ({
        ...found,
        file: server.file,
        line: server.line
      }))
    },
    { concurrency: 8 }
  )
