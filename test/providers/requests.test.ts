import { Effect } from "effect"
import { Agent, type Json, type Message, type ModelRequest, Run } from "surefoot"
import { describe, expect, it } from "vitest"
import { modelServer, sse } from "../support/ModelServer.js"
import { failure, modelAt, respond, run, user, wires } from "./ask.js"
import { inTurn, weatherTool } from "./contract.js"

const tools = ["f", "g"].map((name) => ({ name, description: name, input: { type: "object" } }))
const forced = { tools, toolChoice: { name: "g" } }

const sent = async (model: string, request: Partial<ModelRequest>) => {
  const server = await modelServer(["Hi"])
  await run(respond(request), modelAt(server, model))
  return server.requests[0]!
}

it.each<[string, Partial<ModelRequest>, object]>([
  [
    "compatible/llama",
    { maxOutputTokens: 9, reasoning: "low" },
    { max_tokens: 9, reasoning_effort: "low", tools: undefined }
  ],
  ["compatible/gpt-5.1", { maxOutputTokens: 9 }, { max_completion_tokens: 9, max_tokens: undefined }],
  ["deepseek/x", { reasoning: "none" }, { thinking: { type: "disabled" } }],
  ["openrouter/a/b", { reasoning: "high" }, { reasoning: { effort: "high" } }],
  ["llamacpp/x", { reasoning: "none" }, { chat_template_kwargs: { enable_thinking: false } }],
  [
    "openai/gpt-4.1",
    { reasoning: "high", temperature: 0 },
    { reasoning: undefined, include: undefined, temperature: 0 }
  ],
  [
    "openai/gpt-5.1",
    { reasoning: "none", temperature: 0 },
    { reasoning: { effort: "none" }, temperature: 0, store: false }
  ],
  [
    "openai/o3",
    { reasoning: "none", temperature: 0 },
    { reasoning: { effort: "low", summary: "auto" }, temperature: undefined }
  ],
  [
    "anthropic/claude-haiku-4-5",
    { reasoning: "high", maxOutputTokens: 4096, temperature: 0 },
    { thinking: { type: "enabled", budget_tokens: 3276 }, temperature: undefined }
  ],
  ["anthropic/claude-haiku-4-5", { reasoning: "low", maxOutputTokens: 500 }, { thinking: undefined, max_tokens: 500 }],
  [
    "anthropic/claude-sonnet-4-6",
    { reasoning: "medium" },
    { thinking: { type: "adaptive", display: "summarized" }, output_config: { effort: "medium" } }
  ],
  [
    "anthropic/claude-opus-5",
    { reasoning: "none", temperature: 0 },
    { thinking: { type: "disabled" }, temperature: undefined }
  ],
  ["anthropic/claude-opus-5-5", { reasoning: "none" }, { thinking: undefined, output_config: { effort: "low" } }],
  [
    "gemini/gemini-2.5-flash",
    { reasoning: "none" },
    { generationConfig: { thinkingConfig: { includeThoughts: false, thinkingBudget: 0 } } }
  ],
  [
    "gemini/gemini-3-pro",
    { reasoning: "high" },
    { generationConfig: { thinkingConfig: { includeThoughts: true, thinkingLevel: "high" } } }
  ]
])("%s is asked for %j in its own words", async (model, request, fields) => {
  const { body } = await sent(model, request)
  expect(Object.fromEntries(Object.keys(fields).map((name) => [name, body[name]]))).toEqual(fields)
})

it.each<[string, Partial<ModelRequest>, string | undefined, string]>([
  ...Object.values(wires).map((model): [string, object, string, string] => [model, {}, "g", "f,g"]),
  ["llamacpp/x", {}, "required", "g"],
  ["deepseek/x", {}, undefined, "g"],
  ["anthropic/claude-haiku-4-5", { reasoning: "low" }, undefined, "g"],
  ["anthropic/claude-sonnet-5-5", {}, undefined, "g"]
])("%s with %j is forced to a tool as far as it allows", async (model, request, choice, offered) => {
  const { toolChoice, tools } = await sent(model, { ...forced, ...request })
  expect([toolChoice, String(tools.map(({ name }) => name))]).toEqual([choice, offered])
})

it("Anthropic is not sent a file that it cannot read", async () => {
  const messages: Array<Message> = [{ role: "user", content: [{ type: "file", mediaType: "audio/wav", data: "AAAA" }] }]
  const server = await modelServer([])
  expect(await failure(modelAt(server, wires.messages), { messages })).toMatchObject({ reason: "unsupported-content" })
  expect(server.requests).toEqual([])
})

