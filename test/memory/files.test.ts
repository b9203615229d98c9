import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { symlinkSync } from "node:fs"
import { join } from "node:path"
import { Hooks, Run } from "surefoot"
import { Scripted } from "surefoot/testing"
import { user } from "../cli/cli.js"
import { given, resultsIn, textIn } from "../support/agents.js"
import { put, repository } from "../workspace/repository.js"
import { freshPath, open } from "./fixtures.js"

const deploy = "---\nname: deploy\ndescription: When: to deploy\n---\n\nDeploy on Fridays.\nSee [[hosts]].\n"

it.scopedLive("memory files are found, the nearest of a name wins, and a Memory can mirror them", () =>
  Effect.gen(function* () {
    const { survey } = repository(
      {
        "memory/a.MD": `\ufeff${deploy.replaceAll("\n", "\r\n")}`,
        "memory/code.ts": "no",
        "memory/hosts.md": "far",
        ".surefoot/memory/hosts.md": "# Hosts\nTwo."
      },
      { "memory/me.md": "I like tabs." }
    )
    const { directory, memories, warnings } = yield* survey()
    expect(warnings).toEqual([])
    expect(memories).toMatchObject([
      { name: "me", description: "I like tabs.", text: "I like tabs." },
      { name: "deploy", description: "When: to deploy", text: "Deploy on Fridays.\nSee [[hosts]]." },
      { name: "hosts", description: "# Hosts", text: "# Hosts\nTwo." }
    ])
    expect((yield* survey({ discovery: false })).memories).toEqual([])
    const memory = yield* open(yield* freshPath("store.db"))
    yield* memory.mirror({ workspace: directory }, memories)
    expect(yield* memory.recall({ workspace: directory }, "friday")).toMatchObject([
      { id: "note:deploy" },
      { id: "note:hosts" }
    ])
  })
)

it.scopedLive("a wrong memory file is InvalidWorkspace (memory), and costs only itself unless the open is strict", () =>
  Effect.gen(function* () {
    const { home, root, open } = repository({
      "memory/a.md": deploy,
      "memory/blank.md": "\n",
      "memory/copy.md": deploy,
      "memory/open.md": "\n---\nname: open\n",
      "memory/wide.md": Buffer.from("\ufeffwide", "utf16le"),
      ...Object.fromEntries(Array.from({ length: 501 }, (_, n) => [`.surefoot/memory/${n}.md`, "x"]))
    })
    symlinkSync(join(put(home, { key: "secret" }), "key"), join(root, "memory/link.md"))
    const { found } = yield* open()
    expect(found.memories.map(({ name }) => name)).toEqual(["deploy"])
    expect(found.warnings.map(({ reason, message }) => `${reason} ${message.replaceAll(root, "")}`)).toEqual([
      "memory /memory/blank.md:1: has nothing to remember in it.",
      "memory /memory/link.md: is a link out of /memory to something that is not Markdown.",
      "memory /memory/open.md:2: the front matter has no closing --- line.",
      "memory /memory/wide.md: is not UTF-8 text. Save it as UTF-8, not UTF-16 or ANSI.",
      "memory /memory/copy.md:1: has the same name as /memory/a.md.",
      "memory /.surefoot/memory: has 501 files, and the limit is 500."
    ])
    expect(yield* Effect.flip(open({ strict: true }))).toMatchObject({
      _tag: "InvalidWorkspace",
      reason: "memory",
      file: join(root, "memory/blank.md")
    })
  })
)

it.scopedLive("a session is shown short files once, as data, and reads a long one with a tool", () =>
  given(
    [
      Scripted.call("read_memory", { name: "long" }),
      Scripted.call("read_memory", { name: "../x" }),
      Scripted.call("read_memory"),
      "One.",
      "Two.",
      "Three."
    ],
    function* (model) {
      const long = `The history\n${"of it all ".repeat(2000)}end`
      const { root, open } = repository({ "memory/a.md": deploy, "memory/long.md": long })
      const turn = Effect.flatMap(open(), ({ agent, hooks }) =>
        Effect.flatMap(agent, (agent) => Effect.provide(Run.prompt(agent, "go", { session: "s" }), Hooks.layer(hooks)))
      )
      yield* Effect.replicateEffect(turn, 2)
      put(root, { "memory/new.md": "Fresh." })
      yield* turn
      const last = model.requests.at(-1)
      const [first, second, third] = last.messages.filter(({ role }) => role === "user").map(textIn)
      expect(
        first
          .split("\n")
          .slice(2, -1)
          .map((line) => JSON.parse(line))
      ).toEqual([
        { name: "deploy", text: "Deploy on Fridays.\nSee [[hosts]]." },
        { name: "long", description: "The history" }
      ])
      expect([second, third, last.instructions]).toEqual([
        "go",
        expect.stringContaining("Fresh."),
        expect.not.stringContaining("Fridays")
      ])
      const [read, unknown, list] = resultsIn(last)
      expect([JSON.parse(read.text).text, unknown.isError, JSON.parse(list.text).files.length]).toEqual([long, true, 2])
    }
  )
)

it("the command line shows the model a workspace's memory files", async () => {
  const { surefoot, workspace, server, model } = await user(["Done."])
  put(workspace, { "memory/deploy.md": deploy, "memory/blank.md": "" })
  expect(await surefoot(["run", "go", ...model])).toMatchObject({
    status: 0,
    stderr: expect.stringContaining("blank.md:1")
  })
  expect(JSON.stringify(server.requests[0].body.messages.at(-1))).toContain("Deploy on Fridays.")
})
