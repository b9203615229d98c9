import { ConfigProvider, Effect } from "effect"
import { mkdirSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { Agent } from "surefoot"
import * as Rules from "surefoot/hooks/Rules"
import * as DeclaredTool from "surefoot/tools/Declared"
import * as Templates from "surefoot/workspace/Templates"
import * as Workspace from "surefoot/workspace/Workspace"
import { scratch } from "../../support/scratch.js"
import { damaged, damagedText, pick } from "../mutate.js"

const program = { command: ["./check", "${NAME:-x}"], cwd: ".", env: { KEY: "${HOME}" }, timeout_ms: 5 }
const schema = {
  type: "object",
  properties: { a: { $ref: "#/$defs/a" }, b: { type: "array", items: { enum: [1] } } },
  required: ["a"],
  $defs: { a: { anyOf: [{ type: "string", pattern: "^a" }] } }
}

const json = {
  ".surefoot/config.json": {
    model: "a/b",
    maxSteps: 3,
    deadline: "10m",
    rules: { allow: ["bash(git log *)"], deny: ["write"] }
  },
  ".surefoot/hooks.json": { schema: 1, hooks: [{ name: "h", event: "afterTool", tools: ["bash"], ...program }] },
  ".surefoot/tools.json": { schema: 1, tools: { t: { description: "d", input_schema: schema, ...program } } },
  ".mcp.json": {
    mcpServers: {
      a: { command: "./serve", args: ["${HOME}", 1], env: { A: true } },
      b: { type: "http", url: "https://me:pw@mcp.invalid/?key=k", headers: { a: "Bearer ${HOME}" }, required: true }
    }
  }
}

const markdown = [
  [
    ".agents/skills/s/SKILL.md",
    '---\nname: s # a name\ndescription: "Say \\"hi\\""\ndisable-model-invocation: true\n---\nDo it.\n'
  ],
  [".agents/skills/s/SKILL.md", "---\ndescription: >-\n  Folded\n  text\nmetadata:\n  a: &a [1]\n---\nDo it.\n"],
  [".surefoot/templates/t.md", "---\ndescription: |\n  Two\n\n  lines\n---\nFix $1 and $2: $ARGUMENTS\n"],
  ["AGENTS.md", "# Rules\n@docs/a.md\n- @AGENTS.md\n```sh\n@b.md\n```\n"]
]

// It surveys and never opens, so nothing that a damaged file names is started or connected to.
const surveying = (fileFor) =>
  Effect.map(
    scratch,
    (home) => (given) =>
      Effect.gen(function* () {
        const [path, bytes] = fileFor(given)
        const file = join(home, "repo", path)
        mkdirSync(join(home, "repo/.git"), { recursive: true })
        mkdirSync(dirname(file), { recursive: true })
        writeFileSync(file, bytes)
        yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(file)))
        const found = yield* Workspace.survey(join(home, "repo"), { trust: true })
        for (const { name } of found.templates) yield* Templates.expand(found.templates, `/${name} "a b" ${bytes}`)
        yield* Agent.check(Agent.make({ name: "a", tools: found.tools.map((tool) => DeclaredTool.make(tool)) }))
        yield* Rules.make(found.settings.rules ?? {})
        yield* found.errors[0] ?? found.warnings[0] ?? Effect.void
      }).pipe(Effect.withConfigProvider(ConfigProvider.fromJson({ HOME: home })))
  )

export const settingsFiles = {
  runs: 100,
  setUp: surveying((given) => {
    const [path, value] = pick(Object.entries(json), given.sample)
    return [path, damaged(given, [value])]
  })
}

export const markdownFiles = {
  runs: 60,
  setUp: surveying((given) => {
    const [path, text] = pick(markdown, given.sample)
    return [path, damagedText(given, text)]
  })
}
