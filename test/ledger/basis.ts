import { Effect, Exit, Fiber, Layer, Redacted, Stream } from "effect"
import { existsSync, readdirSync, readlinkSync } from "node:fs"
import { dirname } from "node:path"
import { Run, Session, Store } from "surefoot"
import * as Model from "surefoot/providers/Model"
import * as Host from "surefoot/sandboxes/Host"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import * as Mcp from "surefoot/tools/Mcp"
import { expect } from "vitest"
import { agentWith, tool } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"
import { repository, skill, turnIn } from "../workspace/repository.js"
import * as P from "./provoke.js"
import { fails, row, shows } from "./Row.js"

const { hi, plain, session } = P

const untouched = function* (_, { model }) {
  expect([model.requests, (yield* Session.list()).items]).toEqual([[], []])
}

const broken = (reason: string, file: string, content, note?, line?) =>
  fails(
    `InvalidWorkspace ${reason}`,
    () => P.opening({ [file]: content }),
    note,
    function* (error) {
      expect(error).toMatchObject({ file: expect.stringContaining(file), ...(line && { line }) })
    }
  )

const inDirectory = (turn) => Effect.provide(turn, Host.layer({ directory: testDirectory() }))

const openFilesUnder = (directory: string) =>
  readdirSync("/proc/self/fd")
    .map((fd) => `/proc/self/fd/${fd}`)
    .filter((link) => existsSync(link) && readlinkSync(link).startsWith(directory))

