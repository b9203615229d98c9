import { Deferred, Effect, Fiber, Layer, Queue, TestClock, TestContext } from "effect"
import { once } from "node:events"
import type { ServerResponse } from "node:http"
import { type Delta, Errors, Provider } from "surefoot"
import type * as Model from "surefoot/providers/Model"
import { type Listener, Transport } from "surefoot/providers/Transport"
import { expect, it } from "vitest"
import { modelServer, sse } from "../support/ModelServer.js"
import { failure, modelAt, requestOf, respond, run, wires } from "./ask.js"

const text = (content: string, finish_reason?: string) => sse({ choices: [{ delta: { content }, finish_reason }] })

const onTestClock = <A, E>(effect: Effect.Effect<A, E>) =>
  Effect.runPromise(Effect.provide(effect, TestContext.TestContext))

/** Starts a request whose responses the test plays by hand. */
const started = (options: Model.Options, pause: Effect.Effect<void> = Effect.void) =>
  Effect.gen(function* () {
    const attempts = yield* Queue.unbounded<Listener>()
    const emitted = yield* Queue.unbounded<ReadonlyArray<Delta>>()
    const transport = Layer.succeed(Transport, {
      send: (_, listener) => Effect.as(Queue.offer(attempts, listener), { resume: () => {}, close: () => {} })
    })
    const fiber = yield* Provider.pipe(
      Effect.flatMap((provider) =>
        provider.respond(requestOf(), (deltas) => Effect.zipRight(Queue.offer(emitted, deltas), pause))
      ),
      Effect.provide(Layer.provide(modelAt({ url: "http://127.0.0.1/v1" }, wires.chat, options), transport)),
      Effect.fork
    )
    const answer = (status: number, headers = {}) =>
      Effect.map(Queue.take(attempts), (listener) => {
        listener.head(status, headers)
        if (status !== 200) listener.end()
        return (chunk: string) => Effect.promise(async () => listener.data(Buffer.from(chunk)))
      })
    return { fiber, attempts, emitted, answer }
  })

it("retries back off with jitter, each announced by a Restart, until they are used up", () =>
  onTestClock(
    Effect.gen(function* () {
      const { fiber, attempts, emitted, answer } = yield* started({ retries: undefined })
      for (const most of [500, 1000, 2000]) {
        yield* answer(500)
        const [restart] = yield* Queue.take(emitted)
        expect(restart).toMatchObject({ _tag: "Restart", error: { status: 500 } })
        const { delayMs } = restart as { delayMs: number }
        expect(delayMs).toSatisfy((delay: number) => delay >= most / 2 && delay <= most)
        yield* TestClock.adjust(delayMs - 1)
        expect(yield* Queue.size(attempts)).toBe(0)
        yield* TestClock.adjust(1)
      }
      yield* answer(502)
      expect(yield* Effect.flip(Fiber.join(fiber))).toMatchObject({ _tag: "ProviderUnavailable", status: 502 })
    })
  ))

it("Retry-After as a date is waited for, and one that is too long fails at once and carries the wait", () =>
  onTestClock(
    Effect.gen(function* () {
      const { fiber, emitted, answer } = yield* started({ retries: 3 })
      yield* answer(429, { "retry-after": new Date(30_000).toUTCString() })
      expect(yield* Queue.take(emitted)).toMatchObject([{ delayMs: 30_000 }])
      yield* TestClock.adjust("30 seconds")
      yield* answer(429, { "retry-after": "61" })
      expect(yield* Effect.flip(Fiber.join(fiber))).toMatchObject({ _tag: "ProviderRateLimited", retryAfterMs: 61_000 })
    })
  ))

it("each chunk moves the stall's deadline, and silence reaches it", () =>
  onTestClock(
    Effect.gen(function* () {
      const { fiber, answer } = yield* started({ stallTimeout: "10 seconds" })
      const send = yield* answer(200)
      for (let count = 0; count < 8; count++) yield* Effect.zipRight(send(text("a")), TestClock.adjust(9999))
      expect((yield* Fiber.poll(fiber))._tag).toBe("None")
      yield* TestClock.adjust(1)
      expect(yield* Effect.flip(Fiber.join(fiber))).toMatchObject({
        reason: "stalled",
        message: expect.stringContaining("nothing")
      })
    })
  ))

it.each([": ping\n\n", text("")])("keep-alives such as %j hold a request open only so long", (ping) =>
  onTestClock(
    Effect.gen(function* () {
      const { fiber, answer } = yield* started({ stallTimeout: "10 seconds" })
      const send = yield* answer(200)
      for (let count = 0; count < 6; count++) yield* Effect.zipRight(send(ping), TestClock.adjust(8000))
      expect((yield* Fiber.poll(fiber))._tag).toBe("None")
      yield* Effect.zipRight(send(ping), TestClock.adjust(2000))
      expect(yield* Effect.flip(Fiber.join(fiber))).toMatchObject({
        reason: "stalled",
        message: expect.stringContaining("keep-alives")
      })
    })
  )
)

