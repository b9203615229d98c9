import { Deferred, Effect, Fiber, Layer, Stream, TestContext } from "effect"
import * as Location from "surefoot/stores/Location"
import { describe, expect, it } from "vitest"
import { connect, describeBoth, eventually, failure, run, summary, worker } from "./support/harness.js"

const processes = (fresh) => {
  const holder = async (location, lease?) => {
    const other = worker()
    expect(await other.call("connect", location, lease)).toBe("ok")
    expect([await other.call("open", "s"), await other.call("append", 1)]).toEqual([0, "ok"])
    return other
  }

  it("a holder that is killed frees its session at once, and what it appended stays", async () => {
    const location = await fresh()
    const other = await holder(location, "1 hour")
    const { keep, names, store } = await connect(Location.layer(location))
    expect(await failure(store.open("s"))).toMatchObject({ _tag: "SessionBusy", reason: "held" })
    expect(await failure(store.remove("s"))).toMatchObject({ _tag: "SessionBusy", reason: "held" })
    expect(await names({ held: true })).toEqual(["s"])
    await other.kill()
    expect([await names({ held: true }), await names({ held: false, status: "running" })]).toEqual([[], ["s"]])
    expect((await keep(store.open("s"))).entries).toHaveLength(1)
  })

  it("a frozen holder loses its lease, and on waking cannot write even to a session made anew", async () => {
    const location = await fresh()
    const other = await holder(location, "300 millis")
    const { database, keep, names, store } = await connect(Location.layer(location))
    // Inside a transaction of ours, it cannot be frozen with SQLite's write lock in hand.
    const freeze = Effect.zipRight(
      Effect.sync(() => other.child.kill("SIGSTOP")),
      Effect.sleep(20)
    )
    await run(database.transaction("freeze", freeze))
    await eventually(async () => expect(await names({ held: false })).toEqual(["s"]))
    await run(store.remove("s"))
    await run((await keep(store.open("s"))).append([{ seq: 1, fresh: true }], { summary }))
    other.child.kill("SIGCONT")
    expect(await other.call("lost")).toBe("SessionBusy lease-lost")
    expect(await other.call("append", 2)).toBe("SessionBusy lease-lost")
    await other.call("close")
    expect([await run(store.read("s")), await names({ held: true })]).toEqual([[{ seq: 1, fresh: true }], ["s"]])
  })

  it("racing processes create one database and take turns at one session", async () => {
    const location = await fresh()
    // A process takes a second to load the PostgreSQL client.
    const count = location.startsWith("postgres:") ? 3 : 8
    const workers = Array.from({ length: count }, () => worker())
    const all = (...call) => Promise.all(workers.map((each) => each.call(...call)))
    await all("pid")
    expect(await all("connect", location)).toEqual(Array(count).fill("ok"))
    expect(await all("compete", "s", 5)).toEqual(Array(count).fill("ok"))
    const entries = await run((await connect(Location.layer(location))).store.read("s"))
    expect(workers.map(({ child }) => entries.filter(({ pid }) => pid === child.pid).length)).toEqual(
      Array(count).fill(5)
    )
  })
}

