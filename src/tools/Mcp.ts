import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidConfig, McpFailed } from "../domain/Errors.js"
import { durationSetting, invalidSetting } from "../domain/Settings.js"
import type { Connection, Server } from "./mcp/Server.js"

export { toolName } from "./mcp/names.js"
export type { Connection, HttpServer, Server, StdioServer } from "./mcp/Server.js"

/**
 * Starts or reaches an MCP server, on either protocol revision, and lists its tools. A connection that breaks is made
 * again for the next call. Closing the scope ends it, and the server's process with it.
 */
export const connect = (server: Server): Effect.Effect<Connection, McpFailed | InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    const callMillis = yield* durationSetting("timeout", server.timeout ?? "5 minutes")
    const startMillis = yield* durationSetting("startupTimeout", server.startupTimeout ?? "30 seconds")
    if ("url" in server && !(/^https?:\/\//i.test(server.url) && URL.canParse(server.url))) {
      return yield* invalidSetting("url", "must be an http or https URL")
    }
    const { make } = yield* Effect.promise(() => import("./mcp/Connection.js"))
    return yield* make({ server, callMillis, startMillis })
  })
