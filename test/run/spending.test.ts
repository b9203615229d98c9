import { Effect, Layer, Logger, TestClock, TestContext } from "effect"
import { copyFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Agent, Compactor, Run, Session, Store } from "surefoot"
import { Database } from "surefoot/stores/Database"
import * as InMemory from "surefoot/stores/InMemory"
import * as Location from "surefoot/stores/Location"
import { Scripted } from "surefoot/testing"
import { describe, expect, it } from "vitest"
import { describeBoth, testFile } from "../stores/support/harness.js"
import { testDirectory } from "../support/directory.js"
import { spenders } from "../support/spenders.js"

const all = ["day", "tenant", "agent", "model"]
const dayOf = (at) => new Date(at).toISOString().slice(0, 10)
const golden = (name) => fileURLToPath(new URL(`../durable/golden/${name}`, import.meta.url))
const on = (day) => TestClock.setTime(Date.parse(`${day}T12:00Z`))

/** A report that falls back on the journals logs it, so a test of the index fails on any line that it does not take. */
const using = async (store, body, services = Scripted.make(() => ({ text: "Hi", cost: 1 })).layer) => {
  const logs = []
  const logger = Logger.replace(
    Logger.defaultLogger,
    Logger.make(({ message }) => logs.push(String(message)))
  )
  await Effect.runPromise(
    Effect.gen(() => body(logs)).pipe(
      Effect.scoped,
      Effect.provide(store),
      Effect.provide(services),
      Effect.provide([TestContext.TestContext, logger])
    )
  )
  expect(logs).toEqual([])
}

const rowsOf = (lines, by) => {
  const rows = new Map()
  for (const { usage, cost, ...line } of lines) {
    const key = by.map((name) => ({ ...line, day: dayOf(line.at) })[name] ?? null)
    const fields = Object.fromEntries(by.map((name, at) => [name, key[at]]))
    const row = rows.get(key.join(" ")) ?? { ...fields, replies: 0, unpriced: 0, usage: {}, cost: 0 }
    rows.set(key.join(" "), row)
    row.replies++
    row.unpriced += Number(cost === null)
    row.cost += cost
    for (const name in usage) row.usage[name] = (row.usage[name] ?? 0) + usage[name]
  }
  return [...rows.keys()].sort().map((key) => rows.get(key))
}

/** Every entry of the store, but for those that a fork copied, with its session's tenant and the agent at work. */
const journals = Effect.gen(function* () {
  const store = yield* Store
  const lines = []
  const listed = []
  for (let page = {}; page.items === undefined || page.next !== undefined; listed.push(...page.items)) {
    page = yield* store.list({}, { limit: 1000, cursor: page.next })
  }
  for (const { session } of listed) {
    const entries = yield* store.read(session)
    const copied = entries.findLastIndex(({ fact }) => fact._tag === "Forked")
    let agent
    for (const [index, { at, fact }] of entries.entries()) {
      agent = fact.agent ?? agent
      if (index >= copied) lines.push({ ...fact, at, agent, tenant: entries[0].fact.tenant })
    }
  }
  return lines
})

const isPaid = ({ _tag, usage }) => usage !== undefined && _tag !== "ChildSpent"

