import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { InvalidAgent } from "../domain/Errors.js"
import { isJsonArray, isJsonObject, type JsonObject } from "../domain/Json.js"
import { ModelSettings, type ToolSpec } from "../domain/Model.js"
import { maxTimerMillis, positiveMillis } from "../domain/Settings.js"
import { issuesOf } from "../domain/Text.js"
import type * as Agent from "./Agent.js"
import { type AnySchema, type Codec, codecOf } from "./Codec.js"
import type * as Tool from "./Tool.js"

/** An agent as JSON: what a model is shown, and what may run. */
export interface Manifest {
  readonly version: 1
  readonly name: string
  readonly instructions: string
  readonly tools: ReadonlyArray<
    ToolSpec & {
      readonly output?: JsonObject
      readonly sideEffect: Tool.SideEffect
      readonly approval: "always" | "never" | "sometimes"
    }
  >
  readonly output?: JsonObject
  /** For a team: the members after the first. */
  readonly members?: ReadonlyArray<Manifest>
}

export interface CompiledTool {
  readonly tool: Tool.Any
  readonly spec: ToolSpec
  readonly input: Codec
  readonly output: Codec | undefined
  readonly sideEffect: Tool.SideEffect
  readonly timeoutMs: number | undefined
}

/** An agent that has been checked, with its schemas ready and its defaults filled in. */
export interface CompiledAgent {
  readonly agent: Agent.Any
  readonly manifest: Manifest
  readonly settings: ModelSettings
  readonly tools: ReadonlyMap<string, CompiledTool>
  readonly output: Codec | undefined
  /** For a team: every member by name, this agent too. */
  readonly members?: ReadonlyMap<string, CompiledAgent> | undefined
}

/** The tool through which a model without native typed output gives its answer. */
export const answerTool = "final_answer"

/** Marks a tool that stands for an MCP server's, and so may have a name that starts with `mcp__`. */
export const FromMcp: unique symbol = Symbol.for("surefoot/FromMcp")

/** Marks a tool whose call hands the turn to the agent that this field names. */
export const HandsOffTo: unique symbol = Symbol.for("surefoot/HandsOffTo")

export const maxTools = 1024

export const isToolName = (name: string): boolean => /^[A-Za-z_][\w-]{0,63}$/.test(name)

const Count = Schema.Int.pipe(Schema.positive())

/** A bound on time, checked without being converted. */
export const TimeBound = Schema.declare(
  // positiveMillis takes any value, and gives nothing for one that is not a duration.
  (value): value is NonNullable<Agent.Settings["deadline"]> =>
    (positiveMillis(value as number) ?? Infinity) <= maxTimerMillis,
  { message: () => "must be a duration above zero and under 24 days" }
)

const AgentSettings = Schema.Struct({
  ...ModelSettings.fields,
  name: Schema.String.pipe(Schema.pattern(/^\S.{0,127}$/u, { message: () => "must be 1 to 128 characters" })),
  instructions: Schema.optional(Schema.String),
  maxSteps: Schema.optional(Count),
  deadline: Schema.optional(TimeBound),
  concurrency: Schema.optional(Count),
  outputRetries: Schema.optional(Schema.NonNegativeInt),
  tools: Schema.Array(Schema.Unknown).pipe(Schema.maxItems(maxTools, { message: () => `at most ${maxTools} tools` }))
})

const Fn = Schema.declare((value) => typeof value === "function", { message: () => "must be a function" })

const ToolSettings = Schema.Struct({
  name: Schema.String,
  description: Schema.String,
  sideEffect: Schema.optional(
    Schema.Literal("none", "idempotent", "once").annotations({
      message: () => ({ message: 'must be "none", "idempotent" or "once"', override: true })
    })
  ),
  approval: Schema.optional(Schema.Union(Schema.Boolean, Fn)),
  timeout: Schema.optional(TimeBound),
  run: Fn,
  lookup: Schema.optional(Fn)
})

const problemsIn = <A>(schema: Schema.Schema<A>, value: unknown): ReadonlyArray<string> =>
  Either.match(Schema.validateEither(schema, { errors: "all" })(value), {
    onRight: () => [],
    // Each optional field also complains that it is not undefined.
    onLeft: (error) => issuesOf(error).filter((issue) => !issue.includes("Expected undefined"))
  })

const describesObject = (schema: JsonObject): boolean => {
  const members = schema.anyOf ?? schema.oneOf ?? schema.allOf
  return (
    schema.type === "object" ||
    (isJsonArray(members) && members.every((one) => isJsonObject(one) && ("$ref" in one || describesObject(one))))
  )
}

type Report = (code: string, message: string) => undefined

const usable = (schema: AnySchema, report: Report, code: string, what: string): Effect.Effect<Codec | undefined> =>
  Effect.catchAll(codecOf(schema), (why) => Effect.succeed(report(code, `${what} cannot be used: ${why}`)))

