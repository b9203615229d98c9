import { describe, expect, it } from "@effect/vitest"
import { Context, Data, Deferred, Effect, Fiber, Layer, Queue, Redacted, Schedule, Schema } from "effect"
import { join } from "node:path"
import { Answer, Hooks, Run, Sandbox, Session } from "surefoot"
import { Database } from "surefoot/stores/Database"
import * as Location from "surefoot/stores/Location"
import * as Bus from "surefoot/team/Bus"
import { Scripted } from "surefoot/testing"
import { agentWith, textIn, tool } from "../support/agents.js"
import { scopedDirectory } from "../support/directory.js"
import { describePostgres } from "../support/postgres.js"

const numbers = Bus.topic("numbers", Schema.NumberFromString)
const double = Bus.endpoint("double", Schema.Number, Schema.BigInt)

const stops = { stopOn: () => true, attempts: 1 }

const contract = (location) => {
  /** `other` is a second bus on its own connection, as another process would have. */
  const test = (title, body, options = {}) =>
    it.scopedLive(title, () =>
      Effect.gen(function* () {
        const found = yield* location
        const open = Layer.build(Layer.fresh(Layer.provideMerge(Bus.layer(options), Location.layer(found))))
        const [mine, theirs] = [yield* open, yield* open]
        const run = Effect.gen(() => body(Context.get(mine, Bus.Bus), Context.get(theirs, Bus.Bus)))
        yield* Effect.provide(Effect.scoped(run), mine)
      })
    )

  const listen = (bus, group) =>
    Effect.tap(Queue.unbounded(), (seen) =>
      Effect.forkScoped(bus.subscribe(numbers, group, (n) => Queue.offer(seen, n)))
    )
  const take = (seen, count) => Effect.replicateEffect(Queue.take(seen), count)

  test("each group gets each message in order, and a key is published once", function* (bus, other) {
    for (const n of [1, 2, 2]) yield* bus.publish(numbers, n, { key: `k${n}` })
    const first = yield* listen(other, "first")
    expect(yield* take(first, 2)).toEqual([1, 2])
    const second = yield* listen(bus, "second")
    const joined = (yield* Database).query("SELECT name FROM surefoot_bus_groups")
    yield* Effect.repeat(joined, { schedule: Schedule.spaced(5), until: (rows) => rows.length === 2 })
    for (const n of [2, 3, 4]) yield* bus.publish(numbers, n, { key: `k${n}` })
    expect(yield* take(first, 2)).toEqual([3, 4])
    expect(yield* Effect.repeat(Queue.take(second), { until: (n) => n > 2 })).toBe(3)
    expect(yield* Queue.take(second)).toBe(4)
  })

  test("an error that stops the subscriber leaves its message to be delivered again, with the same id", function* (bus, other) {
    yield* bus.publish(numbers, 1)
    const failing = (which) => Effect.flip(which.subscribe(numbers, "g", (n, { id }) => Effect.fail([n, id]), stops))
    expect([yield* failing(bus), yield* failing(other)]).toEqual([
      [1, "numbers#1"],
      [1, "numbers#1"]
    ])
  })

  test(
    "a group has one subscriber at a time, and a dead one's is taken over",
    function* (bus, other) {
      const started = yield* Deferred.make()
      yield* bus.publish(numbers, 1)
      const holder = yield* Effect.fork(
        bus.subscribe(numbers, "g", () => Effect.zipRight(Deferred.succeed(started, 1), Effect.never))
      )
      yield* Deferred.await(started)
      const database = yield* Database
      // Under another name the lease is neither renewed nor released, as after a crash.
      const [{ expires_at }] = yield* database.query(
        "UPDATE surefoot_bus_groups SET holder = 'dead' RETURNING expires_at"
      )
      yield* Fiber.interrupt(holder)
      expect(yield* Queue.take(yield* listen(other, "g"))).toBe(1)
      expect(Date.now()).toBeGreaterThanOrEqual(expires_at)
    },
    { lease: 600 }
  )

  test(
    "a full backlog refuses and drops nothing, until its slowest group reads or leaves",
    function* (bus) {
      yield* bus.publish(numbers, 1)
      yield* Effect.flip(bus.subscribe(numbers, "stuck", () => Effect.fail("no"), stops))
      yield* bus.publish(numbers, 2)
      const seen = yield* listen(bus, "quick")
      expect(yield* take(seen, 2)).toEqual([1, 2])
      expect(yield* Effect.flip(bus.publish(numbers, 3, { key: "k" }))).toMatchObject({
        _tag: "BusFailed",
        reason: "full"
      })
      yield* bus.unsubscribe(numbers, "stuck")
      yield* bus.publish(numbers, 3, { key: "k" })
      expect(yield* Queue.take(seen)).toBe(3)
    },
    { backlog: 2 }
  )

  test("a request times out with nobody there, and its key then gets the one reply", function* (bus, other) {
    expect(yield* Effect.flip(bus.request(double, 21, { key: "k", timeout: 10 }))).toMatchObject({ reason: "timeout" })
    let served = 0
    yield* Effect.forkScoped(other.serve(double, (n) => Effect.sync(() => (served++, BigInt(2 * n)))))
    const replies = [
      yield* bus.request(double, 21, { key: "k" }),
      yield* bus.request(double, 21, { key: "k" }),
      yield* bus.request(double, 1)
    ]
    expect([replies, served]).toEqual([[42n, 42n, 2n], 2])
  })

  test(
    "a message that does not fit, or is too large, is refused, and so is a broken table",
    function* (bus) {
      const texts = Bus.topic("numbers", Schema.String)
      for (const bad of [
        bus.publish(numbers, "one"),
        bus.publish(texts, "x".repeat(200)),
        bus.publish(texts, "x", { key: "" })
      ]) {
        expect(yield* Effect.flip(bad)).toMatchObject({ _tag: "BusFailed", reason: "message" })
      }
      expect(yield* Effect.flip(bus.subscribe(numbers, "g", Effect.succeed, { attempts: 0 }))).toMatchObject({
        reason: "message"
      })
      yield* (yield* Database).query("DROP TABLE surefoot_bus_topics")
      expect(yield* Effect.flip(bus.publish(numbers, 1))).toMatchObject({ reason: "storage" })
    },
    { maxBytes: 100 }
  )

  const deadIn = (topic, group, count) =>
    Effect.flatMap(Bus.DeadLetters, ({ list }) =>
      Effect.repeat(Effect.delay(list(topic, group), 5), { until: ({ length }) => length === count })
    )

  test("the manual's worker goes on past a message that needs approval, is blank or has an older schema", function* (bus) {
    const bugs = Bus.topic("bugs", Schema.Struct({ title: Schema.String }))
    let paid = 0
    const fixer = agentWith(tool("pay", () => Effect.sync(() => ++paid), { approval: true }))
    const model = Scripted.make(({ messages }) => (textIn(messages.at(-1)) === "pay" ? Scripted.call("pay") : "Fixed."))
    yield* Effect.gen(function* () {
      for (const title of ["pay", " "]) yield* bus.publish(bugs, { title })
      yield* bus.publish(Bus.topic("bugs", Schema.String), "older")
      yield* bus.publish(bugs, { title: "fine" })
      const done = yield* Queue.unbounded()
      const handle = ({ title }, { id }) =>
        Effect.zipRight(Run.prompt(fixer, title, { key: id }), Queue.offer(done, id))
      yield* Effect.forkScoped(bus.subscribe(bugs, "fixers", handle))
      expect(yield* Queue.take(done)).toBe("bugs#4")
      expect(yield* deadIn(bugs, "fixers", 3)).toMatchObject([
        { id: "bugs#1", message: { title: "pay" }, attempts: 1, error: expect.stringMatching(/^Suspended/) },
        { id: "bugs#2", error: expect.stringMatching(/^EmptyPrompt/) },
        { id: "bugs#3", message: "older", error: expect.stringContaining("does not fit the schema") }
      ])
      const [{ session }] = (yield* Session.list({ status: "suspended" })).items
      const [{ request }] = (yield* Session.get(session)).requests
      yield* Run.resume(fixer, session, { answers: { [request]: Answer.allow() } })
      const letters = yield* Bus.DeadLetters
      expect(yield* letters.redeliver(bugs, "fixers", "bugs#1")).toBe(1)
      expect([yield* Queue.take(done), paid, yield* letters.discard(bugs, "fixers", "bugs#2")]).toEqual([
        "bugs#1",
        1,
        true
      ])
      expect(yield* letters.list(bugs, "fixers", { after: "bugs#1" })).toMatchObject([{ id: "bugs#3" }])
      expect(yield* Effect.flip(letters.discard(bugs, "fixers", "other#3"))).toMatchObject({ reason: "message" })
    }).pipe(Effect.provide(Layer.mergeAll(model.providerLayer, Sandbox.none, Hooks.none)))
  })

  test("attempts are bounded and spaced, whether they fail, die or interrupt themselves", function* (bus) {
    const tries = []
    const ends = [Effect.fail("no"), Effect.interrupt, Effect.die(new Error("bug"))]
    yield* bus.publish(numbers, 1)
    const handle = (_, { attempt }) => (tries.push(Date.now()), ends[attempt - 1])
    yield* Effect.forkScoped(bus.subscribe(numbers, "g", handle, { attempts: 3, backoff: 20 }))
    expect(yield* deadIn(numbers, "g", 1)).toMatchObject([{ attempts: 3, error: expect.stringContaining("bug") }])
    expect([tries.length, tries[2] - tries[0] >= 55]).toEqual([3, true])
  })

  test("a dead letter says what a promise was rejected with, and what a tagged error holds", function* (bus) {
    class NoStock extends Data.TaggedError("NoStock") {}
    const ends = [
      Effect.tryPromise(() => Promise.reject(new Error("db down"))),
      Effect.fail(new NoStock({ order: 42 }))
    ]
    yield* Effect.forEach([0, 1], (number) => bus.publish(numbers, number))
    yield* Effect.forkScoped(bus.subscribe(numbers, "g", (number) => ends[number], { attempts: 1 }))
    expect(yield* deadIn(numbers, "g", 2)).toMatchObject([
      { error: expect.stringContaining("db down") },
      { error: expect.stringContaining('{"order":42}') }
    ])
  })

  test("an attempt that a crash cuts short counts, and one that a shutdown does not", function* (bus) {
    const started = yield* Queue.unbounded()
    const hang = (_, { attempt }) => Effect.zipRight(Queue.offer(started, attempt), Effect.never)
    const { query } = yield* Database
    const counted = query("SELECT attempts FROM surefoot_bus_deliveries")
    yield* bus.publish(numbers, 1)
    const subscriber = yield* Effect.fork(bus.subscribe(numbers, "g", hang))
    yield* Queue.take(started)
    expect(yield* counted).toEqual([{ attempts: 1 }])
    yield* Fiber.interrupt(subscriber)
    expect(yield* counted).toEqual([{ attempts: 0 }])
    yield* query("UPDATE surefoot_bus_deliveries SET attempts = 5")
    yield* Effect.forkScoped(bus.subscribe(numbers, "g", hang))
    expect(yield* deadIn(numbers, "g", 1)).toMatchObject([{ error: expect.stringContaining("died") }])
  })

  test("a message whose handler hangs can be skipped from elsewhere", function* (_, other) {
    const seen = yield* Queue.unbounded()
    for (const n of [1, 2]) yield* other.publish(numbers, n)
    yield* Effect.forkScoped(
      other.subscribe(numbers, "g", (n) => Effect.zipRight(Queue.offer(seen, n), n === 1 ? Effect.never : Effect.void))
    )
    yield* Queue.take(seen)
    expect([yield* (yield* Bus.DeadLetters).skip(numbers, "g"), yield* Queue.take(seen)]).toEqual(["numbers#1", 2])
    expect(yield* deadIn(numbers, "g", 1)).toMatchObject([{ message: "1", error: "It was skipped." }])
  })

  test("the sender of a request that fails gets the error, and the next is answered", function* (bus, other) {
    let isMended = false
    yield* Effect.forkScoped(
      other.serve(double, (n) =>
        n < 0 && !isMended ? Effect.fail(new Error("Negative.")) : Effect.succeed(BigInt(2 * n))
      )
    )
    expect(yield* Effect.flip(bus.request(double, -1, { key: "k" }))).toMatchObject({
      reason: "handler",
      message: expect.stringContaining("Negative.")
    })
    expect(yield* bus.request(double, 2)).toBe(4n)
    isMended = true
    yield* (yield* Bus.DeadLetters).redeliver(double, "serve")
    expect(yield* bus.request(double, -1, { key: "k" })).toBe(-2n)
  })

  test("a closed bus stops its subscribers, and takes nothing more", function* () {
    const open = Effect.flatMap(Bus.Bus, (bus) =>
      Effect.zip(Effect.succeed(bus), Effect.fork(bus.subscribe(numbers, "g", Effect.succeed)))
    )
    const [bus, subscriber] = yield* Effect.provide(open, Bus.layer())
    for (const use of [Fiber.join(subscriber), bus.publish(numbers, 1)])
      expect(yield* Effect.flip(use)).toMatchObject({ reason: "closed" })
  })

  test("a message wakes a waiting session", function* (_, other) {
    const paid = Bus.topic("paid", Schema.Struct({ session: Schema.String, cents: Schema.BigInt }))
    const agent = agentWith(
      tool("wait", (_, call) => Effect.map(call.waitFor(paid.name, paid.schema), ({ cents }) => `${cents + 1n}`))
    )
    const model = Scripted.make([Scripted.call("wait"), ({ messages }) => textIn(messages.at(-1))])
    yield* Effect.gen(function* () {
      expect((yield* Effect.flip(Run.prompt(agent, "go", { session: "s" })))._tag).toBe("Suspended")
      yield* Effect.forkScoped(
        Effect.all([Bus.forward(paid, ({ session }) => session), Run.wake([agent], { interval: 10 })], {
          concurrency: 2
        })
      )
      yield* other.publish(paid, { session: "s", cents: 41n })
      yield* Effect.repeat(Session.get("s"), {
        schedule: Schedule.spaced(10),
        until: ({ status }) => status === "completed"
      })
      expect((yield* Session.get("s")).turns[0].report.text).toBe("42")
    }).pipe(Effect.provide(Layer.mergeAll(model.providerLayer, Sandbox.none, Hooks.none)))
  })
}

describe("a bus in SQLite", () => contract(Effect.map(scopedDirectory, (directory) => join(directory, "s.db"))))
describePostgres("a bus in PostgreSQL", ({ freshUrl }) => contract(Effect.map(freshUrl, Redacted.value)))
