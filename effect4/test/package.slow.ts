// The Effect 4 package where a user has installed it, alone and beside the Effect 3 one. `npm run test:package` runs this.
import { Validator } from "@cfworker/json-schema"
import { transformSync } from "esbuild"
import { execFile, spawnSync } from "node:child_process"
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import manifest from "../../package.json" with { type: "json" }
import { launch, until } from "../../test/cli/cli.js"
import { blocksOf } from "../../test/docs/blocks.js"
import { root } from "../../test/support/bundle.js"
import { removeDirectory, testDirectory } from "../../test/support/directory.js"
import { modelServer } from "../../test/support/ModelServer.js"
import { describePostgres } from "../../test/support/postgres.js"
import { lacking } from "../translate.js"

const four = mkdtempSync(join(tmpdir(), "surefoot-effect4-"))
// Inside the project, `surefoot` is the project itself.
const three = join(root, "dist/programs")
const tarball = join(root, `surefoot-effect4-${manifest.version}.tgz`)
const lines = { 3: three, 4: four }

// The npm that runs these tests tells its children about this checkout, which a user's would not.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(SUREFOOT_|INIT_CWD|npm_(command|package|lifecycle|config_local_prefix))/.test(name)
  )
)

const succeeds = (cwd, program, ...args) =>
  promisify(execFile)(program, args, { cwd, env }).then(
    ({ stdout }) => stdout,
    ({ message, stdout }) => expect.fail(message + stdout)
  )

const write = (file, text) => (mkdirSync(dirname(file), { recursive: true }), writeFileSync(file, text))
const asJs = (code) => transformSync(code, { loader: "ts", format: "esm" }).code

const tutorial = blocksOf("docs/tutorial.md")
const [service, ...nativeBlocks] = blocksOf("docs/effect4.md")
const bank = /export class Bank [^]*?\{\}\n/

const everyModule = Object.keys(manifest.exports)
  .filter((subpath) => subpath !== "./package.json")
  .map((subpath, index) => `export type * as M${index} from "surefoot${subpath.slice(1)}"`)

beforeAll(async () => {
  await succeeds(root, "npm", "run", "pretest")
  await succeeds(root, "npm", "run", "pack:effect4")
  write(join(four, "package.json"), '{ "type": "module" }')
  await succeeds(four, "npm", "install", "effect@latest", `surefoot@file:${tarball}`, "@types/node@20")
  const peer = asJs(readFileSync(new URL("fixtures/peer.ts", import.meta.url), "utf8"))
  for (const directory of [three, four]) write(join(directory, "peer.js"), peer)
  for (const { name, code } of tutorial) {
    const native = code.replace(bank, bank.exec(service.code)[0])
    write(join(four, name), native)
    write(join(four, name.replace(/ts$/, "js")), asJs(native))
    write(join(three, name.replace(/ts$/, "js")), asJs(code))
  }
})

afterAll(() => Promise.all([three, four].map(removeDirectory)))

it("a name that the build lacks is reported with where to add it", () => {
  const source = 'import * as Effect from "effect/Effect"\nexport const one = Effect.map(Effect.tapErrorCause)'
  expect(lacking(source, false)).toEqual([
    expect.stringMatching(/^tapErrorCause of "effect\/Effect".*effect4\/names.js.*effect4\/compat\/Effect.ts/)
  ])
  expect(lacking(source, true)).toEqual([])
})

