import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Hooks, Run, Sandbox, Session, Store } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { expect, it, onTestFinished, vi } from "vitest"
import { bundle } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"
import { cashier, cashierModel } from "./fixtures/cashier.js"
import { start } from "./support/processes.js"

const setUp = async (processes: number, lease: number) => {
  const directory = testDirectory()
  const [path, effects] = [join(directory, "store.db"), join(directory, "effects")]
  writeFileSync(effects, "")
  const runtime = ManagedRuntime.make(
    Layer.mergeAll(cashierModel().providerLayer, Sqlite.layer({ path }), Sandbox.none, Hooks.none)
  )
  onTestFinished(() => runtime.dispose())
  await runtime.runPromise(Effect.void)
  const program = bundle(new URL("fixtures/holder.ts", import.meta.url))
  const holders = Array.from({ length: processes }, () => start(program, path, effects, String(lease)))
  for (const holder of holders) expect((await holder.next()) ?? (await holder.closed)).toBe("ready")
  const paid = () => readFileSync(effects, "utf8").split("\n").slice(0, -1)
  return { run: runtime.runPromise, effects, holders, paid }
}

it("eight processes that race to approve and resume one session run its call once, 50 times over", async () => {
  const { run, effects, holders, paid } = await setUp(8, 60_000)
  const sessions = Array.from({ length: 50 }, (_, round) => `round${round}`)
  const seen = new Set<string>()
  for (const session of sessions) {
    expect(await run(Effect.flip(Run.prompt(cashier(effects, true), "Pay.", { session })))).toMatchObject({
      _tag: "Suspended"
    })
    for (const holder of holders) holder.send(session)
    const endings = await Promise.all(holders.map((holder) => holder.next()))
    expect(endings).toContain("Paid.")
    for (const ending of endings) seen.add(ending)
  }
  expect(paid()).toEqual(sessions)
  expect(seen).toEqual(new Set(["Paid.", "SessionBusy held"]))
})

it("a holder that is frozen past its lease writes nothing and starts no call when it wakes", async () => {
  const { run, effects, holders, paid } = await setUp(1, 300)
  const holder = holders[0]!
  const agent = cashier(effects, false)
  const places = ["reply", "gate", "result"]
  for (const session of places) {
    holder.send(`${session} ${session}`)
    expect(await holder.next()).toBe("frozen")
    await vi.waitFor(async () => expect((await run(Session.get(session))).status).toBe("crashed"), 30_000)

    const takeOver = Effect.catchTag(Run.resume(agent, session), "ResumeReplayBlocked", ({ calls }) => {
      expect(session).toBe("result")
      return Effect.zipRight(
        Session.reconcile(session, calls[0]!.call, { ran: true, output: "ok" }),
        Run.resume(agent, session)
      )
    })
    expect((await run(takeOver)).output).toBe("Paid.")
    const entries = Effect.flatMap(Store, (store) => store.read(session))
    const before = await run(entries)

    holder.child.kill("SIGCONT")
    expect(await holder.next()).toBe("SessionBusy lease-lost")
    expect(await run(entries)).toEqual(before)
  }
  expect(paid()).toEqual(places)
})
