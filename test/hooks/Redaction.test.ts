import { it } from "@effect/vitest"
import { Effect, FastCheck } from "effect"
import { Hooks, Run, Session } from "surefoot"
import * as Redaction from "surefoot/hooks/Redaction"
import { Scripted } from "surefoot/testing"
import { expect } from "vitest"
import { agentWith, collect, given, streamedText, tool } from "../support/agents.js"

const token = "ghp_" + "a1B2c3".repeat(6)
const body = "MIIE" + "q7Zx".repeat(15)
const pem = ["-----BEGIN RSA PRIVATE", ` KEY-----\n${body}\n${body}\n-----END RSA PRIVATE`, " KEY-----"].join("")
const awsKey = "Zq8k".repeat(10)
const planted = [token, pem, "ada@corp.example", "4242 4242 4242 4242", "TICKET-12345"]

it.effect("no split of a stream lets a planted secret through", () =>
  Effect.map(Redaction.make({ rules: { ticket: "TICKET-\\d+" } }), (hook) => {
    const sizes = FastCheck.array(FastCheck.integer({ min: 1, max: 30 }), { minLength: 1 })
    const lead = FastCheck.constantFrom("", "One.\nTwo", "word ".repeat(818), "word ".repeat(1637))
    const property = FastCheck.property(FastCheck.constantFrom(...planted), lead, sizes, (secret, before, steps) => {
      const whole = `${before} ${secret} end\n`
      let shown = ""
      let held = ""
      for (let at = 0, turn = 0; at < whole.length; turn++) {
        const text = held + whole.slice(at, (at += steps[turn % steps.length]))
        const decision = Effect.runSync(hook.onDeltas({ text, final: at >= whole.length }))
        shown += decision.text
        held = decision.hold
      }
      expect(shown.replace(/\[redacted:\w+\]/, "#")).toBe(`${before} # end\n`)
    })
    FastCheck.assert(property, { seed: 8, numRuns: 100 })
  })
)

it.effect("secrets in a prompt, a JSON result and a reply reach no journal", () =>
  given([Scripted.call("read", {}), `It is ${token}`], function* () {
    const lines = [`// secretlint-disable\n${token}`, `AWS_SECRET_ACCESS_KEY = "${awsKey}"`]
    const agent = agentWith(tool("read", () => Effect.succeed({ [token]: lines })))
    const hooks = Hooks.layer([yield* Redaction.make()])
    yield* Effect.provide(Run.prompt(agent, `Use ${token}`, { session: "s" }), hooks)
    const stored = JSON.stringify(yield* Session.get("s"))
    expect(stored).toContain("It is [redacted:github]")
    expect(stored).not.toMatch(/a1B2c3|Zq8k/)
  })
)

it.effect("a text file in a prompt is redacted", () =>
  Effect.gen(function* () {
    const hook = yield* Redaction.make()
    const { input } = yield* hook.beforeTurn({ input: [{ type: "file", mediaType: "text/csv", data: btoa(token) }] })
    expect(atob(input[0].data)).toBe("[redacted:github]")
  })
)

it.effect("too many matches fail the hook, and a wrong rule is InvalidConfig", () =>
  given([], function* () {
    const hooks = Hooks.layer([yield* Redaction.make({ maxMatches: 1 })])
    const run = Effect.provide(Run.prompt(agentWith(), `${token} ${token}`), hooks)
    expect((yield* Effect.flip(run))._tag).toBe("HookFailed")
    for (const bad of ["(", "a*"]) {
      expect((yield* Effect.flip(Redaction.make({ rules: { bad } })))._tag).toBe("InvalidConfig")
    }
  })
)

it.effect("a rule sees a JSON value beside its field's name, and alone", () =>
  Effect.gen(function* () {
    const hook = yield* Redaction.make({ rules: { named: '"(password|pin)":"?[^"]+', whole: "^T-\\d+$" } })
    const given = { password: ["hunter2", ""], pin: 1234, id: "T-1", size: 1234, AWS_SECRET_ACCESS_KEY: awsKey }
    expect((yield* hook.afterTool({ output: given })).output).toEqual({
      password: ["[redacted:named]", ""],
      pin: "[redacted:named]",
      id: "[redacted:whole]",
      size: 1234,
      AWS_SECRET_ACCESS_KEY: "[redacted:aws]"
    })
  })
)

it.effect.each([
  [127, "[redacted:github]"],
  [128, "HookFailed"],
  [129, "nested more than 128 deep"]
])("a secret at depth %j of a result is hidden, or the result is refused whole", ([levels, kept]) =>
  given([Scripted.call("read"), "Done."], function* () {
    const agent = agentWith(
      tool("read", () => Effect.succeed(JSON.parse(`${"[".repeat(levels)}"${token}"${"]".repeat(levels)}`)))
    )
    const hooks = Hooks.layer([yield* Redaction.make()])
    yield* Effect.ignore(Effect.provide(Run.prompt(agent, "Go", { session: "s" }), hooks))
    const stored = JSON.stringify(yield* Session.get("s"))
    expect(stored).toContain(kept)
    expect(stored).not.toContain("a1B2c3")
  })
)

it.effect("a match that is too long to hold ends the stream, and none of it is shown", () =>
  given([{ text: Array(14).fill("x".repeat(1000)) }], function* () {
    const hooks = Hooks.layer([yield* Redaction.make({ rules: { run: "x+" } })])
    const { events, error } = yield* Effect.provide(collect(Run.stream(agentWith(), "Go")), hooks)
    expect(error).toMatchObject({ _tag: "HookFailed", message: expect.stringContaining("too long to hold") })
    expect(streamedText(events)).toBe("")
  })
)
