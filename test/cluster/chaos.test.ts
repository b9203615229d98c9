import { expect, it } from "vitest"
import { bundle } from "../support/bundle.js"
import { describeWith, program } from "../support/needs.js"
import { audit, clean } from "./audit.js"
import { startChaos } from "./chaos.js"

describeWith("PostgreSQL's initdb", program("initdb"), "three nodes, each a process", () => {
  it("repeat and lose nothing under cut commits, a kill, a freeze, a restart and a database's crash", async () => {
    const node = bundle(new URL("fixtures/node.ts", import.meta.url), /^@effect\/(cluster|rpc|sql-pg)$/)
    // Optimising costs these short lives more than it saves.
    const chaos = await startChaos({ command: ["--no-opt", node], sessions: 12, followed: 4, pace: 700 })
    await chaos.cutCommits(10)
    await chaos.kill()
    await chaos.freeze()
    expect(await chaos.roll(1)).toEqual([0])
    await chaos.restartDatabase("long")
    const { findings, transcripts } = await chaos.finish()
    expect(findings).toEqual(clean)
    for (const { live, stored } of transcripts) expect(live).toEqual(stored)

    // The audit notices each kind of damage.
    const [lines, rows] = [chaos.witnessed(), await chaos.journals()]
    const [effect, ack] = ["effect", "ack"].map((kind) => lines.find((line) => line.kind === kind))
    expect(audit([...lines, effect], rows)).toEqual({ ...clean, repeatedEffects: 1 })
    expect(audit([...lines, { ...ack, run: "stale" }], rows).staleWrites).toBe(ack.entries.length)
    expect(audit(lines, rows.slice(1))).toEqual({ ...clean, lostEntries: 1 })
  }, 300_000)
})
