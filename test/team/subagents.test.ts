import { describe, expect, it } from "@effect/vitest"
import { Data, Deferred, Effect, Fiber, Schema } from "effect"
import { execFileSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { Agent, Answer, Run, Session } from "surefoot"
import * as Host from "surefoot/sandboxes/Host"
import * as Worktree from "surefoot/team/Worktree"
import { Scripted } from "surefoot/testing"
import * as Coding from "surefoot/tools/Coding"
import { agentWith, collect, given, resultsIn, textIn, tool } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"

const usage = { inputTokens: 10 }
const named = (name, ...tools) => Agent.make({ name, instructions: name, tools })
const over = (name, child, options?) => named(name, Agent.asTool(child, { description: "d", ...options }))

/** Each agent calls its first tool with its own prompt as the task, and then says what that gave. */
const relay = ({ messages, tools }) =>
  messages.at(-1).role === "tool" || tools.length === 0
    ? { text: textIn(messages.at(-1)), usage }
    : { calls: [{ name: tools[0].name, input: { task: textIn(messages[0]) } }], usage }

describe("a subagent", () => {
  it.effect("has its own session, and its events and cost join its parent's", () =>
    given(relay, function* () {
      const { events } = yield* collect(
        Run.stream(over("root", over("child", named("leaf"))), "echo", { session: "s" })
      )
      expect(events.at(-1).report).toMatchObject({ text: "echo", steps: 2, usage: { inputTokens: 50 } })
      const [child] = (yield* Session.list({ parent: "s" })).items
      expect(events.find(({ _tag }) => _tag === "ToolProgress").progress).toMatchObject({
        session: child.session,
        event: { _tag: "TurnStarted", agent: "child" }
      })
    })
  )

  it.effect("gives its typed output, encoded", () =>
    given(
      relay,
      function* () {
        const child = Agent.make({ name: "child", output: Schema.Struct({ n: Schema.BigInt }) })
        expect((yield* Run.prompt(over("root", child), '{"n":"7"}')).text).toBe('{"n":"7"}')
      },
      { nativeOutput: "always" }
    )
  )

  it.effect("that needs approval suspends the whole tree, and one answer resumes it", () =>
    given(relay, function* (model) {
      let paid = 0
      const root = over(
        "root",
        over(
          "child",
          named(
            "leaf",
            tool("pay", () => Effect.sync(() => ++paid), { approval: true })
          )
        )
      )
      const { requests } = yield* Effect.flip(Run.prompt(root, "go", { session: "s" }))
      expect(requests).toMatchObject([{ kind: "approval", name: "pay" }])
      expect((yield* Session.list({ status: "suspended" })).items).toHaveLength(3)
      const report = yield* Run.resume(root, "s", { answers: { [requests[0].request]: Answer.allow() } })
      expect([report.text, paid, model.requests.length, report.usage.inputTokens]).toEqual(["1", 1, 6, 60])
    })
  )

  it.effect("fails its ancestors with its own error, and a resume continues it", () =>
    given(relay, function* (model) {
      class Down extends Data.TaggedError("Down") {}
      let tries = 0
      const flaky = tool("flaky", () => (tries++ ? Effect.succeed("up") : new Down()), { sideEffect: "none" })
      const root = over("root", over("child", named("leaf", flaky)))
      expect(yield* Effect.flip(Run.prompt(root, "go", { session: "s" }))).toBeInstanceOf(Down)
      expect([(yield* Run.resume(root, "s")).text, model.requests.length]).toEqual(["up", 6])
    })
  )

  it.effect("is cancelled with its parent", () =>
    given(relay, function* () {
      const started = yield* Deferred.make()
      const leaf = named(
        "leaf",
        tool("hang", () => Effect.zipRight(Deferred.succeed(started, 1), Effect.never))
      )
      const turn = yield* Effect.fork(Run.prompt(over("root", over("child", leaf)), "go", { session: "s" }))
      yield* Deferred.await(started)
      yield* Session.cancel("s")
      expect((yield* Effect.flip(Fiber.join(turn)))._tag).toBe("TurnCancelled")
      expect((yield* Session.list()).items.map(({ status }) => status)).toEqual(Array(3).fill("cancelled"))
    })
  )

  it.effect("that runs out of steps, or is unknown, is an error result", () =>
    given(
      [{ calls: [{ name: "child", input: { task: "t" } }, { name: "nobody" }] }, Scripted.call("t"), "ok"],
      function* (model) {
        const child = Agent.make({ name: "child", maxSteps: 1, tools: [tool("t", () => Effect.void)] })
        yield* Run.prompt(over("root", child), "go")
        expect(resultsIn(model.requests[2])).toEqual([
          { text: expect.stringContaining("child did not finish"), isError: true },
          { text: expect.stringContaining("no tool named"), isError: true }
        ])
      }
    )
  )

  it.effect("cannot delegate without end", () =>
    given(relay, function* () {
      const self = agentWith(tool("again", (_, call) => Effect.map(call.delegate(self, "deeper"), ({ text }) => text)))
      expect((yield* Run.prompt(self, "go")).text).toContain("No more subagents")
      expect((yield* Session.list()).items).toHaveLength(9)
    })
  )
})

describe("a subagent in a worktree", () => {
  const git = (directory, ...args) =>
    execFileSync("git", ["-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
      encoding: "utf8"
    })

  const setUp = () => {
    const repository = testDirectory()
    git(repository, "init", "-q")
    git(repository, "commit", "-q", "--allow-empty", "-m", "first")
    return repository
  }

  const commit = "git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m more"
  const script =
    (...commands) =>
    ({ instructions, messages }) =>
      messages.length > 1
        ? "done"
        : instructions === "root"
          ? { calls: commands.map((task) => ({ name: "child", input: { task } })) }
          : Scripted.call("bash", { command: textIn(messages[0]) })

  const rootOver = (repository, bash = { ...Coding.bash, approval: false }) =>
    named(
      "root",
      Worktree.asTool(named("child", bash), {
        description: "d",
        repository,
        sandbox: (directory) => Host.layer({ directory })
      })
    )

  it.live("works apart from its siblings, and only a worktree with no change is removed", () =>
    given(script("echo one > a.txt", "echo two > a.txt", commit, "ls"), function* (model) {
      const repository = setUp()
      yield* Run.prompt(rootOver(repository), "go")
      const [one, two, committed, idle] = resultsIn(model.requests.at(-1)).map(({ text }) => JSON.parse(text))
      expect([one, two].map(({ worktree }) => readFileSync(join(worktree, "a.txt"), "utf8"))).toEqual([
        "one\n",
        "two\n"
      ])
      expect(git(repository, "log", "-1", "--format=%s", committed.branch)).toBe("more\n")
      expect([idle, existsSync(join(repository, "a.txt"))]).toEqual([{ output: "done" }, false])
      expect(git(repository, "worktree", "list").trim().split("\n")).toHaveLength(4)
    })
  )

  it.live("lies outside .git, unseen by the repository's status, and its work is on the branch that is named", () =>
    given(
      script(
        "echo one > a.txt",
        `git checkout -q -b other; echo two > b.txt; git add .; ${commit}; echo three > c.txt`
      ),
      function* (model) {
        const repository = setUp()
        yield* Run.prompt(rootOver(repository), "go")
        const results = resultsIn(model.requests.at(-1)).map(({ text }) => JSON.parse(text))
        expect([
          results.filter(({ worktree }) => worktree.includes("/.git/")),
          git(repository, "status", "--short")
        ]).toEqual([[], ""])
        for (const { branch } of results) git(repository, "merge", "-q", "--no-edit", branch)
        expect(git(repository, "ls-files")).toBe("a.txt\nb.txt\nc.txt\n")
      }
    )
  )

  it.live("finds its worktree again after a pause", () =>
    given(script("echo kept > a.txt"), function* (model) {
      const root = rootOver(setUp(), Coding.bash)
      const { requests } = yield* Effect.flip(Run.prompt(root, "go", { session: "s" }))
      yield* Run.resume(root, "s", { answers: { [requests[0].request]: Answer.allow() } })
      const { worktree } = JSON.parse(resultsIn(model.requests.at(-1))[0].text)
      expect(readFileSync(join(worktree, "a.txt"), "utf8")).toBe("kept\n")
    })
  )

  it.live("that git cannot make is an error result with git's words", () =>
    given(script("ls"), function* (model) {
      yield* Run.prompt(rootOver(testDirectory()), "go")
      expect(resultsIn(model.requests[1])).toEqual([
        { text: expect.stringContaining("not a git repository"), isError: true }
      ])
    })
  )
})
