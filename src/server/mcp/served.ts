import type { CallToolResult, Tool as Listed } from "@modelcontextprotocol/server"
import * as Effect from "effect/Effect"
import type { InvalidAgent } from "../../domain/Errors.js"
import { canonicalJson, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { type CallResult, shownOf } from "../../domain/Result.js"
import * as Agent from "../../agent/Agent.js"
import { describesObject } from "../../agent/compile.js"
import type { Tool } from "../../agent/Tool.js"
import type { ProviderService } from "../../services/Provider.js"

/** One tool that a client sees, and the agent whose turn does its work. */
export interface ServedTool<R> {
  readonly listed: Listed
  readonly agent: Effect.Effect<Agent.Agent<unknown, unknown, R>>
  /** Stands in for the model when a tool is served by itself. */
  readonly provider?: (input: JsonObject) => ProviderService
  /** For a workflow, the input that these arguments give it. */
  readonly inputOf?: (input: JsonObject) => Json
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

/** Makes one call and then stops, so that the call is a turn like any other. */
const providerCalling =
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

export const ofTool = <R>(tool: Tool<unknown, R>): Effect.Effect<ReadonlyArray<ServedTool<R>>, InvalidAgent> => {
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
      provider: providerCalling(name)
    }))
  )
}

/** A client checks every result against this, so a team has one only if all its members have the same. */
const outputSchemaOf = ({ output, members = [] }: Agent.Manifest) =>
  output?.type === "object" && members.every((member) => canonicalJson(member.output ?? null) === canonicalJson(output))
    ? { outputSchema: asSchema(output) }
    : {}

/** A client's arguments are an object, so any other input travels as `{ value }`. */
const ofWorkflow = <R>(
  agent: ServedTool<R>["agent"],
  manifest: Agent.Manifest,
  { input, description }: NonNullable<Agent.Manifest["workflow"]>
): ServedTool<R> => {
  const { name } = manifest
  const { $defs, ...value } = input
  const isObject = describesObject(input)
  const wrapped = { properties: { value }, additionalProperties: false, ...($defs && { $defs }) }
  return {
    listed: {
      name,
      description: description ?? `Run the workflow ${name}, and get its output.`,
      inputSchema: asSchema({ type: "object", ...(isObject ? input : wrapped) }),
      ...outputSchemaOf(manifest)
    },
    agent,
    inputOf: (given) => (isObject || Object.keys(given).some((key) => key !== "value") ? given : (given.value ?? null))
  }
}

export const ofAgent = <R>(agent: ServedTool<R>["agent"]): Effect.Effect<ServedTool<R>, InvalidAgent> =>
  Effect.map(Effect.flatMap(agent, Agent.check), (manifest) =>
    manifest.workflow
      ? ofWorkflow(agent, manifest, manifest.workflow)
      : {
          listed: {
            name: manifest.name.replace(/[^\w-]+/g, "_").slice(0, 64),
            description: `Give a task to the agent ${manifest.name}, and get its answer.`,
            inputSchema: {
              type: "object",
              properties: {
                prompt: { type: "string", description: "The task, with all that the agent needs to know" },
                session: { type: "string", description: "The session of an earlier answer, to continue it" }
              },
              required: ["prompt"],
              additionalProperties: false
            },
            ...outputSchemaOf(manifest)
          },
          agent
        }
  )
