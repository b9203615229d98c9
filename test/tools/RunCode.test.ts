import { it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Schema } from "effect"
import { buildSync } from "esbuild"
import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { Errors, Run } from "surefoot"
import { Scripted } from "surefoot/testing"
import * as RunCode from "surefoot/tools/RunCode"
import { describe, expect, onTestFinished } from "vitest"
import { agentWith, given, hooksOf, resultsIn, tool } from "../support/agents.js"
import { bundle, root } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"

const script = (...codes) => [...codes.map((code) => Scripted.call("run_code", { code })), "Done."]

/** What the model is told of each piece of code, in a turn that goes on to its end. */
const resultsOf = (codes, options = {}) =>
  given(script(...codes), function* (model) {
    const report = yield* Run.prompt(agentWith(yield* RunCode.make(options)), "Go")
    expect(report.text).toBe("Done.")
    return resultsIn(model.requests.at(-1))
  })

const Anything = Schema.Record({ key: Schema.String, value: Schema.Unknown })
const recording = (name, seen, extra = {}) =>
  tool(name, (input) => Effect.sync(() => seen.push(input)), { input: Anything, ...extra })

describe("run_code", () => {
  it.live("gives the model what the code returns and prints, and its error with the line", () =>
    Effect.gen(function* () {
      const results = yield* resultsOf([
        "console.log('a\\0é', { n: 1n }, new Set([1])); return [6 * 7, '😀']",
        "const a = 1",
        "console.log('before')\n\nnull.x",
        "return (",
        "await new Promise(() => {})"
      ])
      expect(JSON.parse(results[0].text)).toEqual({ result: [42, "😀"], log: 'a\0é {"n":"1"} [1]\n' })
      expect(results[1]).toMatchObject({ text: "{}", isError: false })
      expect(results[2].text).toMatch(/^The code failed: TypeError.*\(line 3\)\nIt printed:\nbefore\n$/)
      expect(results[3].text).toMatch(/^The code failed: SyntaxError/)
      expect(results[4].text).toContain("nothing will settle")
    })
  )

  it.live("has no host, and keeps nothing from one call to the next", () =>
    Effect.gen(function* () {
      const names = ["process", "require", "fetch", "setTimeout", "WebAssembly", "std", "os", "performance", "kept"]
      const [, globals, imported] = yield* resultsOf([
        "globalThis.kept = 1",
        `return ${JSON.stringify(names)}.filter((name) => name in console.log.constructor("return globalThis")())`,
        "await import('node:fs')"
      ])
      expect(JSON.parse(globals.text)).toEqual({ result: [] })
      expect(imported.isError).toBe(true)
    })
  )

  it.live.each([
    ["an endless loop", "while (true) {}", { fuel: 1e6 }, "instruction limit of 1000000"],
    ["a loop that catches everything", "for (;;) try { for (;;); } catch {}", { fuel: 1e6 }, "instruction limit"],
    ["endless promises", "for (;;) await 0", { fuel: 1e5 }, "instruction limit"],
    ["a loop with fuel to spare", "for (;;);", { fuel: 1e15, maxTime: 100 }, "time limit of 100 ms"],
    ["a hog of arrays", "for (const a = []; ; ) a.push(new Array(1e5).fill(1))", {}, "memory limit of 33554432"],
    ["a hog of small objects", "for (let a; ; ) a = { a, b: [1, 2, 3] }", {}, "memory limit"],
    ["one huge buffer", "new Uint8Array(2 ** 31 - 1)", {}, "memory limit"],
    ["deep recursion", "const f = () => 1 + f(); f()", {}, "stack limit"],
    ["deep recursion in the parser", "eval('['.repeat(1e6))", {}, "stack limit"],
    ["endless output", "for (;;) console.log('x'.repeat(99))", { maxOutput: 5000 }, "output limit of 5000"],
    ["a huge result", "return 'x'.repeat(1e6)", {}, "output limit"],
    ["endless calls", "for (;;) tools.note({})", { tools: [recording("note", [])] }, "limit of 1000 tool calls"]
  ])("%s ends in a result that names the limit, and the run goes on", ([, code, options, limit]) =>
    Effect.gen(function* () {
      const [result] = yield* resultsOf([code], { maxMemory: 2 ** 25, ...options })
      expect(result).toMatchObject({ isError: true, text: expect.stringContaining(limit) })
    })
  )

  it.live("a tool's result that does not fit in memory names that limit", () =>
    Effect.gen(function* () {
      const tools = [tool("big", () => Effect.succeed("x".repeat(12e6)))]
      const [result] = yield* resultsOf(["return (await tools.big()).length"], { tools, maxMemory: 2 ** 24 })
      expect(result.text).toContain("memory limit")
    })
  )

  it.live("its calls pass through hooks and schemas, and a failed one throws in the code", () =>
    Effect.gen(function* () {
      const seen = []
      const code = `const why = (call) => call.catch((error) => error.message)
        return [await tools.note({ a: 1 }), await why(tools.secret()), await why(tools.typed({ n: "x" })),
          await why(tools.note(3)), typeof tools.ungranted]`
      const typed = recording("typed", seen, { input: Schema.Struct({ n: Schema.Number }) })
      const hooks = hooksOf({
        beforeTool: ({ name }) => Effect.succeed(name === "secret" ? { deny: "Not that." } : {})
      })
      const [result] = yield* given(script(code), function* (model) {
        const runCode = yield* RunCode.make({ tools: [recording("note", seen), recording("secret", seen), typed] })
        expect(runCode.description).toContain('tools.typed: typed\nInput: {"type":"object"')
        yield* Effect.provide(Run.prompt(agentWith(runCode, recording("ungranted", seen)), "Go"), hooks)
        return resultsIn(model.requests[1])
      })
      expect(JSON.parse(result.text).result).toEqual([
        1,
        expect.stringContaining("Not that."),
        expect.stringContaining("Expected number"),
        expect.stringContaining("must be an object"),
        "undefined"
      ])
      expect(seen).toEqual([{ a: 1 }])
    })
  )

  it.live("fails for a rejection that nothing handles, and for a time zone or a locale", () =>
    Effect.gen(function* () {
      const main = "async function main() { await 0; null.boom }\n"
      const dropped = [
        "main()",
        "void main()",
        "const p = main()",
        "main().then(() => 1)",
        "[1].forEach(async () => { await main() })",
        "Promise.all([main()])"
      ]
      const handled = [
        "main().catch(() => {})",
        "const p = main(); await 0; await 0; await 0; try { await p } catch {}",
        "await Promise.allSettled([1].map(async () => main()))"
      ]
      const locales = ["new Date(0).toLocaleString('en-US', { timeZone: 'Asia/Tokyo' })", "(1.5).toLocaleString('de')"]
      const results = yield* resultsOf([...[...dropped, ...handled].map((code) => main + code), ...locales])
      expect(results).toMatchObject([
        ...dropped.map(() => ({
          isError: true,
          text: expect.stringMatching(/TypeError.*boom.*line 1.*nothing awaited/)
        })),
        ...handled.map(() => ({ isError: false })),
        ...locales.map(() => ({ isError: true, text: expect.stringContaining("no Intl") }))
      ])
    })
  )

  it.live("tells the model which calls took effect before a failure, and of a failure that nothing awaited", () =>
    Effect.gen(function* () {
      const tools = [recording("pay", []), tool("fail", () => new Errors.ToolFailure({ message: "No." }))]
      const [failed, unawaited] = yield* resultsOf(["await tools.pay(); await tools.fail()", "tools.fail()"], { tools })
      expect(failed.text).toMatch(/ToolError: No\..*\nThese calls had succeeded, and are not undone: pay ×1\./)
      expect(unawaited.text).toContain("A call of fail that nothing waited for failed: No.")
    })
  )

  it.live("random numbers, the clock and races come out the same after a pause, so no effect happens twice", () => {
    const code = `
      const order = []
      await Promise.all(["slow", "quick", "quick"].map((name) => tools[name]().then((n) => order.push(name + n))))
      const facts = { random: Math.random(), now: Date.now(), zone: new Date().getTimezoneOffset(), order }
      await tools.pay(facts)
      await tools.confirm({})
      return facts`
    return given(script(code, "return Math.random()"), function* (model) {
      const [paid, confirmed] = [[], []]
      const quickRan = yield* Deferred.make()
      let count = 0
      const tools = [
        tool("slow", () => Effect.map(Deferred.await(quickRan), () => ++count)),
        tool("quick", () => Effect.zipLeft(Effect.succeed(++count), Deferred.succeed(quickRan, 0))),
        recording("pay", paid),
        recording("confirm", confirmed, { approval: true })
      ]
      const agent = agentWith(yield* RunCode.make({ tools }))
      const began = Date.now()
      const { requests } = yield* Effect.flip(Run.prompt(agent, "Go", { session: "s" }))
      expect([requests[0].name, paid.length, confirmed]).toEqual(["confirm", 1, []])

      yield* Run.resume(agent, "s", { answers: { [requests[0].request]: { _tag: "Allow" } } })
      const [first, second] = resultsIn(model.requests.at(-1)).map(({ text }) => JSON.parse(text).result)
      expect([paid, confirmed, count]).toEqual([[first], [{}], 3])
      expect(first.order).toEqual(["slow2", "quick1", "quick3"])
      expect(first.now).toBeGreaterThanOrEqual(began)
      expect(second).not.toBe(first.random)
    })
  })

  it.live("a tool's own error reaches the caller, after the calls beside it have ended", () =>
    given(script("await Promise.all([tools.slow(), tools.broken()]); await tools.later()"), function* () {
      const broke = yield* Deferred.make()
      const seen = []
      const tools = [
        tool("slow", () => Effect.map(Effect.delay(Deferred.await(broke), 20), () => seen.push("slow"))),
        tool("broken", () => Effect.zipRight(Deferred.succeed(broke, 0), Effect.fail({ _tag: "Fraud" }))),
        recording("later", seen)
      ]
      const error = yield* Effect.flip(Run.prompt(agentWith(yield* RunCode.make({ tools })), "Go"))
      expect([error._tag, seen]).toEqual(["Fraud", ["slow"]])
    })
  )

  it.live("a call that a crash cut short is in doubt, and is not made again", () =>
    given(script("await tools.pay()"), function* () {
      const started = yield* Deferred.make()
      const pay = tool("pay", () => Effect.zipRight(Deferred.succeed(started, 0), Effect.never))
      const agent = agentWith(yield* RunCode.make({ tools: [pay] }))
      const fiber = yield* Effect.fork(Run.prompt(agent, "Go", { session: "s" }))
      yield* Effect.zipRight(Deferred.await(started), Fiber.interrupt(fiber))
      expect(yield* Effect.flip(Run.resume(agent, "s"))).toMatchObject({
        _tag: "ResumeReplayBlocked",
        calls: [{ name: "pay" }]
      })
    })
  )

  it.live.each([
    [{ fuel: 0 }, "fuel"],
    [{ maxMemory: 1000 }, "maxMemory"],
    [{ maxMemory: 2 ** 32 }, "maxMemory"],
    [{ maxTime: Infinity }, "maxTime"],
    [{ maxOutput: 2 ** 30 }, "maxOutput"],
    [{ tools: [recording("a", []), recording("a", [])] }, "tools"],
    [{ tools: [recording("not a name", [])] }, "tools"]
  ])("a wrong setting is InvalidConfig (%#)", ([options, field]) =>
    Effect.map(Effect.flip(RunCode.make(options)), (error) =>
      expect(error).toMatchObject({ _tag: "InvalidConfig", field })
    )
  )

  it("after SIGKILL, a minified bundle in another time zone goes on without paying twice", async () => {
    const directory = testDirectory()
    const plain = bundle(new URL("fixtures/killedCode.ts", import.meta.url))
    mkdirSync(join(root, "node_modules/.cache"), { recursive: true })
    const outdir = mkdtempSync(join(root, "node_modules/.cache/minified-"))
    onTestFinished(() => rmSync(outdir, { recursive: true }))
    const outfile = join(outdir, "main.mjs")
    const options = { bundle: true, minify: true, keepNames: true, format: "esm", platform: "node" } as const
    const banner = { js: 'import { createRequire as $r$ } from "node:module"; const require = $r$(import.meta.url);' }
    buildSync({ ...options, entryPoints: [plain], outfile, packages: "external", banner })
    const run = (file, TZ, step) =>
      promisify(execFile)(process.execPath, [file, directory, step], { env: { ...process.env, TZ } })

    await expect(run(plain, "Asia/Tokyo", "prompt")).rejects.toMatchObject({ signal: "SIGKILL" })
    const { stdout } = await run(outfile, "America/Lima", "resume")
    const paid = readFileSync(join(directory, "paid"), "utf8").trim().split("\n")
    expect(paid).toHaveLength(2)
    expect(JSON.parse(stdout).result).toEqual(paid)
  })
})
