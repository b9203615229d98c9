import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import { Effect, Redacted, Schema } from "effect"
import { Agent, type Delta, type Message, type ModelRequest, Run, Tool } from "surefoot"
import * as AiSdk from "surefoot/providers/AiSdk"
import * as OAuth from "surefoot/providers/OAuth"
import { describe, expect, it } from "vitest"
import { modelServer, sse } from "../support/ModelServer.js"
import { eachWire, failure, modelAt, replaying, respond, run, textIn, user, wires } from "./ask.js"
import { inTurn } from "./contract.js"

const sent = async (model: string, request: Partial<ModelRequest>, options = {}, deltas: Array<Delta> = []) => {
  const server = await modelServer(["Hi"])
  await run(respond(request, deltas), modelAt(server, model, options))
  return server.requests[0]!
}

const toolOf = (input: object) => ({ tools: [{ name: "f", description: "f", input: input as never }] })
const chunk = (delta: object, finish_reason?: string, index = 0) => ({ choices: [{ index, delta, finish_reason }] })
const read = (model: string, frames: Array<unknown>, deltas: Array<Delta> = []) =>
  run(
    Effect.merge(respond({}, deltas)),
    replaying(model, () => frames.map((frame) => sse(frame)))
  )

const claudeThroughOpenRouter = "openrouter/anthropic/claude-opus-5.5"

describe("a tool's schema", () => {
  it.each([...eachWire, ["Ollama's", "ollama/x"]])("has its references inlined on the %s wire", async (_, model) => {
    const Address = Schema.Struct({ zip: Schema.Int }).annotations({ identifier: "Address" })
    const input = Schema.Struct({ to: Schema.propertySignature(Address).annotations({ description: "Where to" }) })
    const agent = Agent.make({
      name: "a",
      tools: [Tool.make({ name: "f", description: "f", input, run: () => Effect.void })]
    })
    const server = await modelServer(["Hi"])
    await inTurn(Run.prompt(agent, "Go"), modelAt(server, model))
    const schema = server.requests[0]!.tools[0]!.input
    expect(schema.properties.to).toMatchObject({
      type: "object",
      description: "Where to",
      properties: { zip: { type: "integer" } }
    })
    expect(JSON.stringify(schema)).not.toMatch(/\$ref|\$defs/)
  })

  it.each([...Object.values(wires), claudeThroughOpenRouter])(
    "with a look-around and a key named $filter is fitted for %s, and still checked here",
    async (model) => {
      const inputs: Array<unknown> = []
      const input = Schema.Struct({
        $filter: Schema.String.pipe(Schema.pattern(/^(?!x)/)),
        _filter: Schema.Array(Schema.Struct({ "a b": Schema.Number })),
        tags: Schema.Record({ key: Schema.String, value: Schema.Number })
      })
      const tool = Tool.make({
        name: "f",
        description: "f",
        input,
        run: (given) => Effect.sync(() => inputs.push(given))
      })
      const server = await modelServer(({ index, tools }) => {
        const { properties } = tools[0]!.input
        const [filter, list] = Object.keys(properties) as [string, string]
        const [inner] = Object.keys(properties[list].items.properties) as [string]
        const call = (text: string) => ({
          name: "f",
          input: { [filter]: text, [list]: [{ [inner]: 1 }], tags: { a_b: 2 } }
        })
        return index === 0 ? { calls: [call("x"), call("y")] } : "Done."
      })
      await inTurn(Run.prompt(Agent.make({ name: "a", tools: [tool] }), "Go"), modelAt(server, model))
      expect(inputs).toEqual([{ $filter: "y", _filter: [{ "a b": 1 }], tags: { a_b: 2 } }])
      const [first] = Object.values(server.requests[0]!.tools[0]!.input.properties)
      expect(first).toEqual(expect.objectContaining({ description: expect.stringContaining('pattern: "^(?!x)"') }))
      expect(first).not.toHaveProperty("pattern")
    }
  )
})