const twoStores = (fresh) => {
  const two = async (options?) => {
    const location = await fresh()
    return [await connect(Location.layer(location, options)), await connect(Location.layer(location, options))]
  }

  it("each sees the other's entries, messages and removals", async () => {
    const [here, there] = await two()
    await there.write("s", [{ seq: 1 }])
    await there.write("mine", [])
    const entry = await here.follow(here.store.changes("s", 0))
    const message = await here.follow((await here.keep(here.store.open("mine"))).inbox)
    expect(await entry()).toEqual({ seq: 1 })
    for (const seq of [2, 3]) {
      await there.write("s", [{ seq }])
      await run(there.store.post("mine", { seq }))
      expect([await entry(), (await message()).message]).toEqual([{ seq }, { seq }])
    }
    await run(there.store.remove("s"))
    expect(await entry()).toMatchObject({ _tag: "NoSuchSession" })
  })

  it("the heartbeat renews a lease while a test's clock stands still", async () => {
    const location = await fresh()
    const { database, keep, store } = await connect(
      Location.layer(location, { lease: "150 millis" }).pipe(Layer.provide(TestContext.TestContext))
    )
    await keep(store.open("s"))
    const expiry = async () => (await run(database.query("SELECT expires_at FROM surefoot_leases")))[0].expires_at
    const first = await expiry()
    await eventually(async () => expect(await expiry()).toBeGreaterThan(first + 150))
  })

  it("a holder whose lease expired goes on unless another has taken it", async () => {
    const [here, there] = await two()
    const journal = await here.keep(here.store.open("s"))
    await run(here.database.query("UPDATE surefoot_leases SET expires_at = 0"))
    await run(journal.append([{ seq: 1 }], { summary }))
    await there.keep(there.store.open("s"))
    expect(await failure(journal.append([{ seq: 2 }], { summary }))).toMatchObject({ reason: "lease-lost" })
    expect(await failure(journal.lost)).toMatchObject({ _tag: "SessionBusy", reason: "lease-lost", session: "s" })
  })

  it("a session that was never appended to, or was removed, leaves no row behind", async () => {
    const { database, store, write } = await connect(Location.layer(await fresh()))
    await run(Effect.scoped(store.open("unused")))
    await write("removed", [{ seq: 1 }])
    await run(Effect.zipRight(store.post("removed", {}), store.remove("removed")))
    for (const table of ["sessions", "entries", "inbox", "leases"]) {
      expect(await run(database.query(`SELECT * FROM surefoot_${table}`))).toEqual([])
    }
  })

  it("entries that would leave a gap are a defect, and nothing is stored", async () => {
    const { keep, store } = await connect(Location.layer(await fresh()))
    const { append } = await keep(store.open("s"))
    await run(
      Effect.all(
        [1, 2, 3].map((seq) => append([{ seq }], { summary })),
        { concurrency: "unbounded" }
      )
    )
    await expect(run(append([{ seq: 5 }], { summary }))).rejects.toThrow("gap")
    await expect(run(append([{ seq: 4 }, { seq: 6 }], { summary }))).rejects.toThrow("gap")
    expect(await run(store.read("s"))).toHaveLength(3)
  })

  it("a damaged session is named, leaves the others usable, and can be removed", async () => {
    const { database, keep, names, store, write } = await connect(Location.layer(await fresh()))
    const damage = {
      changed: "UPDATE surefoot_entries SET body = replace(body, '100', '900') WHERE seq = 2 AND session = ?",
      gapped: "DELETE FROM surefoot_entries WHERE seq = 2 AND session = ?",
      shortened: "DELETE FROM surefoot_entries WHERE seq = 3 AND session = ?",
      reordered: "UPDATE surefoot_entries SET seq = 4 WHERE seq = 1 AND session = ?"
    }
    const entries = [1, 2, 3].map((seq) => ({ seq, amount: 100 }))
    await write("sound", entries)
    for (const [session, sql] of Object.entries(damage)) {
      await write(session, entries)
      await run(database.query(sql.replace("?", "(SELECT number FROM surefoot_sessions WHERE id = ?)"), [session]))
      const corrupt = { _tag: "StoreCorrupt", reason: "integrity", session }
      expect(await failure(store.read(session))).toMatchObject(corrupt)
      expect(await failure(Stream.runDrain(store.changes(session, 0)))).toMatchObject(corrupt)
      expect(await keep(Effect.flip(store.open(session)))).toMatchObject(corrupt)
      expect(await names()).toEqual([session, "sound"])
      await run(store.remove(session))
    }
    expect(await run(store.read("sound"))).toEqual(entries)
    await run(Effect.zipRight(store.post("sound", { n: 1 }), database.query("UPDATE surefoot_inbox SET body = '{}'")))
    expect(await failure(store.open("sound"))).toMatchObject({ _tag: "StoreCorrupt", reason: "integrity" })
  })
}

