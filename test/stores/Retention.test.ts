import { Clock, Effect, Layer, Schedule } from "effect"
import { Run, Session } from "surefoot"
import { Database } from "surefoot/stores/Database"
import * as Location from "surefoot/stores/Location"
import * as Retention from "surefoot/stores/Retention"
import { expect, it } from "vitest"
import { agentOf, barrier, echo, fails, tool } from "../durable/support/scene.js"
import { connect, describeBoth, run, summary } from "./support/harness.js"

const day = 86_400_000

describeBoth("retention", (fresh) => {
  const open = async (location?, options?) => {
    const connected = await connect(Location.layer(location ?? (await fresh()), options))
    const on = (today, effect) =>
      Effect.withClock(
        Effect.provideService(effect, Database, connected.database),
        Object.assign(Clock.make(), { unsafeCurrentTimeMillis: () => today * day })
      )
    const put = (session, today, listed = {}) =>
      Effect.flatMap(connected.store.open(session), ({ append, entries }) =>
        append([{ seq: entries.length + 1 }], { summary: { ...summary, status: "completed", ...listed } })
      ).pipe(Effect.scoped, (write) => on(today, write))
    return { ...connected, put, sweep: on(100, Retention.removeEnded({ olderThan: "30 days" })), on }
  }

  it("removes a family only when all of it is over, old and not held", async () => {
    const { database, keep, names, put, store, sweep } = await open()
    const going = { running: {}, suspended: {}, failed: { needsPerson: true } }
    const kept = []
    for (const [status, more] of Object.entries(going)) {
      await run(put(status, 1, { status, ...more }))
      await run(put(`child of ${status}`, 1, { parent: status }))
      await run(Effect.all([put(`above ${status}`, 1), put(`between ${status}`, 1, { parent: `above ${status}` })]))
      await run(put(`below ${status}`, 1, { status, ...more, parent: `between ${status}` }))
      kept.push(status, ...["child of", "above", "between", "below"].map((place) => `${place} ${status}`))
    }
    const others = {
      reconciled: [1, { status: "failed", wakeAt: day }],
      orphan: [1, { parent: "renamed on import" }],
      held: [1],
      "child of held": [1, { parent: "held" }],
      "above held": [1],
      "held child": [1, { parent: "above held" }],
      continued: [1],
      young: [70]
    }
    for (const [session, rest] of Object.entries(others)) await run(put(session, ...rest))
    await run(put("continued", 99))
    await Promise.all(["held", "held child"].map((session) => keep(store.open(session))))

    for (const status of ["completed", "failed", "cancelled"]) await run(put(`${status} \0\uffff`, 69, { status }))
    await run(put("child", 1, { parent: "failed \0\uffff" }))
    await run(Effect.zipRight(put("grandchild", 1, { parent: "child" }), store.post("grandchild", {})))

    expect(await run(sweep)).toBe(5)
    expect((await names()).sort()).toEqual([...kept, ...Object.keys(others)].sort())
    const left = `SELECT (SELECT count(*) FROM surefoot_entries) AS entries, (SELECT count(*) FROM surefoot_inbox) AS inbox,
      (SELECT count(*) FROM surefoot_leases) AS leases`
    expect(await run(database.query(left))).toEqual([{ entries: 24, inbox: 0, leases: 2 }])
  })

  it("removes each session once when several nodes sweep, past batches that must stay and a lease that ran out", async () => {
    const location = await fresh()
    const nodes = [await open(location), await open(location), await open(location)]
    const [{ database, names, put }] = nodes
    const many = (count, write) => run(Effect.forEach(Array(count).keys(), write, { concurrency: 10 }))
    await many(101, (n) => put(`orphan ${n}`, 1, { parent: "absent", agent: "orphan" }))
    await many(120, (n) => put(`old ${n}`, 1))
    await run(
      database.query("INSERT INTO surefoot_leases (session, holder, process, expires_at) VALUES ('old 7', '', '', 1)")
    )
    const counts = await Promise.all(nodes.map(({ sweep }) => run(sweep)))
    expect([counts[0] + counts[1] + counts[2], await names({ agent: "test" })]).toEqual([120, []])
  })

  it("keeps a session that was taken up again after it was chosen", async () => {
    const { database, names, on, put } = await open()
    await run(put("s", 1))
    const late = (lock, effect) =>
      Effect.zipRight(put("s", 1, { status: "suspended" }), database.transaction(lock, effect))
    const sweep = Effect.provideService(Retention.removeEnded({ olderThan: day }), Database, {
      ...database,
      transaction: late
    })
    expect([await run(on(100, sweep)), await names({ status: "suspended" })]).toEqual([0, ["s"]])
  })

  it("runs as a layer, and leaves real turns that wait, crashed or are in doubt", async () => {
    const [crash, doubt] = [barrier(), barrier()]
    const agent = agentOf(
      tool("ask", undefined, { approval: true }),
      tool("crash", () => crash.wait),
      tool("doubt", () => doubt.wait)
    )
    const services = Layer.merge(echo().layer, Location.layer(await fresh()))
    await Effect.gen(function* () {
      yield* fails(Run.prompt(agent, "+ask", { session: "waits" }), { _tag: "Suspended" })
      yield* crash.crash(Run.prompt(agent, "+crash", { session: "crashed" }))
      yield* doubt.crash(Run.prompt(agent, "+doubt", { session: "in doubt" }))
      yield* fails(Run.resume(agent, "in doubt"), { _tag: "ResumeReplayBlocked" })
      yield* Layer.build(Retention.layer({ olderThan: 1, interval: 5 }))
      yield* Run.prompt(agent, "Hi", { session: "done" })
      const { items } = yield* Effect.repeat(Session.list(), {
        schedule: Schedule.passthrough(Schedule.spaced(5)),
        until: ({ items }) => items[0].session !== "done"
      })
      expect(items.map(({ session }) => session)).toEqual(["in doubt", "crashed", "waits"])
      for (const olderThan of [0, -1, Infinity, "soon"]) {
        yield* fails(Retention.removeEnded({ olderThan }), { _tag: "InvalidConfig", field: "olderThan" })
      }
    }).pipe(Effect.scoped, Effect.provide(services), run)
  })
})