describe("a request", () => {
  const image = { type: "image", mediaType: "image/png", data: "AAAA" } as const
  const called: Array<Message> = [
    user("Go"),
    { role: "assistant", content: [{ type: "call", id: "call00001", name: "f", input: {} }] },
    { role: "tool", call: "call00001", name: "f", isError: false, content: [image] }
  ]

  it.each([
    ["gemini-3-pro-preview", 1],
    ["gemini-2.5-pro", 2]
  ])("to %s has a result's image where it takes it", async (id, parts) => {
    const last = (await sent(`gemini/${id}`, { messages: called })).body.contents.at(-1)
    expect(last.parts).toHaveLength(parts)
    expect(last.parts[0].functionResponse.parts ?? last.parts.slice(1)).toEqual([
      { inlineData: { mimeType: "image/png", data: "AAAA" } }
    ])
  })

  it.each(["mistral/mistral-large-latest", "vllm/mistralai/Devstral-Small"])(
    "to %s has its roles in a valid order",
    async (model) => {
      const { messages } = await sent(model, { messages: [...called.slice(1), user("Next"), user("And")] })
      expect(messages.map(({ role }) => role[0]).join("")).toBe("uatauauau")
    }
  )

  it.each<[string, Partial<ModelRequest>, object, string?]>([
    ["compatible/gpt-4.1", { reasoning: "high" }, { reasoning_effort: undefined }, "no setting for reasoning"],
    [
      "compatible/o3",
      { reasoning: "none", temperature: 0 },
      { reasoning_effort: "low", temperature: undefined },
      "no temperature"
    ],
    ["openrouter/openai/gpt-5", { reasoning: "none" }, { reasoning: { effort: "minimal" } }],
    ["openai/gpt-5-pro", { reasoning: "low" }, { reasoning: { effort: "high", summary: "auto" } }],
    ["openai/gpt-5.2-pro", { reasoning: "none" }, { reasoning: { effort: "medium", summary: "auto" } }],
    ["compatible/gpt-5.2-chat-latest", { reasoning: "high" }, { reasoning_effort: "medium" }],
    ["deepseek/deepseek-v4-pro", { reasoning: "low" }, { thinking: { type: "enabled" }, reasoning_effort: "low" }],
    ["deepseek/deepseek-v4-pro", { reasoning: "medium" }, { reasoning_effort: "high" }],
    ["groq/qwen/qwen3-32b", { reasoning: "low" }, { reasoning_effort: "default" }],
    ["groq/llama-3.3-70b-versatile", { reasoning: "none" }, { reasoning_effort: undefined }],
    ["xai/grok-4.5", { reasoning: "none", maxOutputTokens: 9 }, { reasoning_effort: "low", max_completion_tokens: 9 }],
    ["mistral/mistral-small-latest", { reasoning: "low" }, { reasoning_effort: "high", stream_options: undefined }],
    [claudeThroughOpenRouter, { temperature: 0 }, { temperature: undefined }, "no temperature"],
    ["anthropic/claude-haiku-4-5", { temperature: 1.5 }, { temperature: 1 }, "at most 1"],
    ["anthropic/claude-haiku-4-5", { maxOutputTokens: 1e6 }, { max_tokens: 64_000 }, "at most 64000"]
  ])("to %s with %j has what its family takes, and says what was left out", async (model, request, fields, notice) => {
    const deltas: Array<Delta> = []
    const { body } = await sent(model, request, {}, deltas)
    expect(Object.fromEntries(Object.keys(fields).map((name) => [name, body[name]]))).toEqual(fields)
    expect(deltas.filter(({ _tag }) => _tag === "Notice")).toMatchObject(
      notice ? [{ message: expect.stringContaining(notice) }] : []
    )
  })

  it("goes by baseModel where the id is a name of one's own", async () => {
    const { body } = await sent("compatible/prod", { maxOutputTokens: 9 }, { baseModel: "gpt-5.1" })
    expect(body).toMatchObject({ model: "prod", max_completion_tokens: 9 })
  })
})

