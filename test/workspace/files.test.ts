import { it } from "@effect/vitest"
import { Duration, Effect } from "effect"
import { execFileSync } from "node:child_process"
import { mkdirSync, readFileSync, symlinkSync } from "node:fs"
import { join, relative } from "node:path"
import { Scripted } from "surefoot/testing"
import * as Configuration from "surefoot/workspace/Configuration"
import * as Declarations from "surefoot/workspace/Declarations"
import { describe, expect } from "vitest"
import { put, repository, skill, turnIn } from "./repository.js"

const names = (all) => all.map(({ name }) => name)

describe("instructions", () => {
  it.effect("come from the user and then from the root down, with CLAUDE.md only where AGENTS.md is missing", () =>
    Effect.gen(function* () {
      const files = {
        "AGENTS.md": "root",
        "CLAUDE.md": "shadowed",
        "a/CLAUDE.md": "a",
        "a/b/agents.md": "b",
        "c/AGENTS.md": "aside"
      }
      const { survey, home } = repository(files, { "AGENTS.md": "user" })
      put(home, { "AGENTS.md": "above the root" })
      expect((yield* survey({}, "a/b")).instructions.map(({ text }) => text)).toEqual(["user", "root", "a", "b"])
    })
  )

  it.scoped("of 40 KB reach the model whole and once, though CLAUDE.md links to them", () =>
    Effect.gen(function* () {
      const text = Array.from({ length: 4000 }, (_, index) => `rule ${index}.`).join("\n")
      const { open, root } = repository({ "AGENTS.md": text, "sub/x": "" })
      for (const link of ["CLAUDE.md", "sub/CLAUDE.md"]) symlinkSync(join(root, "AGENTS.md"), join(root, link))
      const { instructions } = yield* turnIn(yield* open({}, "sub"))
      expect([text.length > 40_000, instructions.split(text).length]).toEqual([true, 2])
    })
  )

  it.effect("follow @ lines within the repository, and end where they loop", () =>
    Effect.gen(function* () {
      const { survey, home } = repository({
        "CLAUDE.md": "@docs/a.md\n@../private.md",
        "docs/a.md": "A\n@../CLAUDE.md"
      })
      put(home, { "private.md": "private" })
      expect((yield* survey()).instructions.map(({ file }) => relative(home, file))).toEqual([
        "repo/CLAUDE.md",
        "repo/docs/a.md"
      ])
    })
  )

  it.scoped("that are too large, a pipe, or a link to a key are refused, never cut or sent", () =>
    Effect.gen(function* () {
      const [large, pipe, link] = [repository({ "AGENTS.md": "x".repeat(2 ** 20 + 1) }), repository(), repository()]
      execFileSync("mkfifo", [join(pipe.root, "AGENTS.md")])
      symlinkSync(join(put(link.home, { id_rsa: "key" }), "id_rsa"), join(link.root, "AGENTS.md"))
      for (const [{ open, root }, why] of [
        [large, "the limit is 1048576"],
        [pipe, "not an ordinary file"],
        [link, "not Markdown"]
      ]) {
        const expected = { _tag: "InvalidWorkspace", reason: "context", file: join(root, "AGENTS.md") }
        expect(yield* Effect.flip(open())).toMatchObject({ ...expected, message: expect.stringContaining(why) })
      }
    })
  )
})

