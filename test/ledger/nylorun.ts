import { Effect, Redacted, Schema } from "effect"
import { symlinkSync } from "node:fs"
import { join } from "node:path"
import { Agent, Answer, Errors, Run, Session } from "surefoot"
import * as Client from "surefoot/client"
import * as Bubblewrap from "surefoot/sandboxes/Bubblewrap"
import * as Host from "surefoot/sandboxes/Host"
import { expect } from "vitest"
import { wires } from "../providers/ask.js"
import { providerOf } from "../providers/asking.js"
import { agentWith, tool } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"
import * as P from "./provoke.js"
import { fails, needing, row, shows, tells } from "./Row.js"

const { hi, plain, session } = P

const naming = (words: RegExp) =>
  function* ({ message }) {
    expect(message).toMatch(words)
  }

const codes = (...expected: Array<string>) =>
  function* ({ diagnostics }) {
    expect(diagnostics.map(({ code }) => code)).toEqual(expected)
  }

const replying = (reply) =>
  Effect.provide(
    hi(),
    providerOf(() => Effect.succeed(reply))
  )

/** Runs an agent until it suspends, and answers its one request. */
const answering = (agent, answer, check = (_request) => {}) =>
  Effect.flatMap(P.suspended(agent), ({ requests: [request] }) => {
    check(request)
    return Run.resume(agent, session, { answers: { [request.request]: answer } })
  })

const counting = { input: Schema.Struct({ count: Schema.Number }) }

