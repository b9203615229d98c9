// One input of each kind that has broken a parser. Those that only a limit stops are rows of test/limits.
import { it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Run, Session } from "surefoot"
import * as Rules from "surefoot/hooks/Rules"
import { Scripted } from "surefoot/testing"
import { expect } from "vitest"
import * as Command from "../../src/cli/Command.js"
import * as Flag from "../../src/cli/Flag.js"
import { serve } from "../server/serving.js"
import { agentWith, given, resultsIn, tool } from "../support/agents.js"
import { sealed } from "../support/archive.js"
import { testDirectory } from "../support/directory.js"
import { repository } from "../workspace/repository.js"

const badTag = { type: { toString: 1 } }

it.scopedLive("an object in place of a union's tag is a misfit, from a model, a tool or a client", () =>
  given([{ calls: [{ name: "draw", input: { shape: badTag } }, { name: "show" }] }, "Done."], function* (model) {
    const shape = Schema.Union(...["dot", "line"].map((type) => Schema.Struct({ type: Schema.Literal(type) })))
    const agent = agentWith(
      tool("draw", () => Effect.void, { input: Schema.Struct({ shape }) }),
      tool("show", () => Effect.succeed({ _tag: "surefoot/Content", content: [badTag] }))
    )
    yield* Run.prompt(agent, "Go")
    expect(resultsIn(model.requests[1]).map(({ text }) => text)).toEqual([
      expect.stringContaining("do not fit the tool's schema"),
      expect.stringContaining("toString")
    ])
    const { call } = yield* serve([agent])
    expect((yield* call("POST", "/v1/turns", { input: [badTag] })).status).toBe(400)
  })
)

it.scopedLive("of a query parameter that is given twice, the last counts", () =>
  given([], function* () {
    const { call } = yield* serve([agentWith()])
    expect((yield* call("GET", "/v1/sessions?limit=0&limit=1")).status).toBe(200)
  })
)

it.live("a journal in which a call is its own parent stops the turn", () =>
  given([Scripted.call("mixed")], function* () {
    const lines = readFileSync("test/durable/golden/v1.jsonl", "utf8").split("\n")
    const upToPause = lines.slice(0, 1 + lines.findIndex((line) => line.includes('"CallPaused"')))
    const file = join(testDirectory(), "session.jsonl")
    writeFileSync(
      file,
      sealed(upToPause.map((line) => line.replace('Added","call":"call00003.1', 'Added","call":"call00003')))
    )
    const session = yield* Session.import(file)
    yield* Session.reconcile(session, "call00002", { ran: false }).pipe(Effect.ignore)
    const error = yield* Effect.flip(Run.prompt(agentWith(), "More", { session }))
    expect(error).toMatchObject({ _tag: "StoreCorrupt", reason: "integrity" })
  })
)

it.effect.each([
  ["wrappers and scripts that multiply", "env eval ".repeat(2000)],
  ["substitutions inside each other", "$(".repeat(50_000)],
  ["functions inside each other", "f() ".repeat(29_000)]
])("a command line of %s may be anything, so a rule denies it", ([, command]) =>
  Effect.gen(function* () {
    const hook = yield* Rules.make({ deny: ["bash(git push)"] })
    expect(yield* hook.beforeTool({ name: "bash", input: { command } })).toHaveProperty("deny")
  })
)

it.effect("a long text that starts with a dash is a value where one may stand, and otherwise refused", () =>
  Effect.gen(function* () {
    const list = "- item\n".repeat(20_000)
    const seen = []
    const flags = { done: Flag.text("TEXT", "") }
    const command = Command.make({ args: ["A"], flags, run: ([a], { done }) => Effect.sync(() => seen.push(a, done)) })
    yield* command("x", "", ["--done", list, "--", list])
    expect(seen).toEqual([list, list])
    expect((yield* Effect.flip(command("x", "", [list]))).message).toContain("must come after --")
  })
)

it.live("references that never close, and an import of an endless path, are plain text", () =>
  Effect.gen(function* () {
    const open = "${a:-".repeat(150_000)
    const { survey } = repository({
      ".mcp.json": { mcpServers: { a: { command: "a", env: { A: open } } } },
      "AGENTS.md": `@${"a/".repeat(100_000)}a.md`
    })
    const found = yield* survey({ trust: true })
    expect(found).toMatchObject({ errors: [], warnings: [], instructions: [{}] })
    expect(found.servers[0].env.A === open).toBe(true)
  })
)