describe("skills", () => {
  it.scoped("show the model their names and descriptions, and the rest when it asks", () =>
    Effect.gen(function* () {
      const { open, root } = repository({
        ".agents/skills/pdf/SKILL.md": skill("pdf"),
        ".agents/skills/pdf/references/forms.md": "Forms.",
        ".agents/skills/deploy/SKILL.md": "---\ndescription: Ship\ndisable-model-invocation: true\n---\nShip $1.",
        ".env": "SECRET"
      })
      symlinkSync(join(root, ".env"), join(root, ".agents/skills/pdf/link"))
      const inputs = [
        {},
        { path: "references/forms.md" },
        { path: "../../../.env" },
        { path: "link" },
        { name: "deploy" },
        { name: "x" }
      ]
      const calls = inputs.map((input) => ({ name: "skill", input: { name: "pdf", ...input } }))
      const workspace = yield* open()
      const { instructions, results } = yield* turnIn(workspace, [{ calls }, "Done."])
      expect(instructions).toContain("- pdf: About pdf")
      expect(instructions).not.toMatch(/Do pdf well|Ship/)
      expect(results.map(({ text, isError }) => isError || text.split("\n")[0])).toEqual([
        "Do pdf well.",
        "Forms.",
        true,
        true,
        true,
        true
      ])
      expect(yield* workspace.expand("/deploy v2")).toMatch(/^Ship v2\./)
    })
  )

  it.effect("are found in each usual place, and the nearest of one name wins", () =>
    Effect.gen(function* () {
      const { survey, home } = repository(
        {
          ".claude/skills/a/SKILL.md": skill("a"),
          ".agents/skills/group/b/skill.md": skill("b"),
          ".surefoot/skills/c/SKILL.md": skill("c", "near")
        },
        { "skills/c/SKILL.md": skill("c", "far") }
      )
      put(home, { ".agents/skills/d/SKILL.md": skill("d") })
      const found = (yield* survey()).skills.map(({ name, description }) => `${name}: ${description}`)
      expect(found.sort()).toEqual(["a: About a", "b: About b", "c: near", "d: About d"])
    })
  )

  it.effect.each([
    ["Use when: the build fails", "Use when: the build fails"],
    ['"Quoted: \\"yes\\"" # a remark', 'Quoted: "yes"'],
    ["'It''s fine'", "It's fine"],
    [">-\n  Folded\n  text", "Folded text"],
    ["|\n  Two\n  lines\nmetadata:\n  description: no", "Two\nlines"],
    ["\n  On the next\n  lines", "On the next lines"],
    ["[beta] Fixes #12\nargument-hint: [a] [b]", "[beta] Fixes #12"]
  ])("load with the description %j", ([written, read]) =>
    Effect.gen(function* () {
      const { skills } = yield* repository({ ".agents/skills/a/SKILL.md": skill("a", written) }).survey()
      expect(skills).toMatchObject([{ name: "a", description: read }])
    })
  )

  it.effect("load through a link, and a link to a parent ends the search without entering the repository", () =>
    Effect.gen(function* () {
      const { survey, root, home } = repository({
        ".agents/skills/a/SKILL.md": skill("a"),
        "src/SKILL.md": skill("unrelated")
      })
      symlinkSync(put(join(home, "shared"), { "SKILL.md": skill("linked") }), join(root, ".agents/skills/linked"))
      for (const [name, target] of Object.entries({ parent: ".", up: "..", top: "../.." }))
        symlinkSync(target, join(root, ".agents/skills", name))
      const { skills, warnings } = yield* survey()
      expect([names(skills), warnings]).toEqual([["a", "linked"], []])
    })
  )

  it.scoped("that are broken cost only themselves, and the run says so", () =>
    Effect.gen(function* () {
      const { open } = repository({
        ".agents/skills/a/SKILL.md": skill("a"),
        ".agents/skills/b/SKILL.md": "No front matter"
      })
      const workspace = yield* open()
      const { notices, instructions } = yield* turnIn(workspace, [Scripted.call("glob", { pattern: "*" }), "Done."])
      expect(instructions).toContain("- a: About a")
      expect(notices).toEqual([expect.stringContaining("b/SKILL.md:1: must start with front matter")])
      expect((yield* Effect.flip(workspace.expand("/b"))).reason).toBe("skill")
    })
  )
})

describe("templates", () => {
  it.scoped("run as /name, with their arguments filled in once", () =>
    Effect.gen(function* () {
      const { expand } = yield* repository({
        ".surefoot/templates/git/commit.md":
          "---\ndescription: Commit\n---\nFirst $1, second $2, third $3. All: $ARGUMENTS. It costs $10 or $2.50.",
        ".claude/commands/review.md": "Review it."
      }).open()
      expect(yield* expand('/git:commit "$2 b" $&')).toBe(
        'First $2 b, second $&, third . All: "$2 b" $&. It costs $10 or $2.50.'
      )
      expect(yield* expand("/Review it's\nlate")).toBe("Review it.\n\nit's\nlate")
      for (const text of ["/etc/hosts is wrong", "/tmp is full", "see /review"]) expect(yield* expand(text)).toBe(text)
      const unknown = yield* Effect.flip(expand("/reveiw"))
      expect(unknown).toMatchObject({
        reason: "template",
        message: expect.stringContaining("There are: /review, /git:commit.")
      })
    })
  )
})

