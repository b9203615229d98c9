import { expect, it } from "@effect/vitest"
import { Effect, Option, Schema } from "effect"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { Agent, Run } from "surefoot"
import * as Team from "surefoot/team/Team"
import { Scripted } from "surefoot/testing"
import * as Coding from "surefoot/tools/Coding"
import * as Workspace from "surefoot/workspace/Workspace"
import { changeOf } from "../../src/cli/change.js"
import { serve } from "../server/serving.js"
import { given, resultsIn, tool } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"
import { overStreams } from "../support/mcp.js"

const teamOf = (lead, second) =>
  Team.make([
    Agent.make({ ...lead, name: "triage", tools: [Team.handoff("billing", "Pays"), ...(lead.tools ?? [])] }),
    Agent.make({ ...second, name: "billing" })
  ])

const handoff = Scripted.call("transfer_to_billing", { reason: "" })

const callTriage = (client) => Effect.promise(() => client.callTool({ name: "triage", arguments: { prompt: "Go" } }))

it.scopedLive.each(["legacy", { pin: "2026-07-28" }])(
  "over MCP (%j), a team hands off and then gets an approval",
  (mode) =>
    given([handoff, Scripted.call("pay"), "Paid."], function* () {
      let paid = 0
      const pay = tool("pay", () => Effect.sync(() => ++paid), { approval: true })
      const client = yield* overStreams(mode)({ agents: [teamOf({}, { tools: [pay] })] }, () => ({
        action: "accept",
        content: {}
      }))
      expect([(yield* callTriage(client)).content[0].text, paid]).toEqual(["Paid.", 1])
    })
)

it.scopedLive("over MCP, a team declares an output schema only if every member has it", () =>
  given([handoff, "Paid."], function* () {
    const output = Schema.Struct({ done: Schema.Boolean })
    const schemaOf = (client) => Effect.promise(async () => (await client.listTools()).tools[0].outputSchema)
    const same = yield* overStreams("legacy")({ agents: [teamOf({ output }, { output })] })
    expect(yield* schemaOf(same)).toMatchObject({ required: ["done"] })
    const mixed = yield* overStreams("legacy")({ agents: [teamOf({ output }, {})] })
    expect(yield* schemaOf(mixed)).toBeUndefined()
    expect((yield* callTriage(mixed)).content[0].text).toBe("Paid.")
  })
)

it.scopedLive("the client decodes a team's output with the schema of the member that gave it", () =>
  given([handoff, '{"id":"a","cents":"250"}'], function* () {
    const team = teamOf(
      { output: Schema.Struct({ id: Schema.String }) },
      { output: Schema.Struct({ id: Schema.String, cents: Schema.BigInt }) }
    )
    const { client } = yield* serve([team])
    const prompt = client.prompt(team, "Go", { key: "k" })
    expect((yield* prompt).output).toEqual({ id: "a", cents: 250n })
    // A key that was used gives the result alone, with no event that names the member.
    expect((yield* prompt).output).toEqual({ id: "a", cents: 250n })
  })
)

it.scopedLive("a workspace equips every member of a team", () =>
  given([handoff, "Done."], function* (model) {
    const directory = testDirectory()
    writeFileSync(join(directory, "AGENTS.md"), "Answer in French.")
    const workspace = yield* Workspace.open(directory, { settings: { maxSteps: 7 } })
    const team = yield* workspace.equip(teamOf({}, { instructions: "You pay." }))
    yield* Run.prompt(team, "Go")
    expect(model.requests.map(({ instructions }) => instructions)).toEqual([
      expect.stringContaining("Answer in French."),
      expect.stringMatching(/^You pay\..*Answer in French\./s)
    ])
    expect(team.team.members.map(({ maxSteps }) => maxSteps)).toEqual([7, 7])
  })
)

it.effect("a member's write is shown as a diff, unless some member has another tool of that name", () =>
  Effect.gen(function* () {
    const request = { session: "s", request: "c", call: "c", name: "write", input: { path: "a", content: "new" } }
    const hasDiff = (team) => Effect.map(changeOf(team, testDirectory(), request), Option.isSome)
    expect(yield* hasDiff(teamOf({}, { tools: Coding.all }))).toBe(true)
    expect(yield* hasDiff(teamOf({ tools: Coding.all }, { tools: [tool("write", () => Effect.void)] }))).toBe(false)
  })
)

it.effect("a copy of a team with more tools, instructions and an output changes every member", () =>
  given([handoff, Scripted.call("look"), '{"done":true}'], function* (model) {
    const team = teamOf({ instructions: "You sort." }, { instructions: "You pay $&." })
    const copy = {
      ...team,
      tools: [...team.tools, tool("look", () => Effect.succeed("seen"))],
      instructions: `${team.instructions} Be brief.`,
      output: Schema.Struct({ done: Schema.Boolean })
    }
    expect((yield* Run.prompt(copy, "Go")).output).toEqual({ done: true })
    expect(model.requests[1].instructions).toMatch(/^You pay \$&\. Be brief\./)
    expect(resultsIn(model.requests[2]).at(-1)).toEqual({ text: "seen", isError: false })
  })
)

it.effect("a copy of a team that removes or replaces a tool does so in the members that have it", () =>
  Effect.gen(function* () {
    const [pay, erase, own] = ["pay", "erase", "own"].map((name) => tool(name, () => Effect.void))
    const team = teamOf({ tools: [pay, erase] }, { tools: [own, pay, erase] })
    const tools = team.tools.filter((one) => one !== erase).map((one) => ({ ...one, approval: true }))
    const { members } = yield* Agent.check({ ...team, tools })
    expect(members[0].tools.map(({ name, approval }) => [name, approval])).toEqual([
      ["own", "never"],
      ["pay", "always"]
    ])
  })
)

it.effect.each([{ tools: 5 }, { tools: [null] }, { instructions: 5 }, { maxSteps: 0 }])(
  "a copy of a team with %j is InvalidAgent",
  (change) =>
    Effect.map(Effect.flip(Agent.check({ ...teamOf({ instructions: "Sort." }, {}), ...change })), ({ _tag }) =>
      expect(_tag).toBe("InvalidAgent")
    )
)
