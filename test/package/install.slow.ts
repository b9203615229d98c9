import { execFileSync } from "node:child_process"
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync
} from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { launch } from "../cli/cli.js"
import { root } from "../support/bundle.js"
import { modelServer } from "../support/ModelServer.js"

const scratch = mkdtempSync(join(tmpdir(), "surefoot-package-"))
const repository = join(scratch, "repository")
const clone = join(scratch, "clone")
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))

// The npm that runs these tests tells its children about this checkout, which a user's would not.
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^(SUREFOOT_|INIT_CWD|npm_(command|package|lifecycle|config_local_prefix))/.test(name)
)
const env = {
  ...Object.fromEntries(inherited),
  XDG_DATA_HOME: join(scratch, "data"),
  DOCKER_HOST: `unix://${scratch}/no-engine.sock`,
  npm_config_prefer_offline: "true",
  npm_config_audit: "false"
}

const succeeds = async (cwd: string, program: string, ...args: Array<string>) => {
  const { status, stdout, stderr } = await launch(program, args, { cwd, env }).ended
  expect(status, `${program} ${args.join(" ")}\n${stdout}${stderr}`).toBe(0)
  return { stdout, stderr }
}

beforeAll(() => {
  const git = (cwd: string, ...args: Array<string>) => execFileSync("git", args, { cwd, encoding: "utf8" })
  for (const file of git(root, "ls-files", "-zco", "--exclude-standard").split("\0")) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(repository, file))
  }
  git(repository, "init", "-q")
  git(repository, "add", "-A")
  git(repository, "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Snapshot")
  git(scratch, "clone", "-q", repository, clone)
})

afterAll(() => rmSync(scratch, { recursive: true, force: true }))

/** The adapters for an optional peer's own values are the only modules whose types may need it. */
const typedModules = Object.keys(manifest.exports)
  .filter((subpath) => !["./package.json", "./providers/EffectAi"].includes(subpath))
  .map((subpath, index) => `import type * as M${index} from "surefoot${subpath.slice(1)}"`)

const program = `${typedModules.join("\n")}
import { Effect, Schema } from "effect"
import { Agent, Run, Surefoot, Tool } from "surefoot"

const input = Schema.Struct({ n: Schema.Number })
const double = Tool.make({ name: "double", description: "Double", input, run: ({ n }) => Effect.succeed(2 * n) })
// @ts-expect-error The input's type is inferred, so it is not any.
Tool.make({ name: "wrong", description: "Wrong", input, run: ({ n }) => Effect.succeed(n.length) })

const turn = Run.prompt(Agent.make({ name: "typed", tools: [double] }), "Go")
const layer = Surefoot.layer({ model: "compatible/test", baseUrl: process.argv[2] })
const text: string = (await Effect.runPromise(Effect.provide(turn, layer))).output
console.log(text)
`

/** Its declarations must name types from modules that it does not import. */
const library = `
import { Layer, Schema, Effect } from "effect"
import { Agent, Run, Tool } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"

export const tool = Tool.make({ name: "ls", description: "", input: Schema.Struct({}), run: (_, call) => call.sandbox })
export const agent = Agent.make({ name: "typed", tools: [tool], output: Schema.Number })
export const services = Layer.merge(Scripted.make([]).layer, Sqlite.layer())
export const turn = Effect.provide(Run.prompt(agent, "Go"), services)
`

/** Its answer is "true" only if the module's Store is the very class that the command line's layers were built for. */
const agentModule = (project: string) => `
import { Effect, Schema } from "effect"
import { Agent, Store, Tool } from "surefoot"
import * as installed from "${pathToFileURL(join(project, "node_modules/surefoot/dist/index.js"))}"
import * as InstalledEffect from "${pathToFileURL(join(project, "node_modules/effect/dist/esm/Effect.js"))}"

const run = () => Effect.succeed(Store === installed.Store && Effect.gen === InstalledEffect.gen)
export default Agent.make({ name: "own", tools: [Tool.make({ name: "same", description: "Same", input: Schema.Struct({}), run })] })
`

const works = async (name: string, source: string) => {
  const project = join(scratch, name)
  mkdirSync(project)
  writeFileSync(join(project, "package.json"), '{ "type": "module" }')
  await succeeds(project, "npm", "install", source, `@types/node@${manifest.devDependencies["@types/node"]}`)
  // @effect/platform-node brings these two with it.
  const peers = Object.keys(manifest.peerDependenciesMeta).filter((name) => !/^@effect\/(cluster|rpc)$/.test(name))
  expect(peers.filter((peer) => existsSync(join(project, "node_modules", peer)))).toEqual([])

  // The model calls the agent's first tool, and answers with its result.
  const { url } = await modelServer(({ messages, tools }) => {
    const last = messages.at(-1)!
    const input = { read: { path: "a.txt" }, double: { n: 21 } }[tools[0]!.name] ?? {}
    return last.role === "tool" ? last.text : { calls: [{ name: tools[0]!.name, input }] }
  })
  const bin = join(project, "node_modules/.bin/surefoot")
  const run = ["run", "Go", "--model", "compatible/test", "--base-url", url]
  writeFileSync(join(project, "a.txt"), "marmalade")
  expect((await succeeds(project, bin, "--version")).stdout).toBe(`${manifest.version}\n`)
  expect((await succeeds(project, bin, ...run)).stdout).toContain("marmalade")

  for (const module of [join(project, "agent.mjs"), join(scratch, "elsewhere.mjs")]) {
    writeFileSync(module, agentModule(project))
    expect((await succeeds(project, bin, ...run, "--agent", module)).stdout).toBe("true\n")
  }

  writeFileSync(join(project, "program.ts"), program)
  const tsc = [join(root, "node_modules/typescript/bin/tsc"), "--strict", "--module", "nodenext", "--target", "es2022"]
  writeFileSync(join(project, "library.ts"), library)
  await succeeds(project, process.execPath, ...tsc, "--declaration", "program.ts", "library.ts")
  expect((await succeeds(project, process.execPath, "program.js", url)).stdout).toBe("42\n")
}

describe("a fresh clone", () => {
  it("npm start installs, builds and runs the sample, and builds again only when a source changes", async () => {
    const first = await succeeds(clone, "npm", "start")
    expect(first.stderr).toMatch(/Installing[^]*Building[^]*✓ edit total.sh/)
    expect(first.stdout).toMatch(/the model is scripted[^]*The test passes now[^]*npm start -- --model /)
    expect((await succeeds(clone, "git", "status", "--porcelain")).stdout).toBe("")

    const { url } = await modelServer(["From a model."])
    const second = await succeeds(clone, "npm", "start", "--", "Hi", "--model", "compatible/test", "--base-url", url)
    expect(second.stdout).toContain("From a model.")
    expect(second.stderr).not.toMatch(/Installing|Building/)

    appendFileSync(join(clone, "src/index.ts"), "\n")
    expect((await succeeds(clone, "npm", "run", "pretest")).stderr).toContain("Building")
  })

  it("npm pack gives a package that publint accepts, and that works where it is installed", async () => {
    await succeeds(clone, "npm", "run", "pretest")
    await succeeds(clone, "npm", "pack", "--pack-destination", scratch)
    const tarball = join(scratch, `surefoot-${manifest.version}.tgz`)
    const { stdout } = await succeeds(clone, join(clone, "node_modules/.bin/publint"), "run", tarball, "--strict")
    expect(stdout).not.toMatch(/Warnings|Errors/)
    await works("packed", tarball)
  })
})

it("the package works when it is installed from a git URL", () => works("from-git", `git+${pathToFileURL(repository)}`))
