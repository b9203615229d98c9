import { Effect, Schema, Stream } from "effect"
import { Agent, type Delta, Errors, type Message, Run, Session, Tool } from "surefoot"
import { describe, expect, it } from "vitest"
import { modelServer, type Reply, type Request, sse } from "../support/ModelServer.js"
import { eachWire, failure, modelAt, respond, run, textIn, user, wires } from "./ask.js"
import { contract, inTurn, weatherTool } from "./contract.js"

const oslo = { name: "weather", input: { city: "Oslo" } }
const rome = { name: "weather", input: { city: "Rome" } }

const obliging = ({ messages, tools, output }: Request): Reply => {
  if (output) return '{"capital":"Oslo"}'
  if (tools[0]?.name === "final_answer") return { calls: [{ name: "final_answer", input: { capital: "Oslo" } }] }
  if (messages.at(-1)!.role === "tool") return `It is ${JSON.parse(messages.at(-1)!.text).celsius}.`
  return tools.length > 0 ? { calls: [oslo] } : { text: ["Hello ", "from ", "here"] }
}

const png = { type: "image", mediaType: "image/png", data: "iVBORw0K" } as const
const pdf = { type: "file", mediaType: "application/pdf", data: "JVBERi0x", name: "a.pdf" } as const

const plain = Agent.make({ name: "a" })

