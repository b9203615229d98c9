import { it } from "@effect/vitest"
import { Effect, FastCheck, Schema } from "effect"
import { generateKeyPairSync } from "node:crypto"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { Agent, Hooks, Run, Session, Tool } from "surefoot"
import * as Redaction from "surefoot/hooks/Redaction"
import * as Memory from "surefoot/memory/Memory"
import * as Host from "surefoot/sandboxes/Host"
import { Scripted } from "surefoot/testing"
import * as Coding from "surefoot/tools/Coding"
import { expect } from "vitest"
import { ann, freshPath, open } from "../memory/fixtures.js"
import { agentWith, collect, given, resultsIn, streamedText, tool } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"
import { plantedSecrets, randomFrom } from "./planted.js"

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
      pin: 0,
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

const redacted = (hook, output) => Effect.runSync(hook.afterTool({ output })).output

it.effect("ordinary values stay as they are, alone, as JSON and across the edges of windows", () =>
  Effect.map(Redaction.make(), (hook) => {
    const random = randomFrom(1)
    const numbers = Array.from({ length: 3000 }, (_, n) => (n % 2 ? random() : Math.floor(random() * 9e15)))
    const texts = [
      "0.3333333333333331",
      Array.from({ length: 60 }, (_, n) => 1990 + n).join(" "),
      ...Array.from({ length: 20 }, (_, n) => `ports ${[0, 1, 2, 3].map((more) => 4000 + n + more).join(" ")}`),
      "git clone git@github.com:acme/shop.git; scp a deploy@host.example.com:/srv",
      "logo@2x.png getty@tty1.service effect@3.22.0 +@app.route",
      'const header = "-----BEGIN PRIVATE KEY-----"\nconst footer = "-----END PRIVATE KEY-----"',
      "apiKey = process.env.OPENAI_API_KEY\nDB_PASSWORD=${DB_PASSWORD}\npostgres://app:${PASSWORD}@db/app",
      JSON.stringify({ numbers }),
      JSON.stringify({ numbers }, null, 2)
    ]
    for (const value of [...texts, { numbers, id: "4242424242424242" }]) expect(redacted(hook, value)).toEqual(value)
  })
)

it.effect("each kind of secret is hidden in prose, in a field and in JSON text, which stays JSON", () =>
  Effect.map(Redaction.make(), (hook) => {
    for (const { kind, text, secret } of plantedSecrets(randomFrom(2))) {
      const asJson = redacted(hook, JSON.stringify({ log: `first\n${text}\nlast` }))
      const shown = [redacted(hook, `Use\n${text}\nnow`), redacted(hook, { value: text }).value, JSON.parse(asJson).log]
      expect(
        shown.filter((one) => one.includes(secret) || !one.includes("[redacted:")),
        kind
      ).toEqual([])
    }
  })
)

it.effect("a typed answer keeps its fractions, and a hidden number is still a number", () =>
  given(
    ['{"share":0.3333333333333331,"card":4242424242424242,"to":"a\\nada@corp.example"}'],
    function* () {
      const output = Schema.Struct({ share: Schema.Number, card: Schema.Number, to: Schema.String })
      const report = yield* Effect.provide(
        Run.prompt(Agent.make({ name: "a", output }), "Go"),
        Hooks.layer([Redaction.make()])
      )
      expect(report.output).toEqual({ share: 0.3333333333333331, card: 0, to: "a\n[redacted:email]" })
    },
    { nativeOutput: "always" }
  )
)

it.live("a key file is hidden when it is read whole, by pages or through grep", () =>
  given(
    [
      {
        calls: [
          ...[{ path: "ed" }, { path: "rsa", limit: 5 }, { path: "rsa", offset: 6 }].map((input) => ({
            name: "read",
            input
          })),
          { name: "grep", input: { pattern: "." } }
        ]
      },
      "Done."
    ],
    function* (model) {
      const directory = testDirectory()
      const keys = { ed: generateKeyPairSync("ed25519"), rsa: generateKeyPairSync("rsa", { modulusLength: 1024 }) }
      const pems = Object.entries(keys).map(([name, { privateKey }]) => [
        name,
        privateKey.export({ type: "pkcs8", format: "pem" })
      ])
      for (const [name, text] of pems) writeFileSync(join(directory, name), text)
      const layers = [Hooks.layer([Redaction.make()]), Host.layer({ directory })]
      yield* Effect.provide(Run.prompt(agentWith(Coding.read, Coding.grep), "Go"), layers)
      const results = resultsIn(model.requests[1]).map(({ text }) => text)
      const lines = pems.flatMap(([, text]) => text.split("\n").filter((line) => /^[^-]{8}/.test(line)))
      expect(lines.filter((line) => results.join().includes(line))).toEqual([])
      expect(results).toEqual(Array(4).fill(expect.stringContaining("[redacted:privatekey]")))
    }
  )
)

it.scopedLive("whatever is sent is covered, in any order of hooks, and an unchanged message keeps its identity", () =>
  given(
    ({ step }) => (step === 1 ? Scripted.call("t") : "Done."),
    function* (model) {
      const memory = yield* open(yield* freshPath("store.db"))
      yield* memory.remember(ann, { text: `The deploy token is ${token}` })
      const adds = () => Effect.succeed({ instructions: [token], context: [token] })
      const others = [Memory.hook(ann), { name: "adds", beforeTurn: adds, beforeStep: adds }]
      const input = Schema.Struct({ to: Schema.optional(Schema.String.annotations({ description: token })) })
      const file = { type: "file", mediaType: "text/plain", data: btoa(token) }
      const t = tool("t", () => Effect.succeed(Tool.content([file])), { description: token, input })
      const agent = Agent.make({ name: "a", instructions: token, tools: [t] })
      const history = [
        { role: "user", content: [{ type: "text", text: token }] },
        { role: "assistant", content: [{ type: "text", text: token }] }
      ]
      for (const hooks of [
        [Redaction.make(), ...others],
        [...others, Redaction.make()]
      ]) {
        yield* Run.prompt(agent, "deploy", { history }).pipe(
          Effect.provide(Hooks.layer(hooks)),
          Effect.provide(memory.context)
        )
      }
      const sent = JSON.stringify(model.requests)
      expect([sent.includes("a1B2c3"), sent.includes(file.data)]).toEqual([false, false])
      expect(sent).toContain("The deploy token is [redacted:github]")
      expect(model.requests[1].messages[0]).toBe(model.requests[0].messages[0])
      expect(model.requests[1].tools).toBe(model.requests[0].tools)
      yield* Effect.provide(
        Run.prompt({ ...agent, tools: [t], toolChoice: "none" }, "Go"),
        Hooks.layer([Redaction.make()])
      )
      expect(JSON.stringify(model.requests.slice(4))).not.toContain("a1B2c3")
    }
  )
)

it.effect("what is allowed is left, and what is hidden is not hidden again", () =>
  Effect.gen(function* () {
    const hook = yield* Redaction.make({ allow: ["*@Acme.com"], rules: { word: "red\\w+" } })
    const once = redacted(hook, "help@acme.com ada@corp.example reddish")
    expect([once, redacted(hook, once)]).toEqual(Array(2).fill("help@acme.com [redacted:email] [redacted:word]"))
    expect(yield* Effect.flip(Redaction.make({ allow: ["*"] }))).toMatchObject({ field: "redaction.allow" })
  })
)
