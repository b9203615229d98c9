import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Schema, Stream } from "effect"
import { Agent, Answer, Hooks, type Provider, Run, Session, Tool } from "surefoot"
import { Transport } from "surefoot/providers/Transport"
import { Scripted } from "surefoot/testing"
import { PartialJson } from "../../src/schema/PartialJson.js"
import { eachWire, modelAt, wires } from "../providers/ask.js"
import { inTurn } from "../providers/contract.js"
import { tool } from "../support/agents.js"
import { chat } from "../support/dialects/chat.js"
import { gemini } from "../support/dialects/gemini.js"
import { messages } from "../support/dialects/messages.js"
import { responses } from "../support/dialects/responses.js"
import { sse } from "../support/ModelServer.js"

const dialects = { chat, gemini, messages, responses }

/** A model that sends each frame of these replies alone, once the one before has been read. */
const paced = (wire: string, replies: Array<object>, options = {}, bodies: Array<string> = []) =>
  Layer.provide(
    modelAt({ url: "http://127.0.0.1/v1" }, wires[wire], options),
    Layer.succeed(Transport, {
      send: ({ body }, listener) =>
        Effect.sync(() => {
          bodies.push(Buffer.from(body).toString())
          const said = {
            model: "m",
            text: [],
            sources: [],
            calls: [],
            finish: "stop",
            usage: { input: 1, output: 1, cached: 0 }
          }
          const { content, ending } = dialects[wire].write({ ...said, ...replies.shift() })
          const frames = [...content, ...ending]
          let isPaused = false
          const next = () => {
            if (frames.length === 0) return listener.end()
            isPaused = !listener.data(Buffer.from(sse(frames.shift())))
            if (!isPaused) setImmediate(next)
          }
          listener.head(200, {})
          setImmediate(next)
          return {
            resume: () => isPaused && ((isPaused = false), setImmediate(next)),
            close: () => void (frames.length = 0)
          }
        })
    })
  ) as Layer.Layer<Provider>

const collect = <A, E, R>(stream: Stream.Stream<A, E, R>) => Effect.map(Stream.runCollect(stream), (all) => [...all])
const partialsIn = (updates) => updates.flatMap((update) => (update._tag === "Partial" ? [update.partial] : []))

const Story = Schema.Struct({
  title: Schema.String,
  at: Schema.Date,
  tags: Schema.Array(Schema.Literal("funny", "sad"))
})
const story = { title: "A very long title for a very short story, to be sure", at: new Date(0), tags: ["funny"] }
const text = JSON.stringify(story)
const writer = Agent.make({ name: "a", output: Story })

describe.each(eachWire)("on the %s wire", (wire) => {
  it("native output comes piece by piece, and ends typed", async () => {
    const model = paced(wire, [{ text: text.match(/.{1,10}/g) }], { nativeOutput: "always" })
    const updates = await inTurn(collect(Run.streamOutput(writer, "Go")), model)
    expect(partialsIn(updates).slice(0, 3)).toEqual([
      { title: "" },
      { title: "A very lon" },
      { title: "A very long title fo" }
    ])
    expect(partialsIn(updates).at(-1)).toEqual(JSON.parse(text))
    expect(updates.at(-1)).toMatchObject({ _tag: "Output", output: story, report: { steps: 1 } })
  })

  it("output through final_answer does too, in place of what was said before it", async () => {
    const reply = { text: ["Here it is."], calls: [{ id: "c1", name: "final_answer", arguments: text }] }
    const updates = await inTurn(
      collect(Run.streamOutput(writer, "Go")),
      paced(wire, [reply], { nativeOutput: "never" })
    )
    // Gemini sends a call whole.
    const half = wire === "gemini" ? [] : [{ title: text.slice(10, text.length >> 1) }]
    expect(partialsIn(updates)).toEqual([...half, JSON.parse(text)])
    expect(updates.at(-1)).toMatchObject({ output: story, report: { text } })
  })

  it.each([true, false])(
    "with streamInput %s, a call's arguments are shown as they arrive or not at all",
    async (streamInput) => {
      const input = JSON.stringify({ body: "Dear all" })
      const write = Tool.make({
        name: "write",
        description: "",
        input: Schema.Struct({ body: Schema.String }),
        streamInput,
        run: () => Effect.void
      })
      const calls = [
        { id: "c1", name: "look", arguments: "{}" },
        { id: "c2", name: "write", arguments: input }
      ]
      const agent = Agent.make({ name: "a", tools: [tool("look", () => Effect.void), write] })
      const bodies: Array<string> = []
      const events = await inTurn(
        collect(Run.stream(agent, "Go")),
        paced(wire, [{ calls }, { text: ["Done."] }], {}, bodies)
      )
      const deltas = events.filter((event) => event._tag === "ToolInputDelta")
      const { call } = events.findLast((event) => event._tag === "ToolCalled")!
      expect(deltas.map((delta) => [delta.call, delta.name])).toEqual(
        Array(streamInput ? (wire === "gemini" ? 1 : 2) : 0).fill([call, "write"])
      )
      expect(deltas.map((delta) => delta.text).join("")).toBe(streamInput ? input : "")
      expect(events.filter((event) => event._tag === "TextDelta")).toEqual([{ _tag: "TextDelta", text: "Done." }])
      expect(bodies[0]!.includes("eager_input_streaming")).toBe(streamInput && wire === "messages")
    }
  )
})