const equalsTheJournals = (fresh) =>
  it.each([1, 2, 3])("it equals the sum of the journals, and the vendor's bill (seed %i)", async (seed) => {
    const { below, bill, goOn, layer, pick, prompt } = spenders(seed * 7919)
    const check = Effect.gen(function* () {
      const paid = (yield* journals).filter(isPaid)
      const [from, to] = [pick(paid), pick(paid)].map(({ at }) => dayOf(at)).sort()
      const tenant = pick([undefined, null, "acme"])
      const by = all.filter(() => below(3) > 0).reverse()
      const chosen = paid
        .filter(({ at }) => dayOf(at) >= from && dayOf(at) <= to)
        .filter((line) => tenant === undefined || (line.tenant ?? null) === tenant)
      expect((yield* Session.spending({ from, to, tenant, by })).rows).toEqual(rowsOf(chosen, by))
    })
    await using(
      await fresh(),
      function* () {
        const sessions = []
        yield* on("2026-12-28")
        for (let move = 0; move < 70; move++) {
          yield* TestClock.adjust(below(5 * 3_600_000))
          const session = `s${move}`
          if (move < 3) yield* prompt(session, { tenant: [undefined, "acme", "globex"][move] })
          if (move < 3) sessions.push(session)
          else if (below(8) > 0) yield* goOn(pick(sessions))
          else
            yield* Effect.ignore(
              Effect.tap(Session.fork(pick(sessions), { as: session }), () => sessions.push(session))
            )
          if (below(5) === 0) yield* check
        }
        const lines = yield* journals
        const report = yield* Session.spending()
        expect(report).toEqual({
          rows: rowsOf(lines.filter(isPaid), all),
          total: rowsOf(lines.filter(isPaid), [])[0],
          unreadable: []
        })
        // A long summary is several requests, and one entry.
        const figures = ({ replies, ...rest }) => rest
        const { rows } = yield* Session.spending({ by: ["day", "model"] })
        expect(rows.map(figures)).toEqual(rowsOf(bill, ["day", "model"]).map(figures))
        for (const session of sessions) {
          const [listed] = (yield* (yield* Store).list({ session }, { limit: 1 })).items
          expect(listed.cost).toBe((yield* Session.get(session)).cost)
        }

        const happened = {
          child: lines.some(({ _tag }) => _tag === "ChildSpent"),
          handoff: report.rows.some(({ agent }) => agent === "billing"),
          summary: bill.some(({ isSummary }) => isSummary),
          discarded: lines.some(({ discarded }) => discarded),
          fork: lines.some(({ _tag }) => _tag === "Forked"),
          pause: lines.some(({ status }) => status === "suspended"),
          unpriced: report.total.unpriced > 0
        }
        expect(Object.keys(happened).filter((name) => !happened[name])).toEqual([])
      },
      layer
    )
  })

const agent = Agent.make({ name: "a" })
const say = (session, options = {}) => Run.prompt(agent, "Hi", { session, ...options })
const costOf = (options?) => Effect.map(Session.spending(options), ({ total }) => total.cost)

const onEveryStore = (fresh) => {
  equalsTheJournals(fresh)

  it("a removed session takes its spending with it, and one that gets its id starts from nothing", async () =>
    using(await fresh(), function* () {
      yield* Effect.all([say("s"), say("s"), Session.fork("s", { as: "copy" }), say("copy")])
      expect(yield* costOf()).toBe(3)
      yield* Session.remove("s")
      expect(yield* costOf()).toBe(1)
      yield* say("s")
      expect(yield* costOf()).toBe(2)
    }))

  it("a session that is imported beside its original counts from where they part", async () =>
    using(await fresh(), function* () {
      const file = join(testDirectory(), "s.jsonl")
      yield* on("2026-01-01")
      yield* Effect.all([say("s"), Session.export("s", file), on("2026-01-02")])
      yield* Effect.all([Session.import(file, { as: "b" }), Session.import(file, { as: "c" })])
      expect(yield* costOf()).toBe(1)
      yield* Effect.all([say("s"), on("2026-01-03"), say("b"), say("b")])
      expect([yield* costOf(), yield* costOf({ to: "2026-01-01" }), yield* costOf({ from: "2026-01-03" })]).toEqual([
        4, 1, 2
      ])
    }))

  it("a session that the first release exported counts on the days of its entries", async () =>
    using(await fresh(), function* () {
      yield* Effect.zipRight(on("2040-01-01"), Session.import(golden("v1.jsonl")))
      const paid = (yield* journals).filter(isPaid)
      expect(paid.length).toBeGreaterThan(0)
      expect((yield* Session.spending({ to: "2039-01-01" })).rows).toEqual(rowsOf(paid, all))
    }))

  it("a session that cannot be read is named, to its own tenant only, and the rest are counted", async () =>
    using(await fresh(), function* () {
      yield* Effect.all([say("good", { tenant: "acme" }), say("later")])
      const { entries, append } = yield* (yield* Store).open("later")
      const summary = { status: "completed", agent: "a", title: "", needsPerson: false }
      yield* append([{ seq: entries.length + 1, v: 99, at: 0, fact: { _tag: "New" } }], { summary })
      expect(yield* Session.spending()).toMatchObject({ total: { cost: 1 }, unreadable: ["later"] })
      expect(yield* Session.spending({ tenant: "acme" })).toMatchObject({ total: { cost: 1 }, unreadable: [] })
    }))
}

/** Counts the entries that an effect reads. It changes the store in place, since a wrapper would have no index. */
const entriesRead = (effect) =>
  Effect.gen(function* () {
    const store = yield* Store
    const { read } = store
    let count = 0
    store.read = (...args) => Effect.tap(read(...args), (entries) => (count += entries.length))
    yield* effect
    store.read = read
    return count
  })