export const nylorun = [
  row(
    "agent.build-failed; diagnostics; manifest",
    "An agent has several things wrong with it.",
    fails(
      "InvalidAgent",
      () => Agent.check(Agent.make({ name: "a", maxSteps: 0, tools: [tool("a b", P.ok)] })),
      "`diagnostics` lists them all.",
      codes("agent.invalid", "tool.name")
    ),
    shows("For a sound agent, `Agent.check` gives a manifest as JSON, with a `version`.", function* () {
      const manifest = yield* Agent.check(P.gated)
      expect([manifest.version, JSON.parse(JSON.stringify(manifest))]).toEqual([1, manifest])
    })
  ),
  row(
    "agent.lifecycle-sealed",
    "Code tries to alter an agent that exists.",
    shows("An agent is frozen. Make another from it.", function* () {
      const agent = agentWith(tool("t", P.ok))
      expect([agent, agent.tools, agent.tools[0]].map(Object.isFrozen)).toEqual([true, true, true])
      expect((yield* Agent.check(Agent.make({ ...agent, name: "other" }))).name).toBe("other")
    })
  ),
  row(
    "execution.invalid-state, invalid-input, incompatible",
    "A prompt comes while a turn waits, an option is wrong, or a resume lacks an open call's tool.",
    fails("InvalidState suspended", () => Effect.zipRight(P.suspended(), hi())),
    fails("InvalidInput options", () => hi(plain, { maxSteps: 0 })),
    fails("InvalidState incompatible", P.resumingWithoutTool)
  ),
  row(
    "execution.record-failed",
    "The journal cannot be written.",
    fails("StoreUnavailable locked", P.whileLocked, "A turn never goes on unrecorded.", function* (_, { model }) {
      expect(model.requests).toHaveLength(1)
    })
  ),
  row(
    "context.* (item, item-type, order, reason, slot)",
    "A hook's context is not a list of texts.",
    fails(
      "HookFailed invalid-decision",
      () => P.deciding("beforeStep", { context: [7] }),
      "The message names the field.",
      naming(/context/)
    )
  ),
  row(
    "configuration.* (invalid, instructions, order, reason, slot, tools, duplicate-tool-name)",
    "Instructions or tools are wrong, in the agent or in what a hook decides.",
    fails("InvalidAgent", () => hi(Agent.make({ name: "a", instructions: 7 })), undefined, naming(/instructions/)),
    fails("HookFailed invalid-decision", () => P.deciding("beforeTurn", { tools: { nobody: true } }))
  ),
  row(
    "configuration.model-selection-conflict, model.invalid-directive",
    "More than one part of the program picks a model.",
    shows("The `Provider` layer nearest to the run wins. Hooks have no say.", function* () {
      expect((yield* hi().pipe(P.saying(["Near."]), P.saying(["Far."]))).text).toBe("Near.")
      expect((yield* Effect.flip(P.deciding("beforeStep", { model: "other" }))).reason).toBe("invalid-decision")
    })
  ),
  row(
    "interaction.invalid, missing-resume, uncorrelated-resume",
    "A reply has the wrong type, is left out, or belongs to no question.",
    fails(
      "InvalidInput unknown-answer",
      () => answering(agentWith(tool("t", (_, call) => call.ask("How many?", Schema.Number))), Answer.reply("Some")),
      "For the wrong type. The question stays open."
    ),
    fails("InvalidInput missing-answer", () =>
      Effect.zipRight(P.suspended(), Run.resume(P.gated, session, { answers: {} }))
    ),
    fails("InvalidInput unknown-answer", P.answeringNoCall)
  ),
  row(
    "input.invalid-content",
    "A part of the prompt is not text, an image or a file.",
    fails("InvalidInput content", () => Run.prompt(plain, [{ type: "smell" }]))
  ),
  row(
    "output.invalid, invalid-schema",
    "The answer is wrong for the schema, or `output` is no schema.",
    fails("OutputMismatch", P.mismatched),
    fails("InvalidAgent", () => hi(Agent.make({ name: "a", output: {} })), undefined, codes("output.schema"))
  ),
  row(
    "json.invalid-data, invalid-object",
    "A signal, a hook's state or a tool's result holds what JSON cannot.",
    fails(
      "InvalidInput content",
      () => Effect.zipRight(P.suspended(), Session.signal(session, "paid", { order: { total: 1n } })),
      undefined,
      naming(/order\.total/)
    ),
    fails(
      "HookFailed invalid-decision",
      () => P.deciding("beforeTurn", { state: { order: { total: 1n } } }),
      undefined,
      naming(/order\.total/)
    ),
    tells("All three give the path to the value.", /order\.total/, () =>
      P.calling(() => Effect.succeed({ order: { total: 1n } }))
    )
  ),
  row(
    "model.candidate-missing, invalid-candidate, adapter-invalid-response",
    "A server, or a `Provider` that you wrote, gives no reply or a misshapen one.",
    fails("MalformedResponse empty", () => replying(undefined)),
    fails("MalformedResponse shape", () => replying({ content: "Hello." }))
  ),
  row(
    "model.adapter-invalid-options",
    "A model's options are wrong, on its layer or on one run.",
    fails("InvalidConfig invalid", () => P.answered("Hello.", { contextWindow: -1 })),
    fails("InvalidInput options", () => hi(plain, { providerOptions: { scripted: 7 } }))
  ),
  row(
    "model.unsupported-content, unsupported-output-schema",
    "The vendor cannot take a file, or cannot enforce a schema.",
    shows("The model gets a note in place of the file, and you a `Notice`.", function* () {
      const turn = Run.prompt(plain, [{ type: "file", mediaType: "application/zip", data: Uint8Array.of(0xff) }])
      const report = yield* P.answered("Hello.", { model: wires.messages, turn })
      expect(report.text).toBe("Hello.")
    }),
    shows("The answer is asked for through a tool.", function* () {
      const output = Schema.Struct({ tags: Schema.Record({ key: Schema.String, value: Schema.String }) })
      const calls = [{ name: "final_answer", input: { tags: { a: "b" } } }]
      const turn = hi(Agent.make({ name: "a", output }))
      const report = yield* P.answered({ calls }, { model: wires.messages, turn })
      expect(report.output).toEqual({ tags: { a: "b" } })
    }),
    fails(
      "RequestRejected unsupported-content",
      () => P.refusing(400, { message: "image input is not supported" }),
      "That is when no note helps."
    ),
    fails("RequestRejected unsupported-schema", () => P.refusing(400, { code: "invalid_json_schema" }))
  ),
  row(
    "response.invalid-replacement",
    "A hook tries to put calls in a reply.",
    fails("HookFailed invalid-decision", () => P.deciding("afterStep", { calls: [{ name: "t", input: {} }] }))
  ),
  row(
    "tool.invalid, invalid-name, invalid-schema, invalid-binding",
    "A tool has a bad name, an input that is no object, or nothing to run.",
    fails(
      "InvalidAgent",
      () => hi(agentWith(tool("1", P.ok), tool("b", P.ok, { input: Schema.String }), tool("c", undefined))),
      undefined,
      codes("tool.name", "tool.schema", "tool.invalid")
    )
  ),
  row(
    "tool.invalid-arguments, invalid-input, invalid-output, invalid-tool-result, unregistered",
    "A call or its result does not fit, or the tool does not exist.",
    tells("It names the field that is wrong,", /count/, () => P.calling(P.ok, counting)),
    tells("what the result should have been,", /number/, () => P.calling(P.ok, { output: Schema.Number })),
    tells("or the tool that is missing.", /nobody/, () => Run.prompt(plain, "+nobody", { session }))
  ),
  row(
    "sandbox.runtime-only, unsupported, unknown-option",
    "A tool needs a sandbox and has none, or the sandbox cannot do as it is told.",
    fails("SandboxUnavailable none", () => P.calling((_, call) => call.sandbox)),
    needing(
      "bubblewrap",
      fails("SandboxUnavailable unsupported", function* () {
        // A command could replace a protected path that is a link.
        const directory = testDirectory()
        symlinkSync("elsewhere.json", join(directory, ".mcp.json"))
        yield* Effect.provide(
          P.calling((_, call) => call.sandbox),
          Bubblewrap.layer({ directory })
        )
      })
    ),
    fails(
      "InvalidConfig invalid",
      () => Host.make({ directory: testDirectory(), netwrok: false }),
      "For an option that it does not know."
    )
  ),
  row(
    "DeferredOutcome",
    "A call's result will come from elsewhere, later.",
    shows("`call.defer` suspends the turn until you resume it with the result.", function* () {
      const agent = agentWith(tool("t", (_, call) => call.defer("Ship it", Schema.String)))
      const report = yield* answering(agent, Answer.reply("shipped"), ({ kind }) => expect(kind).toBe("deferred"))
      expect(report.text).toBe("shipped")
    })
  ),
  row(
    "Patch, Decision, TurnDecision, Tripwire",
    "A hook wants to change a turn, or end it.",
    shows("Each stage returns its own [decision](hooks.md).", function* ({ model }) {
      yield* P.deciding("beforeStep", { instructions: ["Be brief."] })
      expect(model.requests[0].instructions).toContain("Be brief.")
      expect((yield* P.deciding("afterTurn", { output: "Other." })).output).toBe("Other.")
      expect((yield* P.deciding("beforeTool", { deny: "Not today." }, P.calling(P.ok))).text).toContain("Not today.")
    }),
    fails("Refused", () => P.deciding("afterStep", { refuse: "Unsafe." }), "When it decides `refuse`.")
  ),
  row(
    "delegation.interaction-unsupported; nested delegation",
    "A subagent needs to wait, or has a subagent itself.",
    shows("It may. A pause at any depth suspends the root, where you answer it.", function* () {
      const over = (child) => agentWith(tool("t", (_, call) => Effect.map(call.delegate(child, "+t"), (r) => r.text)))
      const pausing = (_, call) => Effect.zipRight(call.sleep("1 day"), call.ask("Which?"))
      const root = over(over(agentWith(tool("t", pausing))))
      const { requests } = yield* Effect.flip(answering(root, Answer.reply(null)))
      const answers = { [requests[0].request]: Answer.reply("Blue.") }
      expect((yield* Run.resume(root, session, { answers })).text).toBe("Blue.")
    })
  ),
  row(
    "isHarnessError; RuntimeError",
    "You must tell the runtime's errors from yours, or its server does not answer.",
    shows("`Errors.isSurefootError`, and a guard for each family.", function* () {
      const errors = [yield* Effect.flip(Run.prompt(plain, "")), { _tag: "EmptyPrompt" }]
      expect([errors.map(Errors.isSurefootError), errors.map(Errors.isTurnError)].flat()).toEqual([
        true,
        false,
        true,
        false
      ])
    }),
    fails("ServerUnavailable connect", function* () {
      yield* Client.make({ url: (yield* P.stopped).origin, token: Redacted.make("token") }).agents
    })
  )
]