it("an answer that comes through a tool passes onDeltas before it is shown", async () => {
  const hide = Hooks.layer([
    { name: "hide", onDeltas: ({ text }) => Effect.succeed({ text: text.replaceAll("v", "#") }) }
  ])
  const model = paced("chat", [{ calls: [{ id: "c1", name: "final_answer", arguments: text }] }])
  const updates = await inTurn(Effect.provide(collect(Run.streamOutput(writer, "Go")), hide), model)
  expect(updates).toHaveLength(3)
  expect(JSON.stringify(updates)).not.toContain("very")
})

it.effect("an answer that is sent back starts again, and a paused turn streams from its resume", () => {
  const agent = Agent.make({
    name: "a",
    output: Schema.Array(Schema.Int),
    tools: [tool("pay", () => Effect.void, { approval: true })]
  })
  const script = [
    { text: "Let me see {", calls: [{ name: "pay" }] },
    { text: ['{"value":[1.5', ",2]}"] },
    { text: ['```json\n{"value":[3,', "4]}```"] }
  ]
  return Effect.gen(function* () {
    const { requests } = yield* Effect.flip(
      Stream.runForEach(Run.streamOutput(agent, "Go", { session: "s" }), Effect.die)
    )
    const updates = yield* collect(
      Run.streamOutputResume(agent, "s", { answers: { [requests[0].request]: Answer.allow() } })
    )
    expect(partialsIn(updates)).toEqual([[], [1.5, 2], [3], [3, 4]])
    expect(updates.at(-1)).toMatchObject({ output: [3, 4] })
    expect((yield* Session.get("s")).status).toBe("completed")
  }).pipe(Effect.provide(Scripted.make(script, { nativeOutput: "always" }).layer))
})

it.effect("an agent with no schema streams its text so far", () =>
  Effect.map(
    Effect.provide(
      collect(Run.streamOutput(Agent.make({ name: "a" }), "Go")),
      Scripted.make([{ text: ["a", "b"] }]).layer
    ),
    (updates) => expect(updates).toMatchObject([{ partial: "a" }, { partial: "ab" }, { output: "ab" }])
  )
)

describe("PartialJson", () => {
  const snapshots = (schema: object, pieces: Iterable<string>) => {
    const reader = new PartialJson(schema as never)
    return Array.from(pieces, (piece) => reader.feed(piece)).filter((value) => value !== undefined)
  }

  const isPrefix = (part, whole): boolean =>
    typeof part === "string"
      ? part.isWellFormed() && whole.startsWith(part)
      : typeof part === "object" && part !== null
        ? Object.keys(part).every((key) => Object.hasOwn(whole, key) && isPrefix(part[key], whole[key]))
        : part === whole

  it("gives only beginnings of any value however it is cut, changes none later, and ends with the value", () => {
    let state = 1
    const below = (count: number) => ((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) >>> 8) % count
    const word = () =>
      Array.from({ length: below(5) }, () => ['"', "\\", "\n", "😀", "é", "}", "a", " "][below(8)]).join("")
    const fields = (depth: number) =>
      Object.fromEntries(Array.from({ length: below(4) }, () => [below(9) ? word() : "__proto__", value(depth + 1)]))
    const value = (depth: number): unknown =>
      [
        () => null,
        () => below(2) === 0,
        () => -below(1e4) / 8 - 1,
        word,
        () => fields(depth),
        () => Array.from({ length: below(4) }, () => value(depth + 1))
      ][below(depth > 3 ? 4 : 6)]!()
    for (let round = 0; round < 500; round++) {
      const whole = fields(0)
      const plain = JSON.stringify(whole, null, below(2))
      const json = below(2)
        ? plain
        : plain.replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      const all = snapshots({ type: "object" }, json.match(new RegExp(`[^]{1,${1 + below(6)}}`, "g"))!)
      expect(
        all.filter((one) => !isPrefix(one, whole)),
        json
      ).toEqual([])
      expect(JSON.stringify(all.at(-1))).toBe(JSON.stringify(whole))
      expect(new Set(all.map((one) => JSON.stringify(one))).size).toBe(all.length)
    }
  })

  it("leaves out what the type does not allow", () => {
    const properties = {
      kind: { enum: ["cat", "dog"] },
      n: { type: "integer" },
      note: { type: "string" },
      id: { type: "number" }
    }
    const json = '{"kind":"cat","note":null,"n":{"a":"b"},"other":1,"id":1234567890123456789,"n":12}'
    expect(snapshots({ type: "object", properties, additionalProperties: false }, json)).toEqual([
      {},
      { kind: "cat" },
      { kind: "cat", n: 12 }
    ])
  })

  it("copies a number of values that is linear in the text", () => {
    const json = JSON.stringify({ list: Array.from({ length: 20_000 }, (_, index) => index) })
    const copied = snapshots({ type: "object" }, json.match(/.{1,6}/g)!).reduce(
      (sum, one) => sum + (one.list?.length ?? 0),
      0
    )
    expect(copied).toBeLessThan(65 * json.length)
  })
})