describe.each(eachWire)("the %s wire", (_, model) => {
  it.each(Object.entries(contract))("%s", async (_, check) => check(modelAt(await modelServer(obliging), model)))

  it("reports parallel calls, reasoning, cached tokens and the model that answered", async () => {
    const server = await modelServer([
      { reasoning: "Two cities.", calls: [oslo, rome], usage: { input: 100, output: 7, cached: 60 } }
    ])
    const deltas: Array<Delta> = []
    expect(await run(respond({}, deltas), modelAt(server, model))).toMatchObject({
      content: [
        { type: "reasoning", text: "Two cities." },
        { arguments: '{"city":"Oslo"}' },
        { arguments: '{"city":"Rome"}' }
      ],
      finish: "calls",
      model: model.split("/")[1],
      usage: { inputTokens: 100, outputTokens: 7, cachedTokens: 60 }
    })
    expect(textIn(deltas, "ReasoningDelta")).toBe("Two cities.")
  })

  it("keeps the finish at length when the reply has a call", async () => {
    const server = await modelServer([{ calls: [oslo], finish: "length" }])
    expect((await run(respond(), modelAt(server, model))).finish).toBe("length")
  })

  it("rejects a reply that the content filter stopped", async () => {
    const server = await modelServer([{ text: "Here is how", finish: "filter" }])
    expect(await failure(modelAt(server, model))).toMatchObject({ _tag: "RequestRejected", reason: "content-filter" })
  })

  it("never emits half of a surrogate pair", async () => {
    const deltas: Array<Delta> = []
    const reply = await run(
      respond({}, deltas),
      modelAt(await modelServer([{ text: ["a\ud83d", "\ude00b", "\ud83d"] }]), model)
    )
    expect(deltas.map((delta) => "text" in delta && delta.text)).toEqual(["a", "😀b", "\ufffd"])
    expect(textIn(reply.content, "text")).toBe("a😀b\ufffd")
  })

  it("sends images, PDFs and text files, from the user and from tools", async () => {
    const server = await modelServer(["Seen."])
    const notes = { type: "file", mediaType: "text/csv", data: btoa("a,b"), name: "n.csv" } as const
    const ids = ["call00001", "call00002"]
    const messages: Array<Message> = [
      { role: "user", content: [{ type: "text", text: "Look" }, png, pdf, notes] },
      { role: "assistant", content: ids.map((id) => ({ type: "call", id, name: "shoot", input: {} })) },
      ...ids.map((call): Message => ({ role: "tool", call, name: "shoot", content: [png], isError: false }))
    ]
    await run(respond({ messages }), modelAt(server, model))
    const seen = server.requests[0]!.messages
    expect(seen[0]!.text).toBe("Lookn.csv:\na,b")
    expect(seen.flatMap(({ media = [] }) => media)).toEqual(["image/png", "application/pdf", "image/png", "image/png"])
  })

  it("leaves out an earlier reply that held only reasoning", async () => {
    const server = await modelServer([{ reasoning: "Hm.", finish: "length" }, "Yes."])
    const agent = Agent.make({ name: "a" })
    const turns = Effect.forEach(["One", "Two"], (prompt) => Run.prompt(agent, prompt, { session: "s" }))
    await inTurn(turns, modelAt(server, model))
    expect(server.requests[1]!.messages.filter(({ role }) => role === "assistant")).toEqual([])
  })

  it("runs no call from a stream that was cut, and keeps only the retry's text", async () => {
    const asked: Array<string> = []
    const server = await modelServer([{ text: "Hel", fault: "reset" }, { calls: [oslo], fault: "close" }, "Hello"])
    const turn = Run.prompt(Agent.make({ name: "a", tools: [weatherTool(asked)] }), "Hi")
    const report = await inTurn(turn, modelAt(server, model, { retries: 2, maxRetryDelay: 1 }))
    expect([report.text, asked]).toEqual(["Hello", []])
  })

  it("fails a reply that is cut each time as truncated, once its retries are spent", async () => {
    const server = await modelServer(() => ({ text: ["Hel", "lo"], fault: "close" }))
    const error = await inTurn(
      Effect.flip(Run.prompt(plain, "Go")),
      modelAt(server, model, { retries: 2, maxRetryDelay: 1 })
    )
    expect([error._tag, error.reason, server.requests.length]).toEqual(["ProviderUnavailable", "truncated", 3])
  })

  it("keeps only the retry's text after a reset, in the report and the journal", async () => {
    const server = await modelServer([{ text: "Hel", fault: "reset" }, "Hello"])
    const turn = Effect.all([Run.prompt(plain, "Go", { session: "s" }), Session.get("s")])
    const [{ text }, { messages }] = await inTurn(turn, modelAt(server, model, { retries: 1, maxRetryDelay: 1 }))
    expect([text, messages.slice(1)]).toMatchObject(["Hello", [{ content: [{ text: "Hello" }] }]])
  })

  it("closes the socket when only headers come before the stall timeout", async () => {
    const server = await modelServer([{ body: "", end: "stall" }])
    expect(await failure(modelAt(server, model, { stallTimeout: 100 }))).toMatchObject({ reason: "stalled" })
    await server.requests[0]?.closed
  })

  it("closes the socket and frees the session when a stream's reader stops after three events", async () => {
    const server = await modelServer([{ text: ["a", "b"], fault: "stall" }])
    const read = Stream.runCollect(Stream.take(Run.stream(plain, "Go", { session: "s" }), 3))
    const [events, { status }] = await inTurn(Effect.all([read, Session.get("s")]), modelAt(server, model))
    expect([Array.from(events).at(-1)!._tag, status]).toEqual(["TextDelta", "crashed"])
    await server.requests[0]!.closed
  })

  it("lays providerOptions over its own fields, but never over the conversation", async () => {
    const server = await modelServer(["Fine."])
    const provider = model.split("/")[0]!
    const providerOptions = { [provider]: { generationConfig: { seed: 1 } }, other: { secret: 1 } }
    await run(respond({ providerOptions }), modelAt(server, model))
    expect(server.requests[0]!.body.generationConfig).toEqual({ seed: 1 })
    expect(server.requests[0]!.body).not.toHaveProperty("secret")
    const error = await failure(modelAt(server, model), { providerOptions: { [provider]: { tools: [] } } })
    expect(error).toMatchObject({
      _tag: "RequestRejected",
      reason: "invalid",
      message: expect.stringContaining("tools")
    })
  })
})

describe("a session that changes vendor", () => {
  const vendors = [...Object.values(wires), "deepseek/deepseek-chat", "compatible/mistral-large"]
  const agent = Agent.make({ name: "a", tools: [weatherTool()], reasoning: "low" })

  it.each(vendors.flatMap((from) => vendors.map((to) => [from, to])))(
    "goes on from %s to %s in mid-turn",
    async (from, to) => {
      const ids = [`call_${"x".repeat(55)}`, "functions.weather:1"]
      const server = await modelServer([
        {
          reasoning: "Two cities.",
          text: "Checking.",
          calls: [oslo, rome].map((call, at) => ({ ...call, id: ids[at]! }))
        },
        { status: 500, body: {} },
        { reasoning: "Again.", calls: [rome] },
        "Both are warm.",
        "Yes."
      ])
      // Each layer is built anew, and the journal is read from its JSON, as after a restart.
      const session = Effect.gen(function* () {
        yield* Effect.flip(Effect.provide(Run.prompt(agent, "Oslo or Rome?", { session: "s" }), modelAt(server, from)))
        yield* Effect.provide(Run.resume(agent, "s"), modelAt(server, to))
        return yield* Effect.provide(Run.prompt(agent, "Sure?", { session: "s" }), modelAt(server, from))
      })
      expect((await inTurn(session, modelAt(server))).text).toBe("Yes.")
      const [, before, after] = server.requests
      expect(after!.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "tool"])
      expect(before!.messages[1]!.signed).toHaveLength(1)
      const sameVendor = from!.split("/")[0] === to!.split("/")[0]
      expect(after!.messages[1]!.signed).toEqual(sameVendor ? before!.messages[1]!.signed : undefined)
    }
  )
})

