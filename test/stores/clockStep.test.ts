import { Effect } from "effect"
import * as Location from "surefoot/stores/Location"
import { expect, it, onTestFinished } from "vitest"
import { describeWith, program } from "../support/needs.js"
import { connect, describeBoth, eventually, run, summary, worker } from "./support/harness.js"

describeWith("faketime", program("faketime"), "when the wall clock steps 120 seconds forward", () =>
  describeBoth("a lease", (fresh) => {
    /** A process that sees the clock after the step, which the holder has yet to renew its lease by. */
    const afterTheStep = async (location, database) => {
      // PostgreSQL's own clock cannot be stepped here, so its leases are aged by as much.
      if (database.dialect === "postgres")
        await run(database.query("UPDATE surefoot_leases SET expires_at = expires_at - 120000"))
      const other = worker("faketime", "--exclude-monotonic", "-m", "-f", "+120")
      expect(await other.call("connect", location)).toBe("ok")
      const pid = await other.call("pid")
      // faketime starts the worker as its child, so killing faketime would leave it.
      onTestFinished(() => void process.kill(pid, "SIGKILL"))
      return other
    }

    it("is not taken from a live holder, whose session is not listed as crashed", async () => {
      const location = await fresh()
      const { database, keep, store } = await connect(Location.layer(location, { lease: "110 seconds" }))
      const { append } = await keep(store.open("s"))
      await run(append([{ seq: 1 }], { summary }))
      const { call } = await afterTheStep(location, database)
      expect([await call("open", "s"), await call("remove", "s")]).toEqual(["SessionBusy held", "SessionBusy held"])
      expect([await call("held"), await call("crashed")]).toEqual([[["s", true]], 0])
      await run(append([{ seq: 2 }], { summary }))
    })

    it("still runs out when its holder is frozen", async () => {
      const location = await fresh()
      const holder = worker()
      expect([await holder.call("connect", location, "2 seconds"), await holder.call("open", "s")]).toEqual(["ok", 0])
      const { database } = await connect(Location.layer(location))
      // Inside a transaction of ours, it cannot be frozen with SQLite's write lock in hand.
      await run(
        database.transaction(
          "freeze",
          Effect.zipRight(
            Effect.sync(() => holder.child.kill("SIGSTOP")),
            Effect.sleep(20)
          )
        )
      )
      const { call } = await afterTheStep(location, database)
      await eventually(async () => expect(await call("open", "s")).toBe(0))
    })
  })
)
