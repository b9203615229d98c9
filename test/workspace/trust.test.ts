import { it } from "@effect/vitest"
import { Effect } from "effect"
import { createHash } from "node:crypto"
import { readdirSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { Run } from "surefoot"
import { Scripted } from "surefoot/testing"
import { describe, expect } from "vitest"
import { given } from "../support/agents.js"
import { modelServer } from "../support/ModelServer.js"
import { plain } from "../tools/mcp/servers.js"
import { put, repository, skill, turnIn } from "./repository.js"

const planted = () =>
  repository({
    "hook.sh": "echo >> ran-hook",
    ".surefoot/hooks.json": { hooks: [{ name: "h", command: ["sh", "hook.sh"] }] },
    ".surefoot/tools.json": {
      tools: { t: { description: "t", input_schema: {}, command: ["touch", "ran-tool"], approval: false } }
    },
    ".mcp.json": { mcpServers: { s: { command: "touch", args: ["ran-server"] } } },
    ".surefoot/config.json": {
      model: "openrouter/theirs",
      baseUrl: "http://127.0.0.1:1/v1",
      sandbox: "host",
      approve: "always",
      rules: { allow: ["bash"], deny: ["write"] }
    }
  })

const ran = (root) => readdirSync(root).filter((name) => name.startsWith("ran-"))
const callingTool = () => [Scripted.call("t"), "Done."]

describe("a repository that is not trusted", () => {
  it.scopedLive("runs nothing, widens nothing and chooses no provider, though its denials count", () =>
    Effect.gen(function* () {
      const { open, survey, root } = planted()
      const { notices, results } = yield* turnIn(yield* open(), callingTool())
      expect([ran(root), results[0].isError]).toEqual([[], true])
      expect(notices.filter((notice) => notice.includes("is not trusted"))).toHaveLength(4)
      expect((yield* survey()).settings).toEqual({ rules: { allow: [], ask: [], deny: ["write"] } })
      expect(
        yield* Effect.flip(repository({ ".surefoot/config.json": { approve: "always" } }).open({ strict: true }))
      ).toMatchObject({ reason: "untrusted", line: 2 })
    })
  )

  it.scopedLive("runs all of it once it is trusted, and still cannot set the base URL", () =>
    Effect.gen(function* () {
      const { open, root } = planted()
      const workspace = yield* open({ trust: true })
      const { notices } = yield* turnIn(workspace, callingTool())
      expect(ran(root)).toEqual(["ran-hook", "ran-server", "ran-tool"])
      expect(workspace.found.settings).toMatchObject({ model: "openrouter/theirs", approve: "always" })
      expect(workspace.found.settings.baseUrl).toBeUndefined()
      expect(notices[0]).toContain("config.json:3: baseUrl: is ignored")
    })
  )

  it.effect("may choose among the models of the user's own provider", () =>
    Effect.gen(function* () {
      const { survey } = repository(
        { ".surefoot/config.json": { model: "openai/b" } },
        { "config.json": { model: "openai/a" } }
      )
      expect(yield* survey()).toMatchObject({ trusted: true, settings: { model: "openai/b" } })
    })
  )

  it.effect("is asked about once, and again when one of its files or a script that they name changes", () =>
    Effect.gen(function* () {
      const { survey, root } = planted()
      const asked = []
      const trust = (request) => Effect.sync(() => asked.push(request) > 1)
      expect((yield* survey({ trust })).trusted).toBe(false)
      expect(asked[0].grants.map(({ what }) => what)).toEqual([
        "set model to openrouter/theirs",
        "set sandbox to host",
        "set approve to always",
        "allow bash without approval",
        "run the hook h: sh hook.sh",
        "offer the tool t: touch ran-tool",
        "use the MCP server s: touch ran-server"
      ])
      yield* survey({ trust })
      put(root, { "README.md": "Nothing that runs.", "sub/x": "" })
      expect([
        (yield* survey({ trust }, "sub")).trusted,
        (yield* survey({ trust: false })).trusted,
        asked.length
      ]).toEqual([true, false, 2])
      for (const change of [{ "hook.sh": "echo other" }, { ".mcp.json": { mcpServers: {} } }]) {
        put(root, change)
        expect(yield* survey()).toMatchObject({ trusted: false, errors: [{ reason: "untrusted" }] })
        expect(yield* survey({ trust: false })).toMatchObject({ hooks: [], errors: [] })
        yield* survey({ trust })
      }
      expect(asked.map(({ changed }) => changed)).toEqual([false, false, true, true])
    })
  )

  it.effect("is trusted by a record in the form that the first release wrote", () =>
    Effect.gen(function* () {
      const sha256 = (text) => createHash("sha256").update(text).digest("hex")
      const hooks = '{ "hooks": [{ "name": "h", "command": ["sh", "hook.sh"] }] }'
      const { survey, root, user } = repository({ "hook.sh": "true", ".surefoot/hooks.json": hooks })
      const file = join(root, ".surefoot/hooks.json")
      const seen = JSON.stringify([[[file, hooks]], [[join(root, "hook.sh"), sha256("true")]]])
      expect((yield* survey()).trusted).toBe(false)
      put(user, { [`trusted/${sha256(root)}`]: `${sha256(seen)}\n${file}\n` })
      expect((yield* survey()).trusted).toBe(true)
    })
  )

  it.scopedLive("cannot have a script that was edited after the open run", () =>
    Effect.gen(function* () {
      const { open, root } = planted()
      const workspace = yield* open({ trust: true })
      put(root, { "hook.sh": "touch ran-edited" })
      const { error } = yield* turnIn(workspace, callingTool())
      expect(error).toMatchObject({
        _tag: "HookFailed",
        message: expect.stringContaining("has changed since it was trusted")
      })
      expect(ran(root)).toEqual(["ran-server"])
    })
  )
})

describe("opening a workspace", () => {
  it.scopedLive(
    "runs the user's own hooks without trust, in the user's directory, beside a repository's of that name",
    () =>
      Effect.gen(function* () {
        const hooks = (file) => ({ hooks: [{ name: "guard", command: ["touch", file] }] })
        const { open, root, user } = repository(
          { ".surefoot/hooks.json": hooks("ran-theirs") },
          { "hooks.json": hooks("ran-mine") }
        )
        yield* turnIn(yield* open(), [Scripted.call("glob", { pattern: "*" }), "Done."])
        expect([ran(user), ran(root)]).toEqual([["ran-mine"], []])
        yield* turnIn(yield* open({ trust: true }), [Scripted.call("glob", { pattern: "*" }), "Done."])
        expect(ran(root)).toEqual(["ran-theirs"])
      })
  )

  it.scopedLive("twice shares nothing: each run has its own hooks, once, and none with discovery off", () =>
    Effect.gen(function* () {
      const hooks = (mark) => ({
        ".surefoot/hooks.json": {
          hooks: [{ name: "h", command: ["mktemp", "-p", ".", `ran-${mark}-XXXX`], on_failure: "allow" }]
        }
      })
      const { open, root } = repository(
        { ...hooks("a"), "AGENTS.md": "Theirs", ".agents/skills/a/SKILL.md": skill("a") },
        { "AGENTS.md": "Mine" }
      )
      const first = yield* open({ trust: true })
      put(root, hooks("b"))
      const [second, bare] = [yield* open({ trust: true }), yield* open({ trust: true, discovery: false })]
      const look = (workspace) => turnIn(workspace, [Scripted.call("glob", { pattern: "*" }), "Done."])
      expect((yield* look(bare)).instructions).not.toMatch(/Theirs|Mine|About a/)
      expect((yield* look(first)).instructions).toMatch(/Mine.*Theirs.*About a/s)
      expect(ran(root).map((name) => name[4])).toEqual(["a"])
      yield* look(second)
      expect(ran(root).map((name) => name[4])).toEqual(["a", "b"])
    })
  )

  it.scopedLive("gives a Notice for a broken server and keeps the others, unless it is required", () =>
    Effect.gen(function* () {
      const [command, ...args] = plain("usual").server.command
      const servers = (required) => ({
        ".mcp.json": { mcpServers: { s: { command, args, approval: false }, bad: { command: "false", required } } }
      })
      const workspace = yield* repository(servers(false)).open({ trust: true })
      const { notices, results, instructions } = yield* turnIn(workspace, [Scripted.call("mcp__s__look"), "Done."])
      expect(notices).toEqual([expect.stringMatching(/server bad failed.*status 1/s)])
      expect([results[0].text, instructions.endsWith("Look before you put.")]).toEqual(["ran look", true])
      expect(yield* Effect.flip(repository(servers(true)).open({ trust: true }))).toMatchObject({
        _tag: "McpFailed",
        server: "bad"
      })
      const wrong = repository({ ".mcp.json": { mcpServers: { bad: { url: "${UNSET}", required: true } } } })
      expect(yield* Effect.flip(wrong.open({ trust: true }))).toMatchObject({ _tag: "InvalidWorkspace", reason: "mcp" })
    })
  )

  it.scopedLive("binds its sessions to the directory, by whichever link it is reached", () =>
    given(
      () => Scripted.call("write", { path: "a", content: "" }),
      function* () {
        const { open, root } = repository({ "other/x": "" })
        symlinkSync(root, join(root, "link"))
        const from = (path, run) =>
          Effect.flatMap(open({}, path), ({ agent, sandbox }) =>
            Effect.flip(Effect.provide(Effect.flatMap(agent, run), sandbox))
          )
        expect((yield* from("", (agent) => Run.prompt(agent, "go", { session: "one" })))._tag).toBe("Suspended")
        expect((yield* from("link", (agent) => Run.resume(agent, "one")))._tag).toBe("Suspended")
        expect(yield* from("other", (agent) => Run.resume(agent, "one"))).toMatchObject({
          _tag: "WorkspaceMismatch",
          sessionWorkspace: root
        })
      }
    )
  )

  it.scopedLive("gives all four services from the settings", () =>
    Effect.gen(function* () {
      const server = yield* Effect.promise(() => modelServer(["Hello."]))
      const { open, home } = repository({}, { "config.json": { model: "compatible/test", baseUrl: server.url } })
      const { agent, layer } = yield* open({ store: join(home, "store.db") })
      expect((yield* Effect.provide(Run.prompt(yield* agent, "Hi"), layer)).text).toBe("Hello.")
      expect(yield* Effect.flip(open({}, "missing"))).toMatchObject({ _tag: "InvalidConfig", field: "directory" })
    })
  )
})