describe("Claude", () => {
  const optional = (count: number) =>
    Object.fromEntries(Array.from({ length: count }, (_, index) => [`f${index}`, Schema.optional(Schema.String)]))

  it.each([
    ["10 optional fields", optional(10), false],
    ["13 optional fields", optional(13), true],
    [
      "a union of literals",
      { a: Schema.optional(Schema.Literal("x", 1)), b: Schema.optional(Schema.Enums({ X: "x", One: 1 } as const)) },
      false
    ],
    ["a record", { a: Schema.optional(Schema.Record({ key: Schema.String, value: Schema.Number })) }, true]
  ])("is asked for an output with %s in a way that it takes", async (_, fields, throughTool) => {
    const server = await modelServer(({ output }) => (output ? "{}" : { calls: [{ name: "final_answer" }] }))
    await inTurn(
      Run.prompt(Agent.make({ name: "a", output: Schema.Struct(fields) }), "Go"),
      modelAt(server, wires.messages)
    )
    expect(server.requests.map(({ output }) => output === undefined)).toEqual([throughTool])
    expect(JSON.stringify(server.requests[0]!.output ?? {})).not.toMatch(/"type":\[/)
  })

  it.each([[{ enum: ["x", 1] }], [{ type: ["string", "null"], enum: ["x", null] }]])(
    "is asked for the enum %j through the tool",
    async (a) => {
      const { output, toolChoice } = await sent(wires.messages, { output: { type: "object", properties: { a } } })
      expect([output, toolChoice]).toEqual([undefined, "final_answer"])
    }
  )

  it.each([
    [claudeThroughOpenRouter, undefined],
    ["openrouter/anthropic/claude-4.5-sonnet", "final_answer"]
  ])("as %s is forced to its answer only if it can be", async (model, forced) => {
    const server = await modelServer([{ calls: [{ name: "final_answer", input: { value: 1 } }] }])
    const { output } = await inTurn(
      Run.prompt(Agent.make({ name: "a", output: Schema.Number }), "Go"),
      modelAt(server, model)
    )
    expect([output, server.requests[0]!.toolChoice]).toEqual([1, forced])
  })

  const instructed = (model) =>
    inTurn(
      Effect.forEach(["Old", "Old", "New", "New"], (instructions) =>
        Run.prompt(Agent.make({ name: "a", instructions }), "Go", { session: "s" })
      ),
      model
    )
  const thinkingSent = [[], [true], [false, false], [false, false, true]]

  it("through OpenRouter gets no stale thinking, and has its prompt cached", async () => {
    const details = [{ type: "reasoning.text", text: "Hm.", signature: "sig" }]
    const server = await modelServer(() => ({
      body: sse(chunk({ reasoning_details: details }), chunk({ content: "Hi" }, "stop"))
    }))
    await instructed(modelAt(server, claudeThroughOpenRouter))
    const all = server.requests.map(({ body }) => body.messages)
    expect(
      all.map((messages) =>
        messages.filter(({ role }) => role === "assistant").map((one) => "reasoning_details" in one)
      )
    ).toEqual(thinkingSent)
    expect(all[2].map(({ content }) => content.at(-1).cache_control?.type ?? "")).toEqual([
      "ephemeral",
      "",
      "",
      "ephemeral",
      "",
      "ephemeral"
    ])
  })

  it("through a bridge gets the same", async () => {
    const server = await modelServer(() => ({ reasoning: "Hm.", text: "Hi" }))
    const real = createOpenAICompatible({ name: "acme", baseURL: server.url })("claude-opus-5-5")
    const prompts: Array<Array<{ role: string; content; providerOptions }>> = []
    const { specificationVersion, provider, modelId } = real
    await instructed(
      AiSdk.layer({
        specificationVersion,
        provider,
        modelId,
        doStream: (call: never) => (prompts.push(call["prompt"]), real.doStream(call))
      })
    )
    expect(
      prompts.map((prompt) =>
        prompt.filter(({ role }) => role === "assistant").map(({ content }) => content[0].type === "reasoning")
      )
    ).toEqual(thinkingSent)
    expect(prompts[2]!.map(({ providerOptions }) => providerOptions?.anthropic.cacheControl.type ?? "")).toEqual([
      "ephemeral",
      "",
      "",
      "ephemeral",
      "",
      "ephemeral"
    ])
  })
})

describe("a reply", () => {
  const usage = { prompt_tokens: 7, completion_tokens: 3 }

  it.each([
    ["LANGUAGE", "RequestRejected"],
    ["MODEL_ARMOR", "RequestRejected"],
    ["MISSING_THOUGHT_SIGNATURE", "RequestRejected"],
    ["OTHER", "ProviderUnavailable"]
  ])("of Gemini's that ends with %s and no parts is %s", async (finishReason, _tag) => {
    expect(await read(wires.gemini, [{ candidates: [{ finishReason }] }])).toMatchObject({
      _tag,
      message: expect.stringContaining(finishReason)
    })
  })

  it.each([
    [
      { input_tokens: 0, cache_creation_input_tokens: 0, cache_read_input_tokens: 9000 },
      { inputTokens: 9000, cacheWriteTokens: 0, cachedTokens: 9000 }
    ],
    [
      { input_tokens: 0, cache_creation_input_tokens: 0 },
      { inputTokens: 9002, cacheWriteTokens: 9000 }
    ],
    [{ input_tokens: null }, { inputTokens: 9002, cacheWriteTokens: 9000 }]
  ])("of Anthropic's whose last usage is %j has the counts that were meant", async (last, usage) => {
    const start = { type: "message_start", message: { usage: { input_tokens: 2, cache_creation_input_tokens: 9000 } } }
    expect(
      await read(wires.messages, [start, { type: "message_delta", usage: last }, { type: "message_stop" }])
    ).toMatchObject({ usage })
  })

  it.each<[string, Array<unknown>, object]>([
    ["usage and [DONE]", [{ choices: [], usage }, "[DONE]"], { finish: "stop", content: [{ text: "Hi" }] }],
    ["[DONE] alone", ["[DONE]"], { reason: "truncated" }],
    ["usage alone", [{ choices: [], usage }], { reason: "truncated" }],
    ["usage beside each delta", [{ ...chunk({ content: "!" }), usage }, "[DONE]"], { reason: "truncated" }],
    [
      "half a call",
      [
        chunk({ tool_calls: [{ index: 0, function: { name: "f", arguments: '{"a' } }] }),
        { choices: [], usage },
        "[DONE]"
      ],
      { finish: "length" }
    ]
  ])("with no finish reason, and then %s", async (_, ending, expected) => {
    expect(await read(wires.chat, [chunk({ content: "Hi" }), ...ending])).toMatchObject(expected)
  })

  it.each([
    [
      wires.chat,
      [chunk({ content: "B" }, undefined, 1), chunk({ content: "A" }), chunk({}, "length", 1), chunk({}, "stop")]
    ],
    [
      wires.gemini,
      [
        {
          candidates: [1, 0].map((index) => ({
            index,
            content: { parts: [{ text: "AB"[index] }] },
            finishReason: "STOP"
          }))
        }
      ]
    ]
  ])("of %s with two choices is the first, and says so", async (model, frames) => {
    const deltas: Array<Delta> = []
    expect(await read(model, frames, deltas)).toMatchObject({ content: [{ text: "A" }], finish: "stop" })
    expect(deltas.filter(({ _tag }) => _tag === "Notice")).toHaveLength(1)
  })

  it("that comes whole, with an empty delta beside its message and audio beside its prompt, has both", async () => {
    const choices = [{ message: { content: "Hi" }, delta: { content: "" }, finish_reason: "stop" }]
    const body = { choices, usage: { ...usage, total_tokens: 110, prompt_tokens_details: { audio_tokens: 100 } } }
    expect(await run(respond(), modelAt(await modelServer([{ body }])))).toMatchObject({
      content: [{ text: "Hi" }],
      usage: { inputTokens: 107 }
    })
  })

  it("has its usage counted under x_groq", async () => {
    expect(await read(wires.chat, [{ ...chunk({ content: "Hi" }, "stop"), x_groq: { usage } }])).toMatchObject({
      usage: { inputTokens: 7 }
    })
  })

  it("that Groq fails with tool_use_failed is asked for again", async () => {
    const error = { code: "tool_use_failed", type: "invalid_request_error", message: "Failed to call a function." }
    const server = await modelServer([{ status: 400, body: { error } }, { body: sse({ error }) }, "Hi"])
    expect(await run(respond(), modelAt(server, "groq/x", { retries: 2, maxRetryDelay: 1 }))).toMatchObject({
      finish: "stop"
    })
  })

  it.each([{ index: 0 }, {}])("whose every delta repeats a whole call, with %j, has it once", async (place) => {
    const again = chunk({ tool_calls: [{ ...place, id: "c1", function: { name: "pay", arguments: '{"n":1}' } }] })
    expect((await read(wires.chat, [again, again, again, chunk({}, "tool_calls")])).content).toMatchObject([
      { arguments: '{"n":1}' }
    ])
  })

  it.each([
    ["\n<think>1 < 2 </thin</think>\n\n{}", "1 < 2 </thin", "{}"],
    ["<think>never ends</th", "never ends</th", ""],
    [" <thin> a <think>b</think>", "", " <thin> a <think>b</think>"],
    ["<thi", "", "<thi"]
  ])("%j is parted into reasoning and text, however it is cut", async (whole, reasoning, text) => {
    for (const size of [1, 3, 100]) {
      const deltas: Array<Delta> = []
      const pieces = whole.match(new RegExp(`[^]{1,${size}}`, "g"))!
      const { content } = await read(
        wires.chat,
        [...pieces.map((content) => chunk({ content })), chunk({}, "stop")],
        deltas
      )
      expect([textIn(content, "reasoning"), textIn(content, "text"), textIn(deltas, "TextDelta")]).toEqual([
        reasoning,
        text,
        text
      ])
    }
  })
})

it.each<[number, object, object]>([
  [
    400,
    {
      error:
        "Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with context length of only 4096 tokens"
    },
    { _tag: "ContextOverflow", limit: 4096, requested: 9000 }
  ],
  [
    400,
    { error: { type: "too_many_prompt_tokens", message: "The messages are too long." } },
    { _tag: "ContextOverflow" }
  ],
  [400, { message: "Input Tokens Exceeded: more than the maximum length." }, { _tag: "ContextOverflow" }],
  [
    400,
    { message: "too many tokens: total number of tokens in the prompt cannot exceed 128000" },
    { _tag: "ContextOverflow" }
  ],
  [429, { message: "Too many tokens, please wait before trying again." }, { _tag: "ProviderRateLimited" }],
  [
    400,
    { code: "invalid-argument", error: "Incorrect API key provided." },
    { _tag: "ProviderUnauthorized", reason: "credentials" }
  ],
  [400, { message: "The provided model identifier is invalid." }, { _tag: "ModelUnavailable" }],
  [400, { error: { message: "Model Not Exist" } }, { _tag: "ModelUnavailable" }],
  [404, { error: { code: "DeploymentNotFound", message: "No such deployment." } }, { _tag: "ModelUnavailable" }],
  [500, { error: { message: "tools param requires --jinja flag" } }, { _tag: "RequestRejected", retryable: false }],
  [404, { error: { message: "No endpoints found that support image input" } }, { reason: "unsupported-content" }],
  [500, { error: { message: "failed to process inputs: image: unknown format" } }, { reason: "unsupported-content" }],
  [
    400,
    { error: { message: "Provider returned error", metadata: { raw: '{"error":{"message":"top_k is wrong"}}' } } },
    { message: "compatible answered 400: Provider returned error: top_k is wrong" }
  ]
])("the answer %i %j is %j", async (status, body, expected) => {
  expect(await failure(modelAt(await modelServer([{ status, body }])))).toMatchObject(expected)
})

describe.each([
  [wires.messages, "x-api-key", "sk-ant-oat01-abc"],
  [wires.gemini, "x-goog-api-key", "ya29.abc"]
])("%s", (model, header, shaped) => {
  const authOf = async (options: object) => {
    const { headers } = await sent(model, {}, options)
    return [headers.authorization, headers[header]]
  }

  it("sends an OAuth token as a bearer, and a key that rotates as a key", async () => {
    const load = Effect.succeed({ accessToken: Redacted.make("opaque") })
    const endpoints = { authorizationUrl: "http://127.0.0.1/a", tokenUrl: "http://127.0.0.1/t" }
    const { token } = await Effect.runPromise(
      OAuth.make({ clientId: "c", ...endpoints, storage: { load, save: () => Effect.void } })
    )
    expect(await authOf({ apiKey: token })).toEqual(["Bearer opaque", undefined])
    expect(await authOf({ apiKey: Redacted.make(shaped) })).toEqual([`Bearer ${shaped}`, undefined])
    expect(await authOf({ apiKey: Redacted.make("mine"), bearer: true })).toEqual(["Bearer mine", undefined])
    expect(await authOf({ apiKey: Effect.succeed(Redacted.make("key")) })).toEqual([undefined, "key"])
  })
})

it("Ollama is told in words what it would drop", async () => {
  const { tools } = await sent(
    "ollama/x",
    toolOf({ type: "object", properties: { n: { type: "integer", minimum: 1 } } })
  )
  expect(tools[0]!.input.properties.n).toEqual({ type: "integer", description: "minimum: 1" })
})
