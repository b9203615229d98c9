import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Compactor, Errors, Run, Session } from "surefoot"
import { Scripted } from "surefoot/testing"
import { agentWith, collect, given, hooksOf, textIn, tool } from "../support/agents.js"

/** The test's own count, which is harsher than the run's guess: a token for every three bytes on the wire. */
const tokensOf = ({ instructions, messages, tools }) =>
  Math.ceil(JSON.stringify([instructions, messages, tools]).length / 3)
const isSummary = (request) => request.tools.length === 0 && request.instructions.includes("notes")

/** A model with a window, which counts what it is sent and refuses too much. */
const windowed = (limit, reply) => (request) => {
  const inputTokens = tokensOf(request)
  if (inputTokens > limit) return new Errors.ContextOverflow({ limit, requested: inputTokens })
  return {
    ...(isSummary(request) ? { text: "The story so far." } : reply(request)),
    usage: { inputTokens, outputTokens: 20 }
  }
}
const loop =
  (steps) =>
  ({ step }) =>
    step < steps ? Scripted.call("read") : { text: "done" }
const reader = (size) => agentWith(tool("read", () => Effect.succeed("x".repeat(size)), { sideEffect: "none" }))

describe("compaction", () => {
  it.effect("lets 2,000 steps finish under a window of 8,000 tokens, and the journal keeps them all", () =>
    given(
      windowed(8000, loop(2000)),
      function* (model) {
        const report = yield* Run.prompt(reader(600), "Read everything.", { session: "s", maxSteps: 2000 })
        expect(report).toMatchObject({ text: "done", steps: 2000 })
        expect(Math.max(...model.requests.map(tokensOf))).toBeLessThanOrEqual(8000)
        const summaries = model.requests.filter(isSummary).length
        expect(summaries).toBeGreaterThan(0)
        expect(summaries).toBeLessThan(100)
        expect(report.usage.outputTokens).toBe(20 * (2000 + summaries))
        expect(textIn(model.requests.at(-1).messages[0])).toMatch(/The story so far.*Read everything\./s)
        const { messages } = yield* Session.get("s")
        expect(messages.filter((message) => textIn(message).length === 600)).toHaveLength(1999)
      },
      { contextWindow: 8000 }
    )
  )

  it.effect.each(["the model", "a Compactor"])("keeps the history when %s gives an empty summary", (who) =>
    given(
      (request) => ({ text: isSummary(request) ? " \n" : "Hello.", usage: { outputTokens: 7 } }),
      function* (model) {
        const history = Array.from({ length: 40 }, (_, index) => ({
          role: index % 2 ? "assistant" : "user",
          content: `Fact ${index}: ${"word ".repeat(110)}`
        }))
        const blank = { compact: () => Effect.succeed({ text: "", usage: { outputTokens: 7 }, cost: 0 }) }
        const run = collect(Run.stream(agentWith(), "go", { history }))
        const { events } = yield* who === "the model" ? run : Effect.provideService(run, Compactor, blank)
        expect(model.requests.at(-1).messages.map(textIn)).toEqual([...history.map(({ content }) => content), "go"])
        expect(events.find(({ _tag }) => _tag === "Notice").message).toMatch(/empty/)
        expect(events.at(-1).report.usage.outputTokens).toBe(14)
      },
      { contextWindow: 8000 }
    )
  )

  it.effect("drops old tool output before it summarises, and never parts a call from its result", () =>
    given(
      windowed(8000, ({ step }) => (step < 8 ? { calls: Array(3).fill({ name: "read" }) } : { text: "done" })),
      function* (model) {
        const { events } = yield* collect(Run.stream(reader(1500), "go"))
        expect(events.at(-1).status).toBe("completed")
        expect(events.find(({ _tag }) => _tag === "Compacted")).toMatchObject({ summarised: false })
        expect(model.requests.some(isSummary)).toBe(false)
        const results = model.requests
          .at(-1)
          .messages.filter(({ role }) => role === "tool")
          .map(textIn)
        expect([results.length, results[0], results.at(-1).length]).toEqual([
          21,
          expect.stringContaining("dropped"),
          1500
        ])
      },
      { contextWindow: 8000 }
    )
  )

  it.effect.each([{ contextWindow: 8000 }, {}])("cuts one result that is larger than the window (%j)", (info) =>
    given(
      windowed(8000, loop(2)),
      function* (model) {
        expect((yield* Run.prompt(reader(200_000), "go")).text).toBe("done")
        expect(textIn(model.requests.at(-1).messages.at(-1))).toContain("left out")
        expect(model.requests).toHaveLength(info.contextWindow ? 2 : 3)
      },
      info
    )
  )

  it.effect("fails once when nothing can be left out, or when it is switched off", () =>
    given(windowed(1000, loop(2)), function* (model) {
      expect(yield* Effect.flip(Run.prompt(reader(1), "long ".repeat(2000)))).toMatchObject({
        _tag: "ContextOverflow",
        limit: 1000
      })
      expect(model.requests).toHaveLength(1)
      const off = Agent.make({ ...reader(9000), compaction: false })
      expect((yield* Effect.flip(Run.prompt(off, "go")))._tag).toBe("ContextOverflow")
      expect(model.requests).toHaveLength(3)
    })
  )

  const history = Array.from({ length: 40 }, (_, index) => ({
    role: index % 2 ? "assistant" : "user",
    content: [
      { type: "text", text: `secret ${"words ".repeat(100)}`, ...(index % 2 && { providerData: { vendor: "sig" } }) }
    ]
  }))

  it.effect("fails once when the summary's own request overflows", () =>
    given(
      () => new Errors.ContextOverflow(),
      function* (model) {
        expect((yield* Effect.flip(Run.prompt(reader(1), "go", { history })))._tag).toBe("ContextOverflow")
        expect(model.requests.map(isSummary)).toEqual([false, true])
      }
    )
  )

  it.effect("uses a Compactor, shows it only what hooks let through, and drops the signatures that remain", () =>
    given(
      ["done"],
      function* (model) {
        const compact = (messages) =>
          Effect.succeed({ text: `Saw a secret: ${JSON.stringify(messages).includes("secret w")}.` })
        const beforeStep = ({ messages }) =>
          Effect.succeed({ messages: JSON.parse(JSON.stringify(messages).replaceAll("secret w", "w")) })
        yield* Run.prompt(reader(1), "go", { history }).pipe(
          Effect.provideService(Compactor, { compact }),
          Effect.provide(hooksOf({ beforeStep }))
        )
        expect(textIn(model.requests[0].messages[0])).toContain("Saw a secret: false.")
        expect(JSON.stringify(model.requests[0].messages)).toContain("assistant")
        expect(JSON.stringify(model.requests[0].messages)).not.toContain("sig")
      },
      { contextWindow: 4000 }
    )
  )
})
