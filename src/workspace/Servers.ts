import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidConfig, McpFailed } from "../domain/Errors.js"
import type { Tool } from "../agent/Tool.js"
import * as Mcp from "../tools/Mcp.js"

/** A workspace's MCP servers together. */
export interface Servers {
  readonly instructions: ReadonlyArray<string>
  /** A server that cannot be reached keeps the tools that it had, whose calls try it again. */
  readonly tools: Effect.Effect<ReadonlyArray<Tool>>
  /** What is wrong with the servers now. */
  readonly notices: () => ReadonlyArray<string>
}

/** Connects to all at once. Only a required server's failure is the caller's. */
export const connect = (
  servers: ReadonlyArray<Mcp.Server>
): Effect.Effect<Servers, McpFailed | InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    const notices = new Map<string, string>()
    const join = (server: Mcp.Server) =>
      Mcp.connect(server).pipe(
        Effect.map((connection) => {
          let known: ReadonlyArray<Tool> = []
          const tools = Effect.match(connection.tools, {
            onSuccess: (tools) => {
              notices.delete(server.name)
              known = tools
              return tools
            },
            onFailure: ({ message }) => {
              notices.set(server.name, message)
              return known
            }
          })
          const { instructions } = connection
          return [{ tools, instructions: instructions.trim() && `# The MCP server ${server.name}\n\n${instructions}` }]
        }),
        Effect.catchIf(
          () => !server.required,
          ({ message }) =>
            Effect.sync(() => {
              notices.set(server.name, `${message}\nIts tools are left out.`)
              return []
            })
        )
      )
    const joined = (yield* Effect.forEach(servers, join, { concurrency: 16 })).flat()
    return {
      instructions: joined.map(({ instructions }) => instructions),
      tools: Effect.map(
        Effect.forEach(joined, ({ tools }) => tools, { concurrency: 16 }),
        (all) => all.flat()
      ),
      notices: () => [...notices.values()]
    }
  })
