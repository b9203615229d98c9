import type { CallToolResult, Tool as Listed } from "@modelcontextprotocol/server"
import * as Effect from "effect/Effect"
import type { InvalidAgent } from "../../domain/Errors.js"
import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { type CallResult, shownOf } from "../../domain/Result.js"
import * as Agent from "../../agent/Agent.js"
import type { Tool } from "../../agent/Tool.js"
import type { ProviderService } from "../../services/Provider.js"

/** One tool that a client sees, and the agent whose turn does its work. */
export interface Offer<R> {
  readonly listed: Listed
  readonly agent: Effect.Effect<Agent.Agent<unknown, unknown, R>>
  /** It stands in for the model when a tool is served by itself. */
  readonly caller?: (input: JsonObject) => ProviderService
}

export const toMcpResult = ({ output, isError }: CallResult): CallToolResult => {
  const content = shownOf(output).map((part): CallToolResult["content"][number] => {
    if (part.type === "text") return { type: "text", text: part.text }
    if (part.type === "image") return { type: "image", data: part.data, mimeType: part.mediaType }
    const uri = `attachment:${encodeURIComponent(part.name ?? "file")}`
    return { type: "resource", resource: { uri, blob: part.data, mimeType: part.mediaType } }
  })
  const structured = !isError && isJsonObject(output) && output._tag !== "surefoot/Content"
  return { content, ...(structured && { structuredContent: output }), ...(isError && { isError }) }
}

// The manifest's schemas were checked to describe objects.
const asSchema = (schema: Json) => schema as Listed["inputSchema"]

/** Makes one call and then stops, so that the call goes through the same machine as any other. */
const callerOf =
  (name: string) =>
  (input: JsonObject): ProviderService => ({
    model: { provider: "mcp", id: "client" },
    respond: ({ messages }) =>
      Effect.succeed({
        cost: 0,
        ...(messages.some(({ role }) => role === "tool")
          ? { content: [{ type: "text", text: "Done." }], finish: "stop" }
          : { content: [{ type: "call", name, arguments: JSON.stringify(input) }], finish: "calls" })
      })
  })

export const ofTool = <R>(tool: Tool<unknown, R>): Effect.Effect<ReadonlyArray<Offer<R>>, InvalidAgent> => {
  const agent = { name: `mcp/${tool.name}`, tools: [tool], compaction: false }
  return Effect.map(Agent.check(agent), ({ tools }) =>
    tools.map(({ name, description, input, output, sideEffect }) => ({
      listed: {
        name,
        description,
        inputSchema: asSchema(input),
        ...(output?.type === "object" && { outputSchema: asSchema(output) }),
        annotations: { readOnlyHint: sideEffect === "none", idempotentHint: sideEffect !== "once" }
      },
      agent: Effect.succeed(agent),
      caller: callerOf(name)
    }))
  )
}

export const ofAgent = <R>(agent: Offer<R>["agent"]): Effect.Effect<Offer<R>, InvalidAgent> =>
  Effect.map(Effect.flatMap(agent, Agent.check), ({ name, output }) => ({
    listed: {
      name: name.replace(/[^\w-]+/g, "_").slice(0, 64),
      description: `Give a task to the agent ${name}, and get its answer.`,
      inputSchema: {
        type: "object",
        properties: {
          prompt: { type: "string", description: "The task, with all that the agent needs to know" },
          session: { type: "string", description: "The session of an earlier answer, to continue it" }
        },
        required: ["prompt"]
      },
      ...(output?.type === "object" && { outputSchema: asSchema(output) })
    },
    agent
  }))
