import { expect, it } from "@effect/vitest"
import { convertToModelMessages } from "ai"
import { Effect, Stream } from "effect"
import { join } from "node:path"
import { Agent, Run, Session } from "surefoot"
import * as History from "surefoot/providers/History"
import { Scripted } from "surefoot/testing"
import { testDirectory } from "../support/directory.js"
import { modelServer } from "../support/ModelServer.js"
import { eachWire, modelAt } from "./ask.js"
import { inTurn } from "./contract.js"

const png = "iVBORw0KGgo="
const dataUrl = `data:image/png;base64,${png}`
const agent = Agent.make({ name: "a" })

const history = [
  {
    role: "user",
    content: [
      { type: "text", text: "How warm?" },
      { type: "image", mediaType: "image/png", data: png }
    ]
  },
  {
    role: "assistant",
    content: [
      { type: "text", text: "One moment." },
      { type: "call", id: "call00001", name: "weather", input: { city: "Oslo" } }
    ]
  },
  {
    role: "tool",
    call: "call00001",
    name: "weather",
    isError: false,
    content: [{ type: "text", text: '{"celsius":21}' }]
  },
  { role: "assistant", content: [{ type: "text", text: "21 degrees." }] }
]

const call = { name: "weather", arguments: '{"city":"Oslo"}' }
const ui = [
  { role: "system", parts: [{ type: "text", text: "Be brief." }] },
  {
    role: "user",
    parts: [
      { type: "text", text: "How warm?" },
      { type: "file", mediaType: "image/png", url: dataUrl }
    ]
  },
  {
    role: "assistant",
    parts: [
      { type: "step-start" },
      { type: "text", text: "One moment." },
      {
        type: "tool-weather",
        toolCallId: "x",
        state: "output-available",
        input: { city: "Oslo" },
        output: { celsius: 21 }
      },
      { type: "step-start" },
      { type: "text", text: "21 degrees." }
    ]
  }
]

const forms = {
  "Chat Completions": History.fromOpenAi([
    { role: "developer", content: "Be brief." },
    {
      role: "user",
      content: [
        { type: "text", text: "How warm?" },
        { type: "image_url", image_url: { url: dataUrl } }
      ]
    },
    {
      role: "assistant",
      content: "One moment.",
      refusal: null,
      tool_calls: [{ id: "x", type: "function", function: call }]
    },
    { role: "tool", tool_call_id: "x", content: '{"celsius":21}' },
    { role: "assistant", content: "21 degrees.", tool_calls: null }
  ]),
  Responses: History.fromOpenAi([
    { role: "system", content: [{ type: "input_text", text: "Be brief." }] },
    {
      role: "user",
      content: [
        { type: "input_text", text: "How warm?" },
        { type: "input_image", image_url: dataUrl }
      ]
    },
    { type: "reasoning", summary: [], encrypted_content: "secret" },
    { type: "message", role: "assistant", content: [{ type: "output_text", text: "One moment.", annotations: [] }] },
    { type: "function_call", call_id: "x", ...call },
    { type: "function_call_output", call_id: "x", output: '{"celsius":21}' },
    { role: "assistant", content: "21 degrees." }
  ]),
  UIMessage: History.fromAiSdk(ui),
  "ModelMessage, as the SDK makes it": Effect.flatMap(
    Effect.promise(() => convertToModelMessages(ui as never)),
    History.fromAiSdk
  )
}

it.effect.each(Object.entries(forms))("a conversation of %s is converted whole", ([, converted]) =>
  Effect.map(converted, (result) => expect(result).toEqual({ history, instructions: "Be brief.", warnings: [] }))
)

it.effect("bytes, errors, denials and sources of the AI SDK are kept", () =>
  Effect.gen(function* () {
    const result = (toolCallId: string, output: object) => ({ type: "tool-result", toolCallId, output })
    const { history, warnings } = yield* History.fromAiSdk([
      { role: "user", content: [{ type: "image", image: Buffer.from(png, "base64") }] },
      {
        role: "assistant",
        content: ["a", "b", "c"].map((toolCallId) => ({ type: "tool-call", toolCallId, toolName: "f", input: {} }))
      },
      {
        role: "tool",
        content: [
          result("c", { type: "content", value: [{ type: "image-data", data: png, mediaType: "image/png" }] }),
          result("b", { type: "execution-denied" }),
          result("a", { type: "error-text", value: "No." })
        ]
      },
      {
        role: "assistant",
        parts: [
          { type: "source-url", url: "https://example.com" },
          { type: "text", text: "So." }
        ]
      }
    ])
    const image = { type: "image", mediaType: "image/png", data: png }
    expect(warnings).toEqual([])
    expect(history).toMatchObject([
      { content: [image] },
      {},
      { isError: true, content: [{ text: "No." }] },
      { isError: true },
      { content: [image] },
      { content: [{ citations: [{ url: "https://example.com" }] }] }
    ])
  })
)

