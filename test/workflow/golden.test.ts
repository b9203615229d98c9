import { expect } from "@effect/vitest"
import { Effect, Schedule, Schema, TestClock } from "effect"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Run, Session, Workflow } from "surefoot"
import { testDirectory } from "../support/directory.js"
import { bankAt, book, booked, createTransfers, SqlClient } from "./bank.js"
import { BankDown, fails, flowOf, only, resume, run, test, text, waits } from "./support.js"

// These files never change. SUREFOOT_GOLDEN=1 writes one that is not there yet.
const file = (name: string) => fileURLToPath(new URL(`../durable/golden/${name}`, import.meta.url))

const isMissing = (name: string) => process.env.SUREFOOT_GOLDEN && !existsSync(file(name))

/** Imports a golden session, which `make` gives the id of. */
const load = (name: string, make) =>
  isMissing(name) ? Effect.flatMap(make, (id) => Session.export(id, file(name))) : Session.import(file(name))

test("a stored workflow with every kind of entry goes on, and repeats nothing", function* ({ log, did, undo }) {
  const child = only((flow) => Effect.zipRight(flow.step("inner", undo, did("inner")), new BankDown({ status: 1 })), {
    name: "child"
  })
  const flow = flowOf(function* (flow) {
    yield* flow.step("hold", undo, did("hold"))
    const winner = yield* Effect.race(
      flow.step("slow", { ...text, sideEffect: "none" }, Effect.never),
      flow.step("fast", text, did("fast"))
    )
    const { status } = yield* Effect.flip(flow.delegate(child, undefined))
    const retry = Schedule.spaced("1 hour")
    const pay = Effect.flatMap(
      Effect.clockWith((clock) => clock.currentTimeMillis),
      (now) => (now > 0 ? did("pay") : new BankDown({ status: 2 }))
    )
    return [winner, status, yield* flow.step("pay", { ...text, error: BankDown, retry }, pay)]
  })
  const stored = Effect.all([Run.enqueue(flow, undefined, { session: "s" }), waits(run(flow))])
  yield* load("workflow-2.jsonl", Effect.as(stored, "s"))
  log.length = 0
  yield* TestClock.adjust("1 hour")
  expect([(yield* resume(flow)).output, log]).toEqual([["fast", 1, "pay"], ["pay"]])
})

test("a stored schedule goes on from its last tick", function* ({ log, did }) {
  const report = Workflow.make({ name: "report", input: Schema.Number, run: (n, flow) => flow.step("a", {}, did(n)) })
  const hourly = Run.scheduled(report, { cron: "0 * * * *", input: (tick) => tick.getUTCHours(), missed: "all" })
  const after = (time) => Effect.zipRight(TestClock.setTime(time * 3_600_000), Run.wakeOnce([hourly]))
  const listed = Effect.zipRight(Effect.forEach([0, 1], after), Session.list({ agent: "report/schedule" }))
  yield* load(
    "schedule-1.jsonl",
    Effect.map(listed, ({ items }) => items[0].session)
  )
  log.length = 0
  yield* after(3)
  expect(log).toEqual([2, 3])
})

test("a stored row of a user's database is its step's result", function* () {
  const flow = (effect) => only((flow) => flow.step("pay", { ...text, transaction: SqlClient }, effect))
  yield* Effect.gen(function* () {
    const sql = yield* SqlClient
    yield* createTransfers
    yield* load("transaction-2.jsonl", Effect.as(Effect.exit(run(flow(Effect.die("It is cut short.")))), "s"))
    if (isMissing("transactions-1.sql")) {
      yield* resume(flow(book("first")))
      const [{ text }] = yield* sql`SELECT sql AS text FROM sqlite_master WHERE name = 'surefoot_transactions'`
      const [{ id, result, created }] = yield* sql`SELECT * FROM surefoot_transactions`
      return writeFileSync(
        file("transactions-1.sql"),
        `${text};\nINSERT INTO surefoot_transactions VALUES ('${id}', '${result}', ${created});\n`
      )
    }
    for (const line of readFileSync(file("transactions-1.sql"), "utf8").trim().split("\n")) yield* sql.unsafe(line)
    expect([(yield* resume(flow(book("again")))).output, yield* booked]).toEqual(["booked first", []])
    yield* fails(resume(flow(book("again"))), { reason: "nothing-to-resume" })
  }).pipe(Effect.provide(bankAt(join(testDirectory(), "bank.db"))))
})
