import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Agent, Errors, type ModelRequest, Provider, Run, Session, Tool } from "surefoot"
import * as Fallback from "surefoot/providers/Fallback"
import { Scripted } from "surefoot/testing"
import { tool } from "../support/agents.js"

const image = (data: string) => ({ type: "image", mediaType: "image/png", data }) as const
const [good, bad] = [image("Z29vZA=="), image("YmFk")]
const note = "[An image (image/png) was left out here, because the model refused it.]"

const partsIn = ({ messages }: ModelRequest) => messages.flatMap(({ content }) => content as ReadonlyArray<object>)
const has = (request: ModelRequest, text: string) => JSON.stringify(request.messages).includes(text)
const rejected = (reason, status?: number) => new Errors.RequestRejected({ reason, status, message: "No." })
const picky = (id = "picky") =>
  Scripted.make((request) => (has(request, bad.data) ? rejected("unsupported-content") : "Seen."), { id })

const agent = Agent.make({ name: "a" })
const session = "s"

it.effect("only the refused image becomes a note, for that model alone, and the journal keeps it", () => {
  const [model, other] = [picky(), Scripted.make(() => "Fine.")]
  return Effect.gen(function* () {
    const events = [...(yield* Stream.runCollect(Run.stream(agent, ["Look", bad, good], { session })))]
    expect(events.filter(({ _tag }) => _tag === "Notice")).toMatchObject([
      { message: expect.stringContaining("refused one part") }
    ])
    expect(events.filter(({ _tag }) => _tag === "StepStarted")).toHaveLength(1)
    expect(partsIn(model.requests.at(-1)!)).toEqual([
      { type: "text", text: "Look" },
      { type: "text", text: note },
      good
    ])

    const asked = model.requests.length
    yield* Run.prompt(agent, "Again", { session })
    expect(model.requests).toHaveLength(asked + 1)
    yield* Effect.provide(Run.prompt(agent, "And you?", { session }), other.providerLayer)
    expect(partsIn(other.requests[0]!)).toContainEqual(bad)
    expect((yield* Session.get(session)).messages[0]!.content).toContainEqual(bad)
  }).pipe(Effect.provide(model.layer))
})

it.effect("an image in a tool's result is healed, and the tool is not run again", () => {
  let runs = 0
  const read = tool("read", () => Effect.sync(() => (runs++, Tool.content([bad]))))
  const model = Scripted.make((request) =>
    request.step === 1 ? Scripted.call("read") : has(request, bad.data) ? rejected("invalid", 400) : "Done."
  )
  return Effect.gen(function* () {
    expect(yield* Run.prompt(Agent.make({ name: "a", tools: [read] }), "Go")).toMatchObject({ text: "Done.", steps: 2 })
    expect(runs).toBe(1)
  }).pipe(Effect.provide(model.layer))
})

it.effect("a refusal that no content causes stands, and blames nothing", () => {
  let broken = true
  const model = Scripted.make(() => (broken ? rejected("invalid", 400) : "Seen."))
  return Effect.gen(function* () {
    expect(yield* Effect.flip(Run.prompt(agent, ["Look", good], { session }))).toMatchObject({ reason: "invalid" })
    expect(model.requests).toHaveLength(3)
    broken = false
    yield* Run.resume(agent, session)
    expect(partsIn(model.requests.at(-1)!)).toContainEqual(good)
  }).pipe(Effect.provide(model.layer))
})

it.effect("a filtered prompt fails its own turn, and no later one", () => {
  const model = Scripted.make((request) => (has(request, "rude") ? rejected("content-filter", 400) : "Hello."))
  return Effect.gen(function* () {
    for (let again = 0; again < 2; again++) {
      expect(yield* Effect.flip(Run.prompt(agent, "rude", { session }))).toMatchObject({ reason: "content-filter" })
      expect((yield* Run.prompt(agent, "Sorry", { session })).text).toBe("Hello.")
    }
  }).pipe(Effect.provide(model.layer))
})

it.effect("a signature that the vendor no longer accepts is dropped", () => {
  const history = [
    { role: "user", content: "Hi" },
    { role: "assistant", content: [{ type: "text", text: "Hello", providerData: { scripted: { signature: "old" } } }] }
  ] as const
  const model = Scripted.make((request) => (has(request, "signature") ? rejected("invalid", 400) : "Fine."))
  return Effect.gen(function* () {
    yield* Run.prompt(agent, ["Look", good], { history })
    expect(partsIn(model.requests.at(-1)!)).toEqual([
      { type: "text", text: "Hi" },
      { type: "text", text: "Hello" },
      { type: "text", text: "Look" },
      good
    ])
  }).pipe(Effect.provide(model.layer))
})

it.effect("what is withheld stays so through a compaction, and through a snapshot", () => {
  const model = Scripted.make((request) => (has(request, bad.data) ? rejected("unsupported-content") : "Seen."), {
    contextWindow: 20_000
  })
  return Effect.gen(function* () {
    yield* Run.prompt(agent, "word ".repeat(8500), { session })
    yield* Run.prompt(agent, ["Look", bad], { session })
    const asked = model.requests.length
    for (let turn = 0; turn < 25; turn++) yield* Run.prompt(agent, "word ".repeat(turn === 0 ? 1300 : 1), { session })
    expect(partsIn(model.requests.at(-1)!)[0]).toMatchObject({ text: expect.stringContaining("A summary") })
    expect(has(model.requests.at(-1)!, note)).toBe(true)
    expect(model.requests.slice(asked).filter((request) => has(request, bad.data))).toEqual([])
  }).pipe(Effect.provide(model.layer))
})

it.effect("what a fallback refuses is still shown to the first model", () => {
  let down = true
  const first = Scripted.make(() => (down ? new Errors.ProviderUnavailable({ reason: "server" }) : "Mine."), {
    id: "first"
  })
  const both: Layer.Layer<Provider> = Fallback.to(picky().providerLayer)(first.providerLayer)
  return Effect.gen(function* () {
    expect((yield* Run.prompt(agent, ["Look", bad], { session })).text).toBe("Seen.")
    down = false
    yield* Run.prompt(agent, "Again", { session })
    expect(partsIn(first.requests.at(-1)!)).toContainEqual(bad)
  }).pipe(Effect.provide(both), Effect.provide(first.layer))
})

it.effect("a refusal that passes by itself costs no content", () => {
  const model = Scripted.make([rejected("invalid", 400), "Seen.", "Still."])
  return Effect.gen(function* () {
    yield* Run.prompt(agent, ["Look", good], { session })
    yield* Run.prompt(agent, "Again", { session })
    expect(model.requests.map((request) => has(request, good.data))).toEqual([true, true, true])
  }).pipe(Effect.provide(model.layer))
})

it.effect("what a fallback refused is still shown to the first model, once that is back", () => {
  const first = Scripted.make([new Errors.ProviderUnavailable({ reason: "server" }), "Back.", "Seen."], { id: "first" })
  const both = first.providerLayer.pipe(Fallback.to(picky().providerLayer))
  return Effect.gen(function* () {
    yield* Run.prompt(agent, ["Look", bad], { session })
    yield* Run.prompt(agent, "Again", { session })
    expect(first.requests.map((request) => has(request, bad.data))).toEqual([true, false, true])
  }).pipe(Effect.provide(both), Effect.provide(first.layer))
})