/** It has no index, ignores the filter on tenants, keeps none, and gives short pages. */
const usersOwn = Layer.effect(
  Store,
  Effect.map(InMemory.make, (store) => ({
    ...store,
    list: ({ tenant, ...filter }, page) =>
      Effect.map(store.list(filter, { ...page, limit: 3 }), (found) => ({
        ...found,
        items: found.items.map(({ tenant, ...rest }) => rest)
      }))
  }))
)

describe("spending, in memory", () => onEveryStore(() => InMemory.layer))

describe("spending, on a user's own store", () => onEveryStore(() => usersOwn))

describeBoth("spending", (location) => {
  const fresh = async () => Location.layer(await location())
  onEveryStore(fresh)

  it("a day's report reads no session that ended before it or began after it, and no entry twice", async () =>
    using(await fresh(), function* () {
      yield* on("2026-01-01")
      for (let at = 0; at < 10; at++) yield* Effect.zipRight(say(`old ${at}`), say("long"))
      yield* on("2026-06-01")
      const oneTurn = (yield* Effect.zipRight(say("long"), (yield* Store).read("old 0"))).length - 1
      yield* Effect.all([on("2026-09-01"), say("later"), on("2026-06-01")])
      const today = Session.spending({ from: "2026-06-01", to: "2026-06-01" })
      expect(yield* entriesRead(today)).toBe(1 + 11 * oneTurn)
      expect(yield* entriesRead(today)).toBe(0)
      yield* say("long")
      expect(yield* entriesRead(today)).toBe(oneTurn)
      expect([(yield* today).total.cost, yield* costOf()]).toEqual([2, 23])
    }))

  it("reports that run at once, over more sessions than a batch, count each reply once", async () =>
    using(await fresh(), function* () {
      for (const expected of [210, 420]) {
        yield* Effect.forEach(Array(210).keys(), (at) => say(`s${at}`), { concurrency: 4 })
        expect(yield* Effect.all([costOf(), costOf(), costOf()], { concurrency: 3 })).toEqual(Array(3).fill(expected))
      }
    }))

  it("a damaged index gives the right report, and is mended", async () =>
    using(await fresh(), function* (logs) {
      const { query } = yield* Database
      let expected = 0
      for (const table of ["surefoot_tallies", "surefoot_bookmarks"]) {
        yield* Effect.all([
          say("s"),
          costOf(),
          query(`UPDATE ${table} SET body = replace(body, '"a"', '"b"')`),
          say("s")
        ])
        expected += 2
        expect([yield* costOf(), yield* costOf()]).toEqual([expected, expected])
        expect(logs.splice(0)).toEqual([expect.stringContaining("without its index")])
      }
    }))
})

it("a store that the first release wrote is reported", () => {
  const path = testFile()
  copyFileSync(golden("v1.db"), path)
  return using(Location.layer(path), function* () {
    const { rows, total } = yield* Session.spending()
    expect(rows).toEqual(rowsOf((yield* journals).filter(isPaid), all))
    expect(total.replies).toBeGreaterThan(0)
  })
})

it("a store with no index is read only for the sessions that changed since the first day", () =>
  using(InMemory.layer, function* () {
    yield* Effect.all([on("2026-01-01"), say("old"), on("2026-06-01"), say("new")])
    const { length } = yield* (yield* Store).read("new")
    expect(yield* entriesRead(Session.spending({ from: "2026-06-01" }))).toBe(length)
  }))

it("a Compactor's summary counts for the model that it names", () =>
  using(
    InMemory.layer,
    function* () {
      const history = ["user", "assistant", "user", "assistant"].map((role) => ({ role, content: "word ".repeat(600) }))
      for (const model of ["small", undefined]) {
        const compact = () => Effect.succeed({ text: "Notes", model, cost: 2 })
        yield* Effect.provideService(say(undefined, { history }), Compactor, { compact })
      }
      expect((yield* Session.spending({ by: ["model"] })).rows).toMatchObject([
        { model: null, cost: 2 },
        { model: "scripted", unpriced: 2 },
        { model: "small", cost: 2 }
      ])
    },
    Scripted.make(() => "Hi", { contextWindow: 2000 }).layer
  ))

it.each([
  { from: "2026-02-30" },
  { to: "today" },
  { from: "2026-02-02", to: "2026-02-01" },
  { by: ["owner"] },
  { day: 1 }
])("%j is refused", (options) =>
  using(InMemory.layer, function* () {
    expect(yield* Effect.flip(Session.spending(options))).toMatchObject({ _tag: "InvalidInput", reason: "options" })
  })
)