it("a slow reader is not a stall, and is given what came meanwhile in one batch", () =>
  onTestClock(
    Effect.gen(function* () {
      const { fiber, emitted, answer } = yield* started({ stallTimeout: "1 second" }, Effect.sleep("10 seconds"))
      const send = yield* answer(200)
      yield* send(text("a") + text("b"))
      expect(yield* Queue.take(emitted)).toHaveLength(2)
      yield* TestClock.adjust("10500 millis")
      yield* send(text("c"))
      expect([yield* send(text("d")), yield* send(text("e", "stop") + sse("[DONE]"))]).toEqual([false, false])
      yield* TestClock.adjust("20 seconds")
      expect([...(yield* Queue.takeAll(emitted))].map((deltas) => deltas.length)).toEqual([1, 2])
      expect((yield* Fiber.join(fiber)).content).toEqual([{ type: "text", text: "abcde" }])
    })
  ))

it.each(["no headers", "headers"])(
  "a server that sends %s and then nothing stalls, and its socket is closed",
  async (sent) => {
    const server = await modelServer([sent === "headers" ? { body: "", end: "stall" } : () => {}])
    const stalled = Effect.gen(function* () {
      const fiber = yield* Effect.fork(Effect.provide(respond(), modelAt(server)))
      yield* Effect.promise(() => server.request(0))
      while ((yield* Fiber.poll(fiber))._tag === "None") yield* TestClock.adjust("2 minutes")
      return yield* Effect.flip(Fiber.join(fiber))
    })
    expect(await onTestClock(stalled)).toMatchObject({ _tag: "ProviderUnavailable", reason: "stalled" })
    await server.requests[0]!.closed
  }
)

it.each(["reset", "stall"] as const)("a whole reply is kept when a %s follows [DONE] or the finish", async (end) => {
  const server = await modelServer([{ body: text("Hi", "stop") + (end === "stall" ? sse("[DONE]") : ""), end }])
  expect((await run(respond(), modelAt(server))).content).toEqual([{ type: "text", text: "Hi" }])
})

it("a reader that is behind stops the socket, and interrupting it closes the socket", async () => {
  let response!: ServerResponse
  const server = await modelServer([(given) => void (response = given).writeHead(200).write(text("a"))])
  const reading = Effect.runSync(Deferred.make<void>())
  const fiber = Provider.pipe(
    Effect.flatMap((provider) =>
      provider.respond(requestOf(), () => Effect.zipRight(Deferred.succeed(reading, undefined), Effect.never))
    ),
    Effect.provide(modelAt(server)),
    Effect.runFork
  )
  await Effect.runPromise(Deferred.await(reading))
  const drained = () =>
    once(response, "drain", { signal: AbortSignal.timeout(200) }).then(
      () => true,
      () => false
    )
  let megabytes = 0
  while (megabytes < 200 && (response.write(`:${"x".repeat(2 ** 20)}\n`) || (await drained()))) megabytes++
  expect(megabytes).toBeLessThan(64)
  await Effect.runPromise(Fiber.interrupt(fiber))
  await server.requests[0]!.closed
})

it("what emit fails with reaches the caller as it is, and is never retried", async () => {
  const server = await modelServer(() => ({ text: "Hi", fault: "stall" }))
  const own = new Errors.ProviderUnavailable({ reason: "server" })
  const asked = Effect.flatMap(Provider, (provider) => provider.respond(requestOf(), () => Effect.fail(own)))
  expect(await run(Effect.flip(asked), modelAt(server, wires.chat, { retries: 3 }))).toBe(own)
  await server.requests[0]!.closed
  expect(server.requests).toHaveLength(1)
})

it("tenants share one connection, also after a defect and after a refusal", async () => {
  const server = await modelServer([{ text: "Hi", fault: "stall" }, "One", { status: 400, body: {} }, "Two"])
  const dies = Effect.flatMap(Provider, (provider) => provider.respond(requestOf(), () => Effect.die("bug")))
  await expect(run(dies, modelAt(server))).rejects.toThrow("bug")
  const settled = () => new Promise((resolve) => setTimeout(resolve))
  await run(respond(), modelAt(server)).then(settled)
  await failure(modelAt(server, wires.messages)).then(settled)
  await run(respond(), modelAt(server, wires.gemini))
  expect(new Set(server.requests.slice(1).map(({ port }) => port)).size).toBe(1)
})

it("a pooled socket that the server has given up is replaced, at no cost in retries", async () => {
  const server = await modelServer(["One", (response) => void response.destroy(), "Two"])
  await run(respond(), modelAt(server))
  await new Promise((resolve) => setTimeout(resolve))
  expect((await run(respond(), modelAt(server))).content).toEqual([{ type: "text", text: "Two" }])
})