describe("settings", () => {
  it.effect("from flags beat the environment, which beats the repository, which beats the global file", () =>
    Effect.gen(function* () {
      const { survey, user } = repository(
        { ".surefoot/config.json": { model: "openai/repo", maxSteps: 2, deadline: "2m", rules: { deny: ["b"] } } },
        { "config.json": { model: "openai/user", maxSteps: 1, deadline: "1m", retries: 1, rules: { deny: ["a"] } } },
        { SUREFOOT_MODEL: "openai/env", SUREFOOT_MAX_STEPS: "3" }
      )
      const { settings, origins } = yield* survey({ settings: { model: "openai/flag", retries: undefined } })
      expect(settings).toMatchObject({
        model: "openai/flag",
        maxSteps: 3,
        deadline: Duration.millis(120_000),
        retries: 1,
        rules: { deny: ["a", "b"] }
      })
      expect(origins).toMatchObject({ maxSteps: "SUREFOOT_MAX_STEPS", retries: join(user, "config.json") })
    })
  )

  it.effect("keep a base URL to the provider that it was written beside", () =>
    Effect.gen(function* () {
      const { survey } = repository({}, { "config.json": { model: "compatible/a", baseUrl: "http://127.0.0.1:1/v1" } })
      expect((yield* survey({ settings: { model: "compatible/b" } })).settings.baseUrl).toBe("http://127.0.0.1:1/v1")
      expect((yield* survey({ settings: { model: "openai/b" } })).settings.baseUrl).toBeUndefined()
    })
  )

  it.effect("refuse a wrong variable by its name", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(repository({}, {}, { SUREFOOT_MAX_STEPS: "0" }).survey())
      expect(error).toMatchObject({
        _tag: "InvalidConfig",
        message: "SUREFOOT_MAX_STEPS must be a whole number of at least 1."
      })
    })
  )

  it("have their JSON Schema published as it is", () => {
    expect(JSON.parse(readFileSync(new URL("../../docs/config.schema.json", import.meta.url), "utf8"))).toEqual(
      Configuration.jsonSchema()
    )
  })
})

describe(".mcp.json", () => {
  const text =
    '{\n  // ours\n  "mcpServers": {\n    "a": {\n      "url": "${BASE}/mcp",\n      "headers": { "X": "${UNSET:-none}" },\n    },\n  },\n}'

  it.effect("loads with a variable, a default, a comment and trailing commas, and an unset variable is named", () =>
    Effect.gen(function* () {
      const set = repository({ ".mcp.json": text }, {}, { BASE: "http://127.0.0.1:1" })
      const { found } = yield* set.asUser(Declarations.servers(join(set.root, ".mcp.json")))
      expect(found).toMatchObject([{ name: "a", url: "http://127.0.0.1:1/mcp", headers: { X: "none" }, line: 4 }])
      const { warnings } = yield* repository({ ".mcp.json": text }).survey()
      expect(warnings).toMatchObject([
        { reason: "mcp", line: 5, message: expect.stringContaining("the variable BASE is not set") }
      ])
    })
  )

  it.effect("keeps what came from the environment out of a printed survey", () =>
    Effect.gen(function* () {
      const mcpServers = {
        a: { command: "x", env: { K: "${KEY}" } },
        b: { url: "http://127.0.0.1:1", headers: { K: "Bearer ${KEY}" } }
      }
      const found = yield* repository({ ".mcp.json": { mcpServers } }, {}, { KEY: "sk-mine" }).survey({ trust: true })
      expect([found.servers.length, JSON.stringify(found).includes("sk-mine")]).toEqual([2, false])
    })
  )

  it.effect("counts as absent while a sandbox holds its place", () =>
    Effect.gen(function* () {
      const { survey, root } = repository({ "AGENTS.md": "root", "sub/x": "" })
      for (const name of [".mcp.json", ".git"]) mkdirSync(join(root, "sub", name), { mode: 0o1755 })
      expect(yield* survey({}, "sub")).toMatchObject({ errors: [], instructions: [{ text: "root" }] })
    })
  )
})

