import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Logger, Redacted, Schedule, Schema } from "effect"
import { join } from "node:path"
import { Errors, Run, Session, Store, Tool } from "surefoot"
import { echo } from "../durable/support/scene.js"
import { agentWith, textIn, tool } from "../support/agents.js"
import { scopedDirectory } from "../support/directory.js"
import { describePostgres } from "../support/postgres.js"
import { bankAt, book, booked, createTransfers, SqlClient } from "./bank.js"
import { BankDown, barrier, fails, flowOf, only, resume, run, text } from "./support.js"

const transfer = (body, extra = {}) =>
  agentWith(
    Tool.transactional(SqlClient, { name: "pay", description: "", input: Schema.Struct({}), run: body, ...extra })
  )

const pay = (agent) => Run.prompt(agent, "+pay", { session: "s" })

const told = Effect.map(Session.get("s"), ({ messages }) => textIn(messages.findLast(({ role }) => role === "tool")))

/** A store that dies in the append which holds such a fact. */
const dyingAt = (tag) =>
  Effect.updateService(Store, (store) => ({
    ...store,
    open: (id) =>
      Effect.map(store.open(id), (journal) => ({
        ...journal,
        append: (entries, options) =>
          entries.some(({ fact }) => fact._tag === tag)
            ? new Errors.StoreUnavailable({ reason: "io" })
            : journal.append(entries, options)
      }))
  }))

/** A holder that freezes just before its transaction and loses its lease. It gives what wakes it, and waits for its end. */
const frozen = (start) =>
  Effect.gen(function* () {
    const [sql, store, stop] = [yield* SqlClient, yield* Store, barrier()]
    const slow = Object.assign((...args) => sql(...args), sql, {
      withTransaction: (work) => Effect.zipRight(stop.wait, sql.withTransaction(work))
    })
    // The lease is taken for each append, so nobody is kept out, and none succeeds once another has written.
    const leaseless = {
      ...store,
      open: (id) =>
        Effect.map(Effect.scoped(store.open(id)), (journal) => ({
          ...journal,
          append: (entries, options) =>
            Effect.scoped(
              Effect.flatMap(store.open(id), (held) =>
                held.entries.length + 1 === entries[0].seq
                  ? held.append(entries, options)
                  : new Errors.SessionBusy({ reason: "lease-lost", session: id })
              )
            )
        }))
    }
    const fiber = yield* stop.start(
      start.pipe(Effect.provideService(SqlClient, slow), Effect.provideService(Store, leaseless))
    )
    return Effect.zipRight(stop.open, fails(Fiber.join(fiber), { reason: "lease-lost" }))
  })