describe("in an empty project", () => {
  it("it installs with Effect 4 alone, and publint accepts it", async () => {
    const { packages } = JSON.parse(readFileSync(join(four, "package-lock.json"), "utf8"))
    const effects = Object.entries(packages).filter(([path]) => /node_modules\/@?effect(\/[\w-]+)?$/.test(path))
    expect(new Set(effects.map(([, { version }]) => version[0]))).toEqual(new Set(["4"]))
    expect(await succeeds(root, join(root, "node_modules/.bin/publint"), "run", tarball, "--strict")).not.toMatch(
      /Warnings|Errors/
    )
  })

  it("the tutorial, the page's blocks and every module's types compile with skipLibCheck off", async () => {
    for (const { name, code } of nativeBlocks) write(join(four, name), code)
    write(join(four, "modules.ts"), everyModule.join("\n"))
    const files = readdirSync(four).filter((name) => name.endsWith(".ts"))
    const flags = ["--strict", "--module", "nodenext", "--target", "es2024", "--declaration", "--outDir", "out"]
    await succeeds(four, process.execPath, join(root, "node_modules/typescript/bin/tsc"), ...flags, ...files)
  })

  it("its public types do not speak of the build's own Either", () => {
    const declarations = Object.values(manifest.exports).flatMap(({ types }) => types ?? [])
    const text = (file) => readFileSync(join(four, "node_modules/surefoot", file), "utf8")
    expect(declarations.filter((file) => /\bEither\b/.test(text(file).replace(/\/\*\*[^]*?\*\//g, "")))).toEqual([])
  })

  it("the tutorial prints what it says, and its test passes", async () => {
    const cwd = testDirectory()
    const page = readFileSync(join(root, "docs/tutorial.md"), "utf8")
    const steps = Array.from(page.matchAll(/^\$ (CRASH=1 )?npx tsx main\.ts (.*)\n([^$`]*)/gm))
    expect(steps).not.toEqual([])
    for (const [, crash, words, printed] of steps) {
      const args = [join(four, "main.js"), ...words.split(" ")]
      expect(spawnSync(process.execPath, args, { cwd, env: { CRASH: crash }, encoding: "utf8" }).stdout).toBe(printed)
    }
    expect(await succeeds(four, process.execPath, "agent.test.js")).toMatch(/pass 1\b/)
  })

  it("its command runs an agent's module, and reads a key that the module has redacted", async () => {
    const { url, requests } = await modelServer(["Hello."])
    const module = `import { Redacted } from "effect"
      import { Agent } from "surefoot"
      import * as Model from "surefoot/providers/Model"
      export default Agent.make({ name: "own" })
      export const layer = Model.layer("compatible/test", { baseUrl: "${url}", apiKey: Redacted.make("test-key") })`
    write(join(four, "agent.mjs"), module)
    const args = ["run", "Go", "--agent", "agent.mjs", "--store", "store.db", "--sandbox", "host"]
    args.push("--model", "compatible/unused", "--base-url", `${url}/unused`)
    const { stdout } = await launch(join(four, "node_modules/.bin/surefoot"), args, { cwd: four, env }).ended
    expect([stdout, requests.length]).toEqual(["Hello.\n", 1])
  })
})

const peer = async (line, ...args) => {
  const { stdout, stderr } = await launch(process.execPath, ["peer.js", ...args], { cwd: lines[line], env }).ended
  expect(stderr).toBe("")
  return JSON.parse(stdout)
}

const serving = async (line, ...args) => {
  const { seen } = launch(process.execPath, ["peer.js", "serve", ...args], { cwd: lines[line], env })
  await until(() => seen.stdout.includes("\n") || seen.stderr)
  expect(seen.stderr).toBe("")
  const url = seen.stdout.trim()
  await until(async () => (await fetch(`${url}/v1/ready`)).ok)
  return url
}

const pairs = [
  [3, 4],
  [4, 3]
]

describe("beside the Effect 3 package", () => {
  it.each(pairs)("a session that Effect %i suspended resumes on Effect %i", async (first, second) => {
    const cwd = testDirectory()
    const main = (line, ...words) => succeeds(cwd, process.execPath, join(lines[line], "main.js"), ...words)
    expect(await main(first, "ask", "s")).toBe("Waiting for approval of call00001.\n")
    expect(await main(second, "allow", "s", "call00001")).toBe("The bank pays for order 42.\nIt is refunded.\n")
  })

  it.each(pairs)("the client of Effect %i speaks to the server of Effect %i", async (client, server) => {
    expect(await peer(client, "order", await serving(server))).toEqual([
      "Suspended",
      `Due in 2030, said Effect ${server}`
    ])
  })

  it("both offer a model schemas that take and refuse the same values, with the same descriptions", async () => {
    const [ofThree, ofFour] = [await peer(3, "tools"), await peer(4, "tools")]
    const values = [null, true, 0, 1, 1.5, -1, "", "ab", "abc", "ABC", "NaN", "slow", [], {}]
    const line = { sku: "abc", count: 1 }
    const valid = { lines: [line], amount: 5, coupon: null, due: "2030", speed: "slow" }
    const inLines = values.flatMap((value) => ["sku", "count", "more"].map((key) => [{ ...line, [key]: value }]))
    for (const [at, { name, input }] of ofThree.entries()) {
      const base = name === "order" ? valid : Object.fromEntries((input.required ?? []).map((key) => [key, "text"]))
      const keys = [...Object.keys(input.properties), "unknown"]
      const samples = keys.flatMap((key) =>
        [undefined, ...values, ...inLines].map((value) => JSON.parse(JSON.stringify({ ...base, [key]: value })))
      )
      const [verdicts, others] = [input, ofFour[at].input].map((schema) => {
        const validator = new Validator(structuredClone(schema), "2020-12")
        return samples.map((sample) => [sample, validator.validate(sample).valid])
      })
      expect(others, name).toEqual(verdicts)
      expect(verdicts.map(([, isValid]) => isValid)).toContain(true)
      // Effect 3 adds descriptions of its own, such as "an integer".
      for (const [key, { description }] of Object.entries(ofFour[at].input.properties))
        if (description) expect(JSON.stringify(input.properties[key])).toContain(JSON.stringify(description))
    }
    expect(ofFour[0].input.properties).toMatchObject({
      amount: { description: "In dollars" },
      due: { description: "When it is due" }
    })
  })

  describePostgres("in a deployment that rolls from one to the other", ({ server }) => {
    it("a turn that paused on either's cluster goes on at the other's", async () => {
      await succeeds(four, "npm", "install", "@effect/sql-pg@4")
      const store = await server().database()
      const urls = { 3: await serving(3, store), 4: await serving(4, store) }
      for (const [first, second] of pairs)
        expect((await peer(4, "order", urls[first], urls[second]))[1]).toBe(`Due in 2030, said Effect ${second}`)
    })
  })
})