describe("every format", () => {
  const clean = {
    "AGENTS.md": "# Café\n\nBe brief.\n",
    ".agents/skills/a/SKILL.md": skill("a", ">\n  Café\n  work"),
    ".surefoot/templates/t.md": "---\ndescription: Café\n---\nSay $1.\n",
    ".surefoot/config.json": '{\n  "maxSteps": 3\n}\n',
    ".surefoot/hooks.json": '{\n  "schema": 1,\n  "hooks": [{ "name": "café", "command": ["true"] }]\n}\n',
    ".surefoot/tools.json":
      '{\n  "tools": { "t": { "description": "Café", "input_schema": {}, "command": ["true"] } }\n}\n',
    ".mcp.json": '{\n  "mcpServers": { "café": { "command": "true" } }\n}\n'
  }
  const savedAs = (save) => Object.fromEntries(Object.entries(clean).map(([path, text]) => [path, save(text, path)]))
  const read = (files) => {
    const { survey, home } = repository(files)
    return Effect.map(survey({ trust: true }), (found) =>
      JSON.stringify(found, (key, value) => (["line", "guard"].includes(key) ? undefined : value)).replaceAll(home, "")
    )
  }

  it.effect.each([
    ["a BOM and CRLF", (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`],
    ["CR", (text) => text.replaceAll("\n", "\r")],
    ["blank lines around it", (text) => `\n\n${text}\n \n`],
    ["no last newline", (text) => text.trimEnd()],
    ["spaces after its dashes", (text) => text.replaceAll("---\n", "--- \t\n")],
    [
      "comments and a trailing comma",
      (text, path) => (path.endsWith("json") ? `/* a */${text.replace(/\n}/, ", // b\n}")}` : text)
    ]
  ])("reads the same with %s", ([, save]) =>
    Effect.gen(function* () {
      const expected = yield* read(clean)
      expect(expected).toContain('"errors":[],"warnings":[]')
      expect(yield* read(savedAs(save))).toBe(expected)
    })
  )

  it.effect("saved as UTF-16 gives a message that names the file and the cause", () =>
    Effect.gen(function* () {
      const { errors, warnings } = yield* repository(
        savedAs((text) => Buffer.from(`\uFEFF${text}`, "utf16le"))
      ).survey()
      const all = [...errors, ...warnings]
      expect(all.map(({ reason }) => reason).sort()).toEqual([
        "config",
        "context",
        "hooks",
        "mcp",
        "skill",
        "template",
        "tools"
      ])
      for (const { message, file } of all)
        expect(message).toBe(`${file}: is not UTF-8 text. Save it as UTF-8, not UTF-16 or ANSI.`)
    })
  )

  it.effect("names each mistake in a tool's schema that no input could get past, and nothing else", () =>
    Effect.gen(function* () {
      const mistakesIn = (input_schema) =>
        Effect.map(
          repository({
            ".surefoot/tools.json": { tools: { t: { description: "", input_schema, command: ["x"] } } }
          }).survey(),
          ({ errors }) => errors.map(({ message }) => /input_schema\.(\S+):/.exec(message)?.[1])
        )
      const properties = {
        type: { type: ["string", "null"], default: { type: "mine" }, "x-note": { required: 1 } },
        pair: { items: [{ $ref: "#/$defs/a~1b%20c" }, true], additionalItems: false },
        tree: { anyOf: [{ $ref: "#" }, { $ref: "#/properties/pair/items/1" }], pattern: "^\\p{L}+$" }
      }
      expect(yield* mistakesIn({ properties, required: ["type"], $defs: { "a/b c": {} } })).toEqual([])
      expect(yield* mistakesIn({ $defs: { a: { $anchor: "a" } }, properties: { a: { $ref: "#a" } } })).toEqual([])
      for (const $ref of ["#/$defs/constructor", "#/required/length", "#/$defs/5%", "#/$defs/a%2Fb"]) {
        expect(yield* mistakesIn({ $ref, required: [], $defs: { "5%": {}, "a/b": {} } }), $ref).toEqual(["$ref"])
      }
      const wrong = {
        a: "string",
        b: { type: "int", minimum: "1" },
        c: { items: { oneOf: [{ pattern: "(" }] } },
        d: { $ref: "#/$defs/gone" },
        e: { $ref: "other.json", enum: "x" }
      }
      expect(yield* mistakesIn({ properties: wrong, required: "a" })).toEqual([
        ...["a", "b.type", "b.minimum", "c.items.oneOf.0.pattern", "d.$ref", "e.$ref", "e.enum"].map(
          (path) => `properties.${path}`
        ),
        "required"
      ])
    })
  )

  const hook = (more) => ({ hooks: [{ name: "h", command: ["true"], ...more }] })
  it.scoped.each([
    ["config", ".surefoot/config.json", '{\n  "model": "a/b"\n  "maxSteps": 1\n}', 3, "comma expected"],
    ["config", ".surefoot/config.json", '{\n\u00a0"maxSteps": 1}', 2, 'invalid symbol at "\u00a0" (U+00A0)'],
    ["config", ".surefoot/config.json", { maxSteps: 1, rule: {} }, 3, "rule: is unexpected"],
    ["config", ".surefoot/config.json", { sandbox: "jail" }, 2, "must be one of auto, host"],
    ["config", ".surefoot/config.json", { deadline: 90 }, 2, 'such as "90s"'],
    [
      "config",
      ".surefoot/config.json",
      { rules: { deny: ["bash(a && b)"] } },
      4,
      "rules.deny.0: must be a tool's name"
    ],
    ["config", ".surefoot/config.json", '{"rules": {"deny": ["a"],\n"deny": []}}', 2, '"deny" is given twice'],
    ["config", ".surefoot/config.json", "[".repeat(100_000), 1, "nested too deeply"],
    ["hooks", ".surefoot/hooks.json", hook({ command: "node check.js" }), 5, "must be a list such as"],
    ["hooks", ".surefoot/hooks.json", hook({ timeout_ms: 0 }), 8, "above zero"],
    ["hooks", ".surefoot/hooks.json", { schema: 2, hooks: [] }, 2, "schema: must be 1"],
    [
      "tools",
      ".surefoot/tools.json",
      { tools: { t: { description: "", command: ["x"] } } },
      3,
      "input_schema: is missing"
    ],
    [
      "tools",
      ".surefoot/tools.json",
      { tools: { bash: { description: "", input_schema: {}, command: ["x"] } } },
      3,
      "built-in"
    ],
    ["mcp", ".mcp.json", { mcpServers: { a: { url: "ws://127.0.0.1:1" } } }, 4, "WebSocket"],
    [
      "mcp",
      ".mcp.json",
      { mcpServers: { a: { type: "ws", url: "ws://127.0.0.1:1" } } },
      4,
      "must be one of stdio, http"
    ],
    ["mcp", ".mcp.json", { mcpServers: { a: { args: [] } } }, 3, "needs a command or a url"],
    ["skill", ".agents/skills/a/SKILL.md", skill("a", '"unclosed'), 3, "not valid YAML"],
    ["skill", ".agents/skills/a/SKILL.md", "---\nname: a\n---\nBody", 1, "no description"],
    ["template", ".surefoot/templates/a.md", "\n---\ndescription: a\nBody", 2, "no closing ---"]
  ])("that is wrong is InvalidWorkspace with its reason, file and line: %#", ([reason, path, content, line, why]) =>
    Effect.gen(function* () {
      const { open, root } = repository({ [path]: content })
      const error = yield* Effect.flip(open({ trust: true, strict: true }))
      expect(error).toMatchObject({
        _tag: "InvalidWorkspace",
        reason,
        file: join(root, path),
        line,
        message: expect.stringContaining(why)
      })
    })
  )
})