const databaseService = (fresh) => {
  const counter = ["CREATE TABLE counter (n BIGINT NOT NULL); INSERT INTO counter VALUES (0)"]
  const withCounter = async (location?) => {
    const connected = await connect(Location.layer(location ?? (await fresh())))
    const { query, migrate } = connected.database
    await run(migrate("counter", counter))
    const count = Effect.map(query("SELECT n FROM counter"), ([{ n }]) => n)
    return { ...connected, ...connected.database, count, add: query("UPDATE counter SET n = n + 1") }
  }

  it("values come back as they went in", async () => {
    const { migrate, query, sql } = await withCounter()
    await run(
      migrate("t", [`CREATE TABLE t (id ${sql.serial}, a TEXT, b ${sql.bytes}, c BIGINT, d DOUBLE PRECISION, e TEXT)`])
    )
    const row = {
      a: "\0 \udc00 \uffff0000 😀 '?'",
      b: new Uint8Array([9, 0, 255]).subarray(1),
      c: 2 ** 53 - 1,
      d: 0.1,
      e: null
    }
    const insert = "INSERT INTO t (a, b, c, d, e) /* why? */ VALUES (?, ?, ?, ?, ?) RETURNING id -- it's this?"
    expect(await run(query(insert, Object.values(row)))).toEqual([{ id: 1 }])
    const found = await run(query(`SELECT *, '?' AS mark, c > 0 AS yes, ${sql.now} AS now FROM t WHERE a = ?`, [row.a]))
    expect(found).toEqual([{ id: 1, ...row, mark: "?", yes: 1, now: expect.closeTo(Date.now(), -6) }])
  })

  it("a transaction is unseen until it commits, and undone by a failure, a failed query or an interruption", async () => {
    const { add, count, query, transaction } = await withCounter()
    expect(await failure(transaction("c", Effect.zipRight(transaction("inner", add), Effect.fail("mine"))))).toBe(
      "mine"
    )
    const swallowed = Effect.all([add, Effect.ignore(query("SELECT * FROM absent")), Effect.ignore(add)])
    expect(await failure(transaction("c", swallowed))).toMatchObject({ _tag: "StoreUnavailable", retryable: false })
    const added = await run(Deferred.make())
    const fiber = Effect.runFork(transaction("c", Effect.all([add, Deferred.complete(added, count), Effect.never])))
    expect([await run(Deferred.await(added)), await run(count)]).toEqual([1, 0])
    await run(Fiber.interrupt(fiber))
    await run(transaction("c", add))
    expect(await run(count)).toBe(1)
  })

  it("transactions under one lock never lose an update", async () => {
    const location = await fresh()
    const stores = await Promise.all([withCounter(location), withCounter(location)])
    const increments = stores.flatMap(({ count, query, transaction }) =>
      Array(15).fill(
        transaction(
          "c",
          Effect.flatMap(count, (n) => query("UPDATE counter SET n = ?", [n + 1]))
        )
      )
    )
    await run(Effect.all(increments, { concurrency: "unbounded" }))
    expect(await run(stores[0].count)).toBe(30)
  })

  it("one write's failure does not fail those made beside it", async () => {
    const { add, count, query } = await withCounter()
    const outcomes = await run(
      Effect.all([add, query("UPDATE counter SET n = NULL"), add].map(Effect.either), { concurrency: "unbounded" })
    )
    expect([outcomes.map(({ _tag }) => _tag), await run(count)]).toEqual([["Right", "Left", "Right"], 2])
  })

  it("migrations run once and whole, and a later version is refused", async () => {
    const { count, migrate } = await withCounter()
    const later = [...counter, "UPDATE counter SET n = n + 5"]
    expect(await failure(migrate("counter", [...later, "NONSENSE"]))).toMatchObject({ _tag: "StoreUnavailable" })
    expect(await run(count)).toBe(0)
    await run(Effect.all([migrate("counter", later), migrate("counter", later)], { concurrency: 2 }))
    expect(await run(count)).toBe(5)
    expect(await failure(migrate("counter", counter))).toMatchObject({
      _tag: "StoreCorrupt",
      reason: "version",
      message: expect.stringContaining("counter in format 2")
    })
  })

  it("a notification in a transaction wakes listeners here and elsewhere, with its writes there to see", async () => {
    const location = await fresh()
    const stores = [await withCounter(location), await withCounter(location)]
    const waiting = []
    for (const { count, keep, listen } of stores) {
      const woken = await keep(listen("count\0"))
      waiting.push(run(Effect.repeat(Effect.zipRight(woken, count), { until: (n) => n > 0 })))
    }
    const [{ add, notify, transaction }] = stores
    await run(transaction("c", Effect.zipRight(notify("count\0"), add)))
    expect(await Promise.all(waiting)).toEqual([1, 1])
  })

  it("a store that is used after its layer has closed fails with a typed error", async () => {
    const { add, close, store, transaction } = await withCounter()
    await close()
    for (const late of [store.read("s"), store.open("s"), add, transaction("c", add)]) {
      expect(await failure(late)).toMatchObject({ _tag: "StoreUnavailable" })
    }
  })
}

describeBoth("a shared database", (fresh) => {
  describe("between processes", () => processes(fresh))
  describe("under stores", () => twoStores(fresh))
  describe("as the Database service", () => databaseService(fresh))
})