describe("Chat Completions servers that bend the format", () => {
  const delta = (delta: object, finish_reason: string | null = null) => ({ choices: [{ delta, finish_reason }] })
  const call = (fields: object, name?: string | null, input?: unknown) =>
    delta({ tool_calls: [{ ...fields, function: { name, arguments: input } }] })
  const stop = delta({}, "stop")
  const [a, b] = ['{"n":"}"}', '{"n":"2"}']

  it.each<[string, Array<object>, Array<string>]>([
    ["index 0 for every call", [call({ index: 0, id: "a" }, "f", a), call({ index: 0, id: "b" }, "f", b)], [a, b]],
    ["the same id twice", [call({ index: 0, id: "a" }, "f", a), call({ index: 1, id: "a" }, "f", b)], [a, b]],
    ["the same id and index twice", [call({ index: 0, id: "a" }, "f", a), call({ index: 0, id: "a" }, "f", b)], [a, b]],
    ["no id and no index", [call({}, "f", a), call({ id: "" }, "f", ""), call({}, null, b)], [a, b]],
    [
      "indexes from 1, interleaved",
      [call({ index: 1 }, "f", '{"n":'), call({ index: 2 }, "f", b), call({ index: 1 }, "", '"}"}')],
      [a, b]
    ],
    [
      "ids alone, interleaved",
      [call({ id: "a" }, "f", '{"n":'), call({ id: "b" }, "f", b), call({ id: "a" }, "", '"}"}')],
      [a, b]
    ],
    [
      "the id and name in every delta",
      ['{"n":"', "}", "{", '"}'].map((piece) => call({ index: 0, id: "a" }, "f", piece)),
      ['{"n":"}{"}']
    ],
    [
      "a new id in every delta",
      [call({ index: 0, id: "a" }, "f", '{"n":'), call({ index: 0, id: "b" }, "", '"2"}')],
      [b]
    ],
    ["a late name", [call({ index: 0, id: "a" }, null, '{"n":'), call({ index: 0 }, "f", '"2"}')], [b]],
    ["arguments as an object", [call({ index: 0 }, "f", { n: "2" })], [b]],
    ["empty arguments", [call({ index: 0, id: "a" }, "f", "")], ["{}"]]
  ])("each call runs once with %s, though the finish is stop", async (_, frames, inputs) => {
    const ran: Array<string> = []
    const f = Tool.make({
      name: "f",
      description: "f",
      input: Schema.Struct({ n: Schema.optional(Schema.String) }),
      sequential: true,
      run: (input) => Effect.sync(() => ran.push(JSON.stringify(input)))
    })
    const step = { body: sse(...frames, stop) }
    await inTurn(
      Run.prompt(Agent.make({ name: "a", tools: [f] }), "Go"),
      modelAt(await modelServer([step, step, "Done."]))
    )
    expect(ran).toEqual([...inputs, ...inputs])
  })

  it.each(["close", "length"])("a call cut in mid-arguments by %s never runs", async (how) => {
    const asked: Array<string> = []
    const frames = [
      call({ index: 0, id: "a" }, "weather", '{"city":"Os'),
      ...(how === "length" ? [delta({}, how)] : [])
    ]
    const server = await modelServer([{ body: sse(...frames, "[DONE]") }, "Sorry."])
    const turn = Effect.either(Run.prompt(Agent.make({ name: "a", tools: [weatherTool(asked)] }), "Go"))
    expect(await inTurn(turn, modelAt(server))).toMatchObject(
      how === "length" ? { _tag: "Right" } : { left: { reason: "truncated" } }
    )
    expect(asked).toEqual([])
  })

  const hi = JSON.stringify(delta({ content: "Hi", tool_calls: null, unknown: 1 }, "eos"))
  it.each([
    ["CRLF, comments and no space", `\ufeff: hello\r\n\r\nevent: ping\r\ndata: x\r\n\r\ndata:${hi}\r\n\r\n`],
    ["no last blank line", `data: ${hi}`],
    [
      "frames of no known shape",
      sse({ choices: [] }, { choices: null, error: null }, { choices: [null] }, "null", "7", hi)
    ]
  ])("a stream with %s is read, under any content type", async (_, body) => {
    const reply = await run(
      respond(),
      modelAt(await modelServer([{ body, headers: { "content-type": "application/json" } }]))
    )
    expect(reply).toEqual({ content: [{ type: "text", text: "Hi" }], finish: "eos", cost: null })
  })

  it("sends OpenRouter's reasoning details back whole, and reports what it billed", async () => {
    const detail = (fields: object) => delta({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] })
    const frames = [
      detail({ text: "Le" }),
      detail({ text: "t me" }),
      detail({ signature: "s" }),
      call({ id: "a" }, "weather", '{"city":"Oslo"}')
    ]
    const billed = { ...stop, usage: { cost: 0.25 } }
    const server = await modelServer([
      { body: sse(...frames, billed) },
      { body: sse(delta({ content: "Warm." }), billed) }
    ])
    const report = await inTurn(
      Run.prompt(Agent.make({ name: "a", tools: [weatherTool()] }), "Go"),
      modelAt(server, "openrouter/x/y")
    )
    expect(server.requests[1]!.body.messages[1].reasoning_details).toEqual([
      { type: "reasoning.text", index: 0, text: "Let me", signature: "s" }
    ])
    expect(report.cost).toBe(0.5)
  })
})