const buildTool = (tool: Tool.Any, label: string, report: Report): Effect.Effect<CompiledTool | undefined> =>
  Effect.gen(function* () {
    for (const problem of problemsIn(ToolSettings, tool)) report("tool.invalid", `${label}: ${problem}`)
    if (typeof tool?.name !== "string") return undefined
    const { name } = tool
    if (!isToolName(name)) {
      report("tool.name", `${label}: a name is 1 to 64 letters, digits, _ or -, and starts with a letter or _`)
    } else if (name.startsWith("mcp__") && !(FromMcp in tool)) {
      report("tool.name", `${label}: names that start with mcp__ are kept for MCP servers' tools`)
    }
    const input = yield* usable(tool.input, report, "tool.schema", `${label}: input`)
    const output = tool.output && (yield* usable(tool.output, report, "tool.schema", `${label}: output`))
    if (input === undefined) return undefined
    if (!describesObject(input.jsonSchema)) report("tool.schema", `${label}: input must describe an object`)
    return {
      tool,
      spec: {
        name,
        description: String(tool.description).toWellFormed(),
        input: { type: "object", ...input.jsonSchema }
      },
      input,
      output,
      sideEffect: tool.sideEffect ?? "once",
      timeoutMs: tool.timeout === undefined ? undefined : positiveMillis(tool.timeout)
    }
  })

/** Checks a tool that is used outside an agent's own list. */
export const compileTool = (tool: Tool.Any): Effect.Effect<CompiledTool, InvalidAgent> =>
  Effect.suspend(() => {
    const diagnostics: Array<{ code: string; message: string }> = []
    const built = buildTool(
      tool,
      `tool ${JSON.stringify(tool.name)}`,
      (code, message) => void diagnostics.push({ code, message })
    )
    return Effect.flatMap(built, (result) =>
      result && diagnostics.length === 0
        ? Effect.succeed(result)
        : new InvalidAgent({ diagnostics, message: `${diagnostics.map(({ message }) => message).join("; ")}.` })
    )
  })

const invalid = ({ name }: Agent.Any, diagnostics: InvalidAgent["diagnostics"]) =>
  new InvalidAgent({
    diagnostics,
    message: `The agent ${JSON.stringify(name)} is not valid: ${diagnostics.map(({ message }) => message).join("; ")}.`
  })

const build = (agent: Agent.Any): Effect.Effect<CompiledAgent, InvalidAgent> =>
  Effect.gen(function* () {
    const diagnostics: Array<{ code: string; message: string }> = []
    const report: Report = (code, message) => void diagnostics.push({ code, message })

    for (const problem of problemsIn(AgentSettings, agent)) report("agent.invalid", problem)
    const output = agent.output && (yield* usable(agent.output, report, "output.schema", "output"))

    const tools = new Map<string, CompiledTool>()
    const declared: ReadonlyArray<Tool.Any> = Array.isArray(agent.tools) ? agent.tools : []
    for (const [index, tool] of declared.slice(0, maxTools).entries()) {
      const label = `tool ${typeof tool?.name === "string" ? JSON.stringify(tool.name) : index}`
      const built = yield* buildTool(tool, label, report)
      if (built === undefined) continue
      if (tools.has(tool.name)) report("tool.duplicate", `${label}: another tool has the same name`)
      if (tool.name === answerTool && output) report("tool.name", `${label}: the name is kept for typed output`)
      tools.set(tool.name, built)
    }

    if (diagnostics.length > 0) return yield* invalid(agent, diagnostics)
    const manifest: Manifest = {
      version: 1,
      name: agent.name,
      instructions: (agent.instructions ?? "").toWellFormed(),
      tools: Array.from(tools.values(), ({ spec, output, sideEffect, tool: { approval = false } }) => ({
        ...spec,
        ...(output && { output: output.jsonSchema }),
        sideEffect,
        approval: approval === true ? "always" : approval === false ? "never" : "sometimes"
      })),
      ...(output && { output: output.jsonSchema })
    }
    const { maxOutputTokens, temperature, reasoning, providerOptions } = agent
    return { agent, manifest, settings: { maxOutputTokens, temperature, reasoning, providerOptions }, tools, output }
  })

const buildTeam = (
  first: Agent.Any,
  { members, maxHandoffs }: Agent.Members
): Effect.Effect<CompiledAgent, InvalidAgent> =>
  Effect.gen(function* () {
    const [failures, built] = yield* Effect.partition(members, build)
    const diagnostics = failures.flatMap((failure) => failure.diagnostics)
    const report: Report = (code, message) => void diagnostics.push({ code, message })
    const byName = new Map(built.map((member) => [member.manifest.name, member]))
    if (members.length === 0 || byName.size < built.length || members.some((member) => member?.team)) {
      report("team.invalid", "a team is one or more agents with different names, none of them a team")
    }
    for (const problem of problemsIn(Count, maxHandoffs)) report("team.invalid", `maxHandoffs: ${problem}`)
    for (const { tool } of failures.length > 0 ? [] : built.flatMap(({ tools }) => [...tools.values()])) {
      if (HandsOffTo in tool && !byName.has(String(tool[HandsOffTo]))) {
        report("team.invalid", `tool "${tool.name}" hands off to an agent that is not in the team`)
      }
    }
    const [lead, ...others] = built
    if (lead === undefined || diagnostics.length > 0) return yield* invalid(first, diagnostics)
    const manifest = { ...lead.manifest, members: others.map(({ manifest }) => manifest) }
    return { ...lead, agent: first, manifest, members: byName }
  })

const compiled = new WeakMap<Agent.Any, CompiledAgent>()

/** Checks an agent once; agents do not change. */
export const compile = (agent: Agent.Any): Effect.Effect<CompiledAgent, InvalidAgent> =>
  Effect.suspend(() => {
    const known = compiled.get(agent)
    return known
      ? Effect.succeed(known)
      : Effect.tap(
          agent.team ? buildTeam(agent, agent.team) : build(agent),
          (result) => void compiled.set(agent, result)
        )
  })