describe("prompt-cache breakpoints", () => {
  const thought: Message = {
    role: "assistant",
    content: [
      { type: "text", text: "b" },
      { type: "reasoning", text: "Hm" }
    ]
  }
  const request = { instructions: "Be brief.", tools, messages: [user("a"), thought, user("c")] }
  const cache = (cache: Json) => ({ providerOptions: { anthropic: { cache } } })

  it.each<[string, Partial<ModelRequest>, Array<string>]>([
    ["automatic", {}, ["Be brief.", "a", "c"]],
    ["automatic with no instructions", { instructions: "" }, ["g", "a", "c"]],
    ["off", cache(false), []],
    ["explicit", cache({ breakpoints: ["tools", -1] }), ["g", "c"]]
  ])("can be %s", async (_, settings, marked) => {
    const { body } = await sent(wires.messages, { ...request, ...settings })
    const blocks = [
      ...body.tools,
      ...(body.system ?? []),
      ...body.messages.flatMap(({ content }: { content: [] }) => content)
    ]
    expect(blocks.filter((block) => block.cache_control).map((block) => block.name ?? block.text)).toEqual(marked)
    expect(body).not.toHaveProperty("cache")
  })

  it.each<[Json, string]>([
    [{ breakpoints: [3] }, "out of range"],
    [{ breakpoints: [-4] }, "out of range"],
    [{ breakpoints: [0.5] }, "out of range"],
    [{ breakpoints: [2, -1] }, "doubled"],
    [{ breakpoints: [1] }, "misplaced"],
    [{ breakpoints: ["tools"] }, "misplaced"],
    [{ breakpoints: [0, 0, 0, 0, 0] }, "at most 4"],
    [{ ttl: "2h" }, "ttl"],
    ["on", "false or an object"]
  ])("such as %j are refused before sending", async (options, why) => {
    const server = await modelServer([])
    const error = await failure(modelAt(server, wires.messages), { ...request, tools: [], ...cache(options) })
    expect(error).toMatchObject({ _tag: "RequestRejected", reason: "invalid", message: expect.stringContaining(why) })
    expect(server.requests).toEqual([])
  })
})

describe("Claude's thinking", () => {
  it.each([
    ["claude-opus-5-5", [[], [true], [false, false], [false, false, true]]],
    ["claude-haiku-4-5", [[], [true], [true, true], [true, true, true]]]
  ])("goes back to %s only while what it is bound to stands", async (id, expected) => {
    const server = await modelServer(() => ({ reasoning: "Hm.", text: "Hi" }))
    const turns = Effect.forEach(["Old", "Old", "New", "New"], (instructions) =>
      Run.prompt(Agent.make({ name: "a", instructions }), "Go", { session: "s" })
    )
    await inTurn(turns, modelAt(server, `anthropic/${id}`))
    const signed = server.requests.map(({ messages }) =>
      messages.filter(({ role }) => role === "assistant").map((one) => "signed" in one)
    )
    expect(signed).toEqual(expected)
  })

  it("is dropped when an earlier message was rewritten", async () => {
    const server = await modelServer(() => ({ reasoning: "Hm.", text: "Hi" }))
    const model = modelAt(server, wires.messages)
    const { content } = await run(respond({ messages: [user("a")] }), model)
    for (const first of ["a", "b"])
      await run(respond({ messages: [user(first), { role: "assistant", content } as Message, user("c")] }), model)
    expect(server.requests.slice(1).map(({ messages }) => messages[1]!.signed?.length)).toEqual([1, undefined])
  })

  it("goes back unchanged when it is redacted", async () => {
    const content = [
      { type: "redacted_thinking", data: "opaque" },
      { type: "tool_use", id: "toolu_1", name: "weather", input: { city: "Oslo" } }
    ]
    const starts = content.map((content_block, index) => ({ type: "content_block_start", index, content_block }))
    const server = await modelServer([{ body: sse(...starts, { type: "message_stop" }) }, "Warm."])
    await inTurn(Run.prompt(Agent.make({ name: "a", tools: [weatherTool()] }), "Go"), modelAt(server, wires.messages))
    expect(server.requests[1]!.body.messages[1].content).toEqual(content)
  })
})