export const basis = [
  row(
    "EmptyPrompt",
    "The prompt has nothing but white space.",
    fails("EmptyPrompt", () => Run.prompt(plain, " \n"), "No request is made, and no session.", untouched)
  ),
  row(
    "BudgetExhausted",
    "Runs that share an allowance have used it up.",
    fails(
      "BudgetExhausted tokens",
      () => P.underPool({ tokens: 1 }),
      "It has `limit` and `spent`, and comes before the request or any write.",
      function* (error, scene) {
        expect(error).toMatchObject({ limit: 1, spent: 0 })
        yield* untouched(error, scene)
      }
    )
  ),
  row(
    "NoSuchSession",
    "A resume names a session that was never stored.",
    fails("NoSuchSession", () => Run.resume(plain, "absent"))
  ),
  row(
    "LegacyStore",
    "Another release wrote the store.",
    fails(
      "StoreCorrupt version",
      function* () {
        const { path, other } = yield* P.database
        other.exec("PRAGMA user_version = 99")
        yield* P.built(Sqlite.layer({ path }))
      },
      "It names the file, and no second store is made.",
      function* ({ message }) {
        const files = readdirSync(dirname(/\/\S+s\.db/.exec(message)![0]))
        expect(files.filter((name) => !/-(wal|shm)$/.test(name))).toEqual(["s.db"])
      }
    )
  ),
  row(
    "SessionRulesNotCleared",
    "An approval for one session might outlive it.",
    shows("A grant is an entry in its session's journal. Another session, or a fork, asks again.", function* () {
      yield* Run.resume(P.gated, session, P.allowing(yield* P.suspended(), { forSession: true }))
      expect((yield* Run.prompt(P.gated, "+t", { session })).text).toBe("done")
      for (const session of ["other", yield* Session.fork(P.session)])
        expect((yield* Effect.flip(Run.prompt(P.gated, "+t", { session })))._tag).toBe("Suspended")
    })
  ),
  row(
    "WorkspaceMismatch",
    "A session is picked up in a different directory.",
    fails("WorkspaceMismatch", function* () {
      yield* inDirectory(Run.resume(P.gated, session, P.allowing(yield* inDirectory(P.suspended()))))
    })
  ),
  row(
    "Config, Context, Skills, Templates, Hooks, Tools",
    "One of a repository's set-up files cannot be used.",
    broken("config", ".surefoot/config.json", '{\n"maxSteps": "many"\n}', "Each has `file`, and a `line` if any.", 2),
    broken("context", "AGENTS.md", Buffer.from("\ufeffBe kind.", "utf16le")),
    broken("skill", ".surefoot/skills/a/SKILL.md", "No front matter."),
    broken("template", ".surefoot/templates/a.md", Buffer.from("\ufeffReview.", "utf16le")),
    broken("hooks", ".surefoot/hooks.json", "{"),
    broken("tools", ".surefoot/tools.json", "{")
  ),
  row(
    "Mcp",
    "An MCP server is declared wrongly, or does not come up.",
    broken("mcp", ".mcp.json", { mcpServers: { s: {} } }),
    fails("McpFailed connect", () => Mcp.connect({ name: "s", command: ["false"] }))
  ),
  row(
    "Memory, MemoryDiscovery",
    "A memory file cannot be used, or the search for them is interrupted.",
    broken("memory", ".surefoot/memory/a.md", "---\ndescription: Never closed\n"),
    shows("An interrupt closes every file.", function* () {
      const { root, survey } = repository(
        Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`memory/${n}.md`, "x"]))
      )
      // Each round lets the survey go further before it is interrupted, until one finishes.
      let interrupted = 0
      for (; ; interrupted++) {
        const fiber = yield* Effect.fork(Effect.withMaxOpsBeforeYield(survey(), 16))
        yield* Effect.replicateEffect(Effect.yieldNow(), 2 ** interrupted)
        const exit = yield* Fiber.interrupt(fiber)
        if (process.platform === "linux") expect(openFilesUnder(root)).toEqual([])
        if (Exit.isInterrupted(exit)) continue
        expect((yield* exit).memories).toHaveLength(200)
        break
      }
      expect(interrupted).toBeGreaterThan(3)
    })
  ),
  row(
    "ResolvedModelProviderMismatch",
    "A model's name resolves to another vendor's.",
    fails(
      "InvalidConfig invalid",
      () => P.built(Model.layer("openai/a", { pins: { "openai/a": { model: "anthropic/b" } } })),
      "The layer is not built."
    )
  ),
  row(
    "RunProfileHeadersRequireEphemeralHistory",
    "A request has secret headers, and the history is kept.",
    shows("Headers belong to the model's layer, and never reach the journal.", function* () {
      yield* P.answered("Hello.", { headers: { "x-secret": Redacted.make("planted") } })
      const journal = JSON.stringify(yield* (yield* Store).read(session))
      expect([journal.includes("Hello."), journal.includes("planted")]).toEqual([true, false])
    })
  ),
  row(
    "UnsupportedResumeProfile, NonAtomicResumeProfile",
    "A resume brings other settings.",
    shows("The new model and the new reasoning effort both hold from the next request.", function* () {
      const answers = P.allowing(yield* P.suspended())
      const next = Scripted.make(["Done."])
      yield* Effect.provide(Run.resume({ ...P.gated, reasoning: "high" }, session, answers), next.providerLayer)
      expect(next.requests).toMatchObject([{ reasoning: "high" }])
    }),
    fails(
      "InvalidState incompatible",
      P.resumingWithoutTool,
      "Only if an open call cannot go on; the turn stays as it was.",
      function* () {
        expect(yield* Session.get(session)).toMatchObject({ status: "suspended", requests: [{ name: "t" }] })
      }
    )
  ),
  row(
    "DiscoveryDisabledSharedRuntime",
    "One run turns discovery off while another has it on.",
    shows("Each `Workspace.open` has its own skills. Nothing is registered globally.", function* () {
      const { open } = repository({ ".surefoot/skills/deploy/SKILL.md": skill("deploy") })
      const [on, off] = [yield* open(), yield* open({ discovery: false })]
      expect((yield* turnIn(on)).instructions).toContain("deploy")
      expect((yield* turnIn(off)).instructions).not.toContain("deploy")
    })
  ),
  row(
    "FreshOnlySharedRuntime, FreshOnlyRunAlreadyAttempted",
    "A prompt must not join a session that has begun.",
    fails("InvalidState exists", () => Effect.zipRight(hi(), hi(plain, { create: true })), "Pass `create: true`.")
  ),
  row(
    "Provider",
    "The model's server says no.",
    fails("ProviderRateLimited provider", () => P.refusing(429)),
    fails("ProviderUnauthorized credentials", () => P.refusing(401)),
    fails("ProviderUnavailable server", () => P.refusing(500), "Or another of the Provider family.")
  ),
  row(
    "Runtime, is_open_elsewhere",
    "The database cannot be written, or the session is in use.",
    fails("StoreUnavailable locked", P.whileLocked, "Or another of the Store family."),
    fails("SessionBusy held", () => Effect.zipRight(P.midCall, hi()))
  ),
  row(
    "OutputMismatch, OutputFailure",
    "The answer does not fit the output schema.",
    fails("OutputMismatch", P.mismatched, "It carries the report, and the session keeps the reply.", function* (error) {
      expect(error).toMatchObject({ text: "Twelve", report: { session, steps: 1 } })
      expect(JSON.stringify((yield* Session.get(session)).messages)).toContain("Twelve")
    })
  ),
  row(
    "Sink, Forwarder",
    "Your code fails while it reads events.",
    shows("You get your own error. The turn stops, and `Run.resume` finishes it.", function* () {
      const mine = new P.Fraud()
      const reader = (event) => (event._tag === "StepStarted" ? mine : Effect.void)
      expect(yield* Effect.flip(Stream.runForEach(Run.stream(plain, "Hi", { session }), reader))).toBe(mine)
      expect((yield* Session.get(session)).status).toBe("crashed")
      expect((yield* Run.resume(plain, session)).text).toBe("Hello.")
    })
  ),
  row(
    "WorkspaceGuardConflict",
    "Two runs in one directory want different hooks.",
    shows("Hooks are a layer of each run, so each sees only its own, once.", function* () {
      const sandbox = yield* P.built(Host.layer({ directory: testDirectory() }))
      const seen = []
      const beforeTurn = (name) => (event) => Effect.sync(() => void seen.push(name + event.session))
      const run = (name) => P.hooked({ beforeTurn: beforeTurn(name) }, hi(plain, { session: name }))
      yield* Effect.provide(Effect.all([run("a"), run("b")], { concurrency: 2 }), Layer.succeedContext(sandbox))
      expect(seen.sort()).toEqual(["aa", "bb"])
    })
  ),
  row(
    "CommandTarget",
    "The place to run commands has a name that means nothing.",
    fails("InvalidConfig invalid", () => repository({}, {}, { SUREFOOT_SANDBOX: "moon" }).survey())
  ),
  row(
    "WorkspaceHostToolName",
    "A tool has no name, one that vendors refuse, or one kept for MCP.",
    fails(
      "InvalidAgent",
      () => hi(agentWith(...["", "x".repeat(65), "a b", "mcp__a"].map((name) => tool(name, P.ok)))),
      undefined,
      function* ({ diagnostics }) {
        expect(diagnostics.filter(({ code }) => code === "tool.name")).toHaveLength(4)
      }
    )
  ),
  row(
    "WorkspaceHostToolNameTaken, HostTool",
    "A tool's name is used twice.",
    fails("InvalidAgent", () => hi(agentWith(tool("t", P.ok), tool("t", P.ok))), "Neither tool wins.", untouched)
  )
]
