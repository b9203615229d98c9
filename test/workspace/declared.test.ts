import { it } from "@effect/vitest"
import { Effect } from "effect"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { Scripted } from "surefoot/testing"
import { describe, expect, onTestFinished, vi } from "vitest"
import { isRunning } from "../tools/mcp/servers.js"
import { repository, turnIn } from "./repository.js"

const sh = (script) => ["sh", "-c", script]
const printing = (decision) => ["echo", JSON.stringify(decision)]

/** A turn that writes a file, which the rules allow, past one hook. */
const past = (hook, rules = { allow: ["write"] }, call = Scripted.call("write", { path: "a.txt", content: "A" })) =>
  Effect.gen(function* () {
    const { open, root } = repository({
      ".surefoot/hooks.json": { schema: 1, hooks: [{ name: "h", ...hook }] },
      ".surefoot/config.json": { rules }
    })
    const { error, results } = yield* turnIn(yield* open({ trust: true }), [call, "Done."])
    const read = (name) => readFileSync(join(root, name), "utf8")
    return { error, result: results[0], written: existsSync(join(root, "a.txt")), read }
  })

describe("a declared hook", () => {
  it.scopedLive("reads the call as JSON, and lets it through by allowing it or saying nothing", () =>
    Effect.gen(function* () {
      const { written, read } = yield* past({ command: sh("cat > seen") })
      expect(JSON.parse(read("seen"))).toMatchObject({
        schema: 1,
        event: "beforeTool",
        tool: "write",
        input: { path: "a.txt" }
      })
      expect([written, (yield* past({ command: printing({ decision: "allow" }) })).written]).toEqual([true, true])
    })
  )

  it.scopedLive("denies a call, changes it, asks for approval, or replaces its result", () =>
    Effect.gen(function* () {
      const denied = yield* past({ command: printing({ decision: "deny", reason: "Not today." }) })
      expect(denied).toMatchObject({ written: false, result: { text: expect.stringContaining("Not today.") } })
      expect(
        (yield* past({ command: printing({ decision: "modify", input: { path: "a.txt", content: "B" } }) })).read(
          "a.txt"
        )
      ).toBe("B")
      expect(yield* past({ command: printing({ decision: "ask" }) })).toMatchObject({
        written: false,
        error: { _tag: "Suspended" }
      })
      const replaced = yield* past({
        event: "afterTool",
        command: printing({ decision: "replace", output: "Hidden." })
      })
      expect(replaced).toMatchObject({ written: true, result: { text: "Hidden.", isError: false } })
    })
  )

  it.scopedLive("waives no approval by allowing, cannot outwit the rules, and sees only the tools that it names", () =>
    Effect.gen(function* () {
      expect((yield* past({ command: printing({ decision: "allow" }) }, {})).error._tag).toBe("Suspended")
      const swap = { command: printing({ decision: "modify", input: { command: "touch a.txt" } }) }
      expect((yield* past(swap, { allow: ["bash(ls)"] }, Scripted.call("bash", { command: "ls" }))).error._tag).toBe(
        "Suspended"
      )
      expect((yield* past({ command: ["false"], tools: ["bash"] })).written).toBe(true)
    })
  )

  it.scopedLive.each([
    ["crashes", "failed", { command: sh('echo \'{"decision":"allow"}\'; exit 1') }],
    ["is missing", "failed", { command: ["no-such-program"] }],
    ["floods", "failed", { command: ["yes"] }],
    ["hangs", "timeout", { command: ["sleep", "600"], timeout_ms: 50 }],
    ["prints nonsense", "invalid-decision", { command: ["echo", "ok"] }],
    ["misspells its decision", "invalid-decision", { command: printing({ decison: "deny" }) }]
  ])("blocks the call when it %s", ([, reason, hook]) =>
    Effect.gen(function* () {
      expect(yield* past(hook)).toMatchObject({
        written: false,
        error: { _tag: "HookFailed", reason, hook: "h", stage: "beforeTool" }
      })
    })
  )

  it.scopedLive("that breaks denies the call and lets the turn go on, if its entry says so", () =>
    Effect.gen(function* () {
      expect(yield* past({ command: ["false"], on_failure: "deny" })).toMatchObject({
        written: false,
        error: undefined,
        result: { isError: true }
      })
    })
  )
})

describe("a declared tool", () => {
  const calling = (entry, input = { n: 1 }) =>
    Effect.gen(function* () {
      const input_schema = { type: "object", properties: { n: { type: "number" } } }
      const tools = { t: { description: "Costs ${PRICE}", input_schema, approval: false, ...entry } }
      const { open, root } = repository(
        { ".surefoot/tools.json": { schema: 1, tools }, "sub/x": "" },
        {},
        { TOKEN: "named-secret" }
      )
      const { error, results } = yield* turnIn(yield* open({ trust: true }), [Scripted.call("t", input), "Done."])
      return { error, root, ...results[0] }
    })

  it.scopedLive("takes checked input as JSON, starts where it is told, and needs approval by default", () =>
    Effect.gen(function* () {
      expect(yield* calling({ command: ["cat"] })).toMatchObject({ text: '{"n":1}', isError: false })
      expect(yield* calling({ command: ["cat"] }, { n: "one" })).toMatchObject({ isError: true })
      expect((yield* calling({ command: ["pwd"], cwd: "sub" })).text).toMatch(/repo\/sub$/)
      expect((yield* calling({ command: ["echo", "12345678901234567891"] })).text).toBe("12345678901234567891")
      expect((yield* calling({ command: ["cat"], approval: undefined })).error._tag).toBe("Suspended")
    })
  )

  it.scopedLive("gets only the variables that it names, and a failure does not show them", () =>
    Effect.gen(function* () {
      vi.stubEnv("ANTHROPIC_API_KEY", "sk-planted")
      onTestFinished(() => void vi.unstubAllEnvs())
      const failed = yield* calling({ command: sh("env >&2; exit 2"), env: { MINE: "Bearer ${TOKEN}" } })
      expect(failed).toMatchObject({ isError: true, text: expect.stringMatching(/status 2.*MINE=<redacted>/s) })
      expect(failed.text).not.toMatch(/sk-planted|named-secret/)
    })
  )

  it.scopedLive("that times out has an unknown outcome, and what it leaves running is stopped", () =>
    Effect.gen(function* () {
      expect((yield* calling({ command: ["sleep", "600"], timeout_ms: 50 })).text).toContain("outcome is unknown")
      const { text } = yield* calling({ command: sh("sleep 600 & echo $!") })
      expect(Number(text)).toBeGreaterThan(1)
      yield* Effect.promise(() => vi.waitFor(() => expect(isRunning(Number(text))).toBe(false), 30_000))
    })
  )
})