it.each(eachWire)("a damaged conversation is mended with warnings, and goes on over the %s wire", async (_, model) => {
  const calling = (...all: Array<object>) => ({
    role: "assistant",
    tool_calls: all.map((one, index) => ({ id: `c${index}`, function: one }))
  })
  const { history, warnings } = await Effect.runPromise(
    History.fromOpenAi([
      { role: "assistant", content: "Welcome." },
      {
        role: "user",
        content: [{ type: "image_url", image_url: { url: "https://example.com/a.png" } }, { type: "hologram" }]
      },
      calling({ name: "files.read", arguments: '{"id":1234567890123456789}' }, call),
      { role: "user", content: "Well?" },
      { role: "tool", tool_call_id: "c0", content: "" },
      { role: "tool", tool_call_id: "nobody", content: "Lost" },
      { role: "user", content: " " }
    ])
  )
  expect(warnings).toEqual(
    ["became a note", "hologram", "kept as text", "result with no call", "no result"].map((words) =>
      expect.stringContaining(words)
    )
  )
  const server = await modelServer(["Hello."])
  await inTurn(Run.prompt(agent, "Hi", { history }), modelAt(server, model))
  expect(JSON.stringify(server.requests[0]!.body)).toContain("1234567890123456789")
})

it.effect.each([
  [History.fromOpenAi(ui)],
  [History.fromAiSdk([{ role: "tool", tool_call_id: "x" }])],
  [History.fromOpenAi([null])],
  [History.fromAiSdk("x" as never)]
])("what is not of the format is InvalidInput", ([converted]) =>
  Effect.map(Effect.flip(converted), ({ _tag }) => expect(_tag).toBe("InvalidInput"))
)

it.effect("a history is stored with no prompt, and can be listed, exported and continued", () => {
  const model = Scripted.make(["Still 21."])
  const file = join(testDirectory(), "s.jsonl")
  return Effect.gen(function* () {
    const options = { history: history as never, session: "s", owner: "ann", tenant: "acme" }
    yield* Session.create(agent, options)
    expect((yield* Session.list()).items).toMatchObject([
      { agent: "a", title: "How warm?", owner: "ann", tenant: "acme", status: "completed" }
    ])
    expect(yield* Session.get("s")).toMatchObject({ messages: history, turns: [] })
    expect([...(yield* Stream.runCollect(Session.events("s", { follow: false })))]).toEqual([])
    expect(yield* Effect.flip(Session.create(agent, options))).toMatchObject({ reason: "exists" })
    expect(yield* Effect.flip(Run.resume(agent, "s"))).toMatchObject({ reason: "nothing-to-resume" })
    yield* Session.export("s", file)
    const copy = yield* Session.import(file, { as: "copy" })
    expect(yield* Run.prompt(agent, "And now?", { session: copy })).toMatchObject({ turn: 1, text: "Still 21." })
    expect(model.requests[0]!.messages.slice(0, -1)).toEqual(history)
  }).pipe(Effect.provide(model.layer))
})

it("AI SDK 4's arguments and results are kept, and what is not kept is named", async () => {
  const call = { toolCallId: "1", toolName: "pay" }
  const { history, warnings } = await Effect.runPromise(
    History.fromAiSdk([
      { role: "user", content: "Pay", experimental_attachments: [{ url: "https://example.com/a.png" }] },
      { role: "assistant", content: [{ type: "tool-call", ...call, args: { amount: 5 } }] },
      { role: "tool", content: [{ type: "tool-result", ...call, result: "paid" }] }
    ])
  )
  expect(history.slice(1).map(({ content }) => content[0])).toMatchObject([{ input: { amount: 5 } }, { text: "paid" }])
  expect(warnings).toEqual([expect.stringContaining("experimental_attachments")])
})
