import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Errors, Provider, Run, Session } from "surefoot"
import * as Host from "surefoot/sandboxes/Host"
import { Faults, Scripted } from "surefoot/testing"
import { agentWith, given, tool } from "../support/agents.js"
import { scopedDirectory } from "../support/directory.js"

const shell = agentWith(tool("sh", (_, call) => Effect.flatMap(call.sandbox, (box) => box.write("a", "b"))))
const script = ({ messages }) => (messages.at(-1).role === "user" ? Scripted.call("sh") : "done")
const io = new Errors.StoreUnavailable({ reason: "io" })
const lost = new Errors.SessionBusy({ reason: "lease-lost", session: "s" })
const failed = new Errors.SandboxFailed({ reason: "conflict" })

it.scoped.each([
  ["provider", undefined, new Errors.QuotaExceeded()],
  ["store", "open", new Errors.StoreCorrupt({ reason: "version" })],
  ["store", "append", io],
  ["store", "lost", lost],
  ["store", "inbox", io],
  ["sandbox", "acquire", new Errors.SandboxUnavailable({ reason: "engine" })],
  ["sandbox", "write", new Errors.SandboxGone()],
  ["sandbox", "settle", failed],
  ["hooks", "beforeTool", new Errors.HookFailed({ reason: "failed", hook: "h", stage: "beforeTool" })]
])("a fault in %s %s reaches the caller", ([service, method, error]) =>
  given(script, function* () {
    const fault = method ? Faults[service](method, error) : Faults[service](error)
    const layer = Layer.provideMerge(fault, Host.layer({ directory: yield* scopedDirectory }))
    expect((yield* Effect.flip(Effect.provide(Run.prompt(shell, "go"), layer)))._tag).toBe(error._tag)
  })
)

it.effect("a fault can wait its turn, and then pass", () =>
  given(
    () => "hi",
    function* () {
      const turns = Effect.replicateEffect(Effect.isSuccess(Run.prompt(agentWith(), "go", { session: "s" })), 4)
      const fault = Faults.provider(new Errors.QuotaExceeded(), { after: 1, times: 2 })
      expect(yield* Effect.provide(turns, fault)).toEqual([true, false, false, true])
      expect(
        yield* Effect.flip(Effect.provide(Stream.runDrain(Session.events("s")), Faults.store("changes", io)))
      ).toBe(io)
    }
  )
)

const text = (text) => [{ type: "text", text }]
const call = { role: "assistant", content: [{ type: "call", id: "a", name: "t", input: {} }] }
const result = { role: "tool", call: "a", name: "t", content: text("r"), isError: false }

it.effect.each([
  ["a call without its result", [call, { role: "user", content: text("next") }, result]],
  ["a result without its call", [result]],
  ["an empty assistant message", [{ role: "assistant", content: [] }]],
  ["a lone surrogate", [{ role: "user", content: text("\ud83d") }]]
])("the scripted model refuses %s, as vendors do", ([, messages]) =>
  given(["never"], function* () {
    const reply = (yield* Provider).respond(
      { session: "s", step: 1, instructions: "", tools: [], messages },
      () => Effect.void
    )
    expect((yield* Effect.flip(reply))._tag).toBe("RequestRejected")
  })
)