it.each<[keyof typeof wires, object]>([
  [
    "chat",
    { choices: [{ message: { content: "Hi", tool_calls: [{ function: { name: "f", arguments: '{"a":1}' } }] } }] }
  ],
  [
    "responses",
    {
      status: "completed",
      output: [
        { type: "message", content: [{ text: "Hi" }] },
        { type: "function_call", name: "f", arguments: '{"a":1}' }
      ]
    }
  ],
  [
    "messages",
    {
      stop_reason: "tool_use",
      content: [
        { type: "text", text: "Hi" },
        { type: "tool_use", name: "f", input: { a: 1 } }
      ]
    }
  ],
  [
    "gemini",
    [
      {
        candidates: [
          {
            finishReason: "STOP",
            content: { parts: [{ text: "Hi" }, { functionCall: { name: "f", args: { a: 1 } } }] }
          }
        ]
      }
    ]
  ]
])("a %s server that ignores stream is still understood", async (wire, body) => {
  const deltas: Array<Delta> = []
  const reply = await run(respond({}, deltas), modelAt(await modelServer([{ body }]), wires[wire]))
  expect(reply).toMatchObject({ finish: "calls", content: [{ text: "Hi" }, { name: "f", arguments: '{"a":1}' }] })
  expect(deltas).toEqual([{ _tag: "TextDelta", text: "Hi" }])
})

describe.each(eachWire)("the strict %s server refuses", (_, model) => {
  const called: Message = { role: "assistant", content: [{ type: "call", id: "call00001", name: "f", input: {} }] }
  const result: Message = {
    role: "tool",
    call: "call00001",
    name: "f",
    content: [{ type: "text", text: "r" }],
    isError: false
  }
  it.each<[string, Array<Message>]>([
    ["a call without its result", [user("a"), called, user("b")]],
    ["a result without its call", [user("a"), result]],
    ["a lone surrogate", [user("\ud83d")]]
  ])("%s", async (_, messages) => {
    const server = await modelServer(["Fine."])
    expect(await failure(modelAt(server, model), { messages })).toBeInstanceOf(Errors.RequestRejected)
    expect(server.refusals.splice(0)).toHaveLength(1)
  })
})

it.each([
  ["a message from the assistant is empty", { messages: [{ role: "assistant", content: "" }] }],
  ["tools is empty", { tools: [] }],
  ["is not valid", { messages: [{ role: "assistant", tool_calls: [{ id: "x".repeat(41) }] }] }]
])("the strict server says: %s", async (why, fields) => {
  const server = await modelServer([])
  const body = JSON.stringify({ model: "m", stream: true, ...fields })
  expect((await fetch(`${server.url}/chat/completions`, { method: "POST", body })).status).toBe(400)
  expect(server.refusals.splice(0)).toEqual([expect.stringContaining(why)])
})
