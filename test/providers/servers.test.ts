import { LLMock } from "@copilotkit/aimock"
import { Schema } from "effect"
import { Agent, Run } from "surefoot"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { llamaServer, startLlama } from "../support/llama.js"
import { describeWith } from "../support/needs.js"
import { eachWire, failure, modelAt, user } from "./ask.js"
import { contract, inTurn, weatherTool } from "./contract.js"

describe("aimock", () => {
  const mock = new LLMock({ host: "127.0.0.1", port: 0 })
  const usage = {
    prompt_tokens: 9,
    completion_tokens: 3,
    input_tokens: 9,
    output_tokens: 3,
    promptTokenCount: 9,
    candidatesTokenCount: 3
  }
  beforeAll(async () => {
    mock.on({ toolResultContains: "21" }, { content: "It is 21 degrees.", usage })
    mock.on({ toolName: "weather" }, { toolCalls: [{ name: "weather", arguments: '{"city":"Oslo"}' }], usage })
    mock.on({ toolName: "final_answer" }, { toolCalls: [{ name: "final_answer", arguments: '{"capital":"Oslo"}' }] })
    mock.onMessage("capital", { content: '{"capital":"Oslo"}' })
    mock.onMessage("Hello", { content: "Hello from here" })
    await mock.start()
  })
  afterAll(() => mock.stop())

  describe.each(eachWire)("on the %s wire", (wire, model) => {
    it.each(Object.entries(contract))("%s", (_, check) =>
      check(modelAt({ url: `${mock.url}/${wire === "gemini" ? "v1beta" : "v1"}` }, model))
    )
  })
})

describeWith("llama-server", llamaServer, "llama.cpp's server", () => {
  const call = { name: "weather", input: { city: "Oslo" } }
  const answer = { name: "final_answer", input: { capital: "Oslo" } }
  let talks: Awaited<ReturnType<typeof startLlama>>
  let types: typeof talks
  beforeAll(async () => {
    talks = await startLlama({ text: "Hello from here", call, answer: "It is 21 degrees.", contextSize: 2048 })
    types = await startLlama({ text: '{"capital": "Oslo"}', call, answer, contextSize: 2048 })
  })
  afterAll(() => Promise.all([talks?.close(), types?.close()]))

  describe.each(["llamacpp/tiny", "anthropic/tiny", "openai/tiny"])("as %s", (model) => {
    it("streams text", () => contract["streams text"](modelAt(talks, model)))
    it("runs a tool loop", () => contract["runs a tool loop"](modelAt(talks, model)))
    it("overflows as ContextOverflow", async () => {
      const error = await failure(modelAt(talks, model), { messages: [user("x".repeat(3000))] })
      expect(error).toMatchObject({ _tag: "ContextOverflow", limit: 2048, retryable: false })
    })
  })

  it("gives typed output", () => contract["gives typed output"](modelAt(types, "llamacpp/tiny")))

  it("enforces a schema that the model's own words do not fit", async () => {
    const agent = Agent.make({
      name: "a",
      output: Schema.Struct({ kind: Schema.Literal("fjord"), ok: Schema.Boolean })
    })
    expect((await inTurn(Run.prompt(agent, "Go"), modelAt(talks, "llamacpp/tiny"))).output.kind).toBe("fjord")
  })

  it.each(["llamacpp/tiny", "anthropic/tiny"])("as %s gives typed output after a tool call", async (model) => {
    const agent = Agent.make({ name: "a", tools: [weatherTool()], output: Schema.Struct({ capital: Schema.String }) })
    expect(await inTurn(Run.prompt(agent, "Go"), modelAt(types, model))).toMatchObject({
      steps: 2,
      output: answer.input
    })
  })
})
