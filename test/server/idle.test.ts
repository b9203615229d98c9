// An event stream outlives its request, and keeps what a stream promises.
import { HttpApi } from "@effect/platform"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Runtime, Tracer } from "effect"
import { once } from "node:events"
import { createServer } from "node:http"
import { Writable } from "node:stream"
import { setImmediate } from "node:timers/promises"
import { Run, Session } from "surefoot"
import * as Server from "surefoot/server"
import { vi } from "vitest"
import { Sender } from "../../src/server/http/Sender.js"
import { agentOf, echo, session } from "../durable/support/scene.js"
import { served } from "../support/httpApi.js"
import { authenticator, serve, tokens } from "./serving.js"

const agent = agentOf()
const path = `/v1/sessions/${session}/events`
const until = (effect, test) => Effect.repeat(Effect.delay(effect, 5), { until: test })
const chat = Run.prompt(agent, "Hi", { session, owner: "ann" })
const test = (name, body) => it.scopedLive(name, () => Effect.provide(Effect.gen(body), echo().layer))

/** Reads a response on until it has this text, or ends. */
const read = ({ body }, last?) =>
  Effect.promise(async () => {
    let text = ""
    for await (const bytes of body.values({ preventCancel: true })) {
      text += Buffer.from(bytes)
      if (last && text.includes(last)) break
    }
    return text
  })

const mounted = (options) =>
  Effect.gen(function* () {
    const api = HttpApi.make("app").add(Server.group)
    const node = createServer()
    const handlers = Layer.provide(Server.handlers(api, [agent], options), authenticator)
    yield* Layer.build(
      Layer.provide(
        served(api, handlers),
        NodeHttpServer.layer(() => node, { host: "127.0.0.1", port: 0 })
      )
    )
    yield* Effect.addFinalizer(() => Effect.sync(() => node.closeAllConnections()))
    const url = `http://127.0.0.1:${node.address().port}`
    const headers = { authorization: `Bearer ${tokens.ann}` }
    const call = (method, path, body?) =>
      Effect.promise(() => fetch(url + path, { method, headers, body: body && JSON.stringify(body) }))
    return { call }
  })

const servers = { "a server of our own": (options) => serve([agent], options), "a user's Node server": mounted }

for (const [where, start] of Object.entries(servers)) {
  test(`on ${where}, an idle stream is taken up for each turn, wherever it runs, and ends with its session`, function* () {
    yield* chat
    const { call } = yield* start({ maxSubscribers: 1 })
    const stream = yield* call("GET", path)
    let text = yield* read(stream, "TurnEnded")
    for (const turn of [chat, call("POST", "/v1/turns", { input: "Hi", session }), chat]) {
      yield* turn
      text += yield* read(stream, "TurnEnded")
    }
    const bounds = Array.from(text.matchAll(/"_tag":"(Turn\w+)"/g), ([, tag]) => tag)
    expect(bounds).toEqual(Array(4).fill(["TurnStarted", "TurnEnded"]).flat())
    expect((yield* call("GET", path)).status).toBe(503)
    yield* Session.remove(session)
    expect(yield* read(stream)).toMatch(/event: failure\ndata: .*NoSuchSession/)
    yield* chat
    yield* until(call("GET", `${path}?until=now`), ({ status }) => status === 200)
  })

  test(`on ${where}, a HEAD request and a reader that leaves give their place back`, function* () {
    yield* chat
    const { call } = yield* start({ maxSubscribers: 1 })
    expect((yield* call("HEAD", path)).status).toBe(200)
    for (let round = 0; round < 2; round++) {
      const stream = yield* until(call("GET", path), ({ status }) => status === 200)
      yield* read(stream, "TurnEnded")
      yield* Effect.promise(() => stream.body.cancel())
    }
  })
}

test("an idle stream has its request's headers, and that request has ended", function* () {
  yield* chat
  const spans = []
  const inner = yield* Effect.tracer
  const span = (...args) => spans[spans.push(inner.span(...args)) - 1]
  const tracer = Tracer.make({ span, context: inner.context })
  const origin = "https://app.example"
  const { call } = yield* Effect.withTracer(serve([agent], { origins: [origin] }), tracer)
  const stream = yield* call("GET", path, undefined, { origin })
  expect(Object.fromEntries(stream.headers)).toMatchObject({
    "access-control-allow-origin": origin,
    "content-type": "text/event-stream",
    "cache-control": "no-store"
  })
  yield* read(stream, "TurnEnded")
  expect(spans.filter(({ kind }) => kind === "server").map(({ status }) => status._tag)).toEqual(["Ended"])
  yield* Effect.promise(() => stream.body.cancel())
})

it("a sender waits for a slow reader, misses no wake, and keeps a silent connection alive", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] })
  try {
    const [written, unread, waiting] = [[], [], ["a", "b"]]
    const write = (chunk, _, done) => void (written.push(String(chunk)), unread.push(done))
    const sink = new Writable({ highWaterMark: 1, write })
    const source = { wake: () => {}, closed: 0 }
    const advance = (take, wake) => {
      source.wake = wake
      const sent = Effect.forEach(waiting.splice(0), (text) => take([text]))
      return Effect.as(sent, "idle")
    }
    new Sender({ advance, close: () => Effect.sync(() => void source.closed++) }, sink, Runtime.defaultRuntime)
    await setImmediate()
    expect(sink.writableLength).toBe(":\n\na".length)
    waiting.push("c")
    source.wake()
    vi.advanceTimersByTime(15_000)
    while (unread.length > 0 || !written.includes("c")) await setImmediate(unread.shift()?.())
    vi.advanceTimersByTime(15_000)
    expect(written).toEqual([":\n\n", "a", "b", "c", ":\n\n"])
    await once(sink.destroy(), "close")
    await setImmediate()
    expect([source.closed, vi.getTimerCount()]).toEqual([1, 0])
  } finally {
    vi.useRealTimers()
  }
})