const suite = (place) => {
  const test = (name, body) =>
    it.scopedLive(name, () =>
      Effect.provide(Effect.zipRight(createTransfers, Effect.gen(body)), [
        Layer.unwrapScoped(Effect.map(place, bankAt)),
        echo().layer,
        Logger.remove(Logger.defaultLogger)
      ])
    )

  test("a tool that committed just before a crash is not in doubt, and does not run again", function* () {
    let runs = 0
    const agent = transfer(() => book(`try ${++runs}`))
    yield* fails(pay(agent).pipe(dyingAt("CallEnded")), { _tag: "StoreUnavailable" })
    expect((yield* Session.get("s")).inDoubt).toEqual([])
    expect([(yield* resume(agent)).output, yield* booked]).toEqual(["booked try 1", ["try 1"]])
  })

  test("a tool that fails, or is cut short, leaves no row", function* () {
    const stop = barrier()
    const refused = transfer(() =>
      Effect.zipRight(book("a"), Effect.zipRight(stop.wait, new Errors.ToolFailure({ message: "No funds." })))
    )
    yield* stop.crash(pay(refused))
    expect([(yield* resume(refused)).output, yield* booked]).toEqual(["No funds.", []])
    const slow = transfer(() => Effect.zipRight(book("b"), Effect.never), { timeout: 50 })
    expect([(yield* pay(slow)).output, yield* booked]).toEqual([expect.stringContaining("It changed nothing"), []])
  })

  test("a tool may not pause", function* () {
    const exit = yield* Effect.exit(pay(transfer((_, call) => Effect.zipRight(book("a"), call.approve("Sure?")))))
    expect([String(exit), yield* booked]).toEqual([expect.stringContaining("must not pause"), []])
  })

  test("an old holder that wakes up finds the new one's result", function* () {
    const agent = transfer(() => book("a"))
    const wake = yield* frozen(pay(agent))
    yield* Effect.zipRight(resume(agent), wake)
    expect(yield* booked).toEqual(["a"])
  })

  test("an old holder that wakes up after a cancel finds a tombstone", function* () {
    const wake = yield* frozen(pay(transfer(() => book("a"))))
    yield* Effect.zipRight(Session.cancel("s"), wake)
    expect([yield* told, yield* booked]).toEqual([expect.stringContaining("It changed nothing"), []])
  })

  test("a cancel says so when the call had committed", function* () {
    yield* Effect.flip(pay(transfer(() => book("a"))).pipe(dyingAt("CallEnded")))
    yield* Session.cancel("s")
    expect(yield* told).toContain("after this call took effect")
  })

  const options = { ...text, error: BankDown, transaction: SqlClient }

  test("a step's failure is rolled back, and keeps an old holder from succeeding later", function* () {
    const wake = yield* frozen(run(only((flow) => flow.step("pay", options, book("old")))))
    const failing = only((flow) => flow.step("pay", options, Effect.zipRight(book("new"), new BankDown({ status: 1 }))))
    yield* Effect.zipRight(fails(resume(failing), { _tag: "BankDown" }), wake)
    expect(yield* booked).toEqual([])
  })

  test("a step is tried again, and compensated, in transactions of their own", function* () {
    let tries = 0
    const flow = flowOf(function* (flow) {
      const flaky = Effect.tap(book("pay"), () => (++tries < 3 ? new BankDown({ status: 1 }) : Effect.void))
      yield* flow.step("pay", { ...options, retry: Schedule.recurs(2), compensate: () => book("refund") }, flaky)
      yield* new BankDown({ status: 2 })
    })
    yield* Effect.flip(run(flow).pipe(dyingAt("FlowUnwinding")))
    yield* fails(resume(flow), { _tag: "BankDown", status: 2 })
    expect([tries, yield* booked]).toEqual([3, ["pay", "refund"]])
  })

  test("a cancelled workflow's worker leaves the tombstone", function* () {
    const flow = only((flow) => flow.step("pay", options, book("a")))
    const wake = yield* frozen(run(flow))
    yield* Session.cancel("s")
    yield* Effect.zipRight(fails(resume(flow), { _tag: "TurnCancelled" }), wake)
    expect(yield* booked).toEqual([])
  })

  test("a step that loses a race is rolled back", function* () {
    const stop = barrier()
    const slow = Effect.zipLeft(book("a"), Effect.zipRight(stop.open, Effect.sleep("5 seconds")))
    const flow = only((flow) =>
      Effect.race(flow.step("pay", options, slow), flow.step("wait", text, Effect.as(stop.wait, "gave up")))
    )
    expect([(yield* run(flow)).output, yield* booked]).toEqual(["gave up", []])
  })

  test("a statement that the database refuses stops the workflow, which can be resumed", function* () {
    const wrong = Effect.flatMap(SqlClient, (sql) => sql`SELECT * FROM missing`)
    yield* fails(run(only((flow) => flow.step("pay", options, Effect.zipRight(book("a"), wrong)))), {
      _tag: "StoreUnavailable",
      reason: "transaction"
    })
    yield* resume(only((flow) => flow.step("pay", options, book("b"))))
    expect(yield* booked).toEqual(["b"])
  })

  test("a run, a step or a nested call inside a transaction that may roll back is refused, and records nothing", function* () {
    const sql = yield* SqlClient
    const rolledBack = (work) => sql.withTransaction(Effect.zipRight(work, Effect.fail({ reason: "rolled back" })))
    const plain = tool("pay", () => book("a"))
    const refusal = { _tag: "InvalidState", reason: "in-transaction" }
    yield* fails(rolledBack(pay(agentWith(plain))), refusal)
    yield* fails(rolledBack(Run.enqueue(agentWith(plain), "+pay")), refusal)
    expect((yield* Session.list()).items).toEqual([])
    yield* fails(run(only((flow) => rolledBack(flow.step("pay", text, book("a"))))), refusal)
    const outer = tool("outer", (_, call) => rolledBack(call.invoke(plain, {})))
    yield* fails(Run.prompt(agentWith(outer), "+outer"), refusal)
    expect((yield* Session.get("s")).turns[0].report.steps).toBe(0)
  })
}

describe("transactions on SQLite", () => suite(Effect.map(scopedDirectory, (directory) => join(directory, "bank.db"))))

describePostgres("transactions on PostgreSQL", ({ freshUrl }) => suite(Effect.map(freshUrl, Redacted.value)))
