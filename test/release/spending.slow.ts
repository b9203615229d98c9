import { expect, it, onTestFinished } from "vitest"
import { describeBoth } from "../stores/support/harness.js"
import { root } from "../support/bundle.js"
import { describeReleases } from "./describeReleases.js"
import { built } from "./history.js"
import { startProcess } from "./process.js"

const fixture = new URL("fixtures/spending.ts", import.meta.url)

describeReleases("a store that is shared with it", (release) =>
  describeBoth("spending", (fresh) => {
    it("is what both releases paid, as they take turns with the same sessions", async () => {
      const STORE = await fresh()
      const nodes = [built(release), root].map((folder, at) =>
        startProcess(folder, fixture, { STORE, SEED: `${at + 7}919` })
      )
      onTestFinished(() => Promise.all(nodes.map(({ kill }) => kill())))
      const [released, today] = nodes
      const sum = (lines, figure) => lines.reduce((total, line) => total + figure(line), 0)
      const check = async (isKept = (_) => true) => {
        const bill = (await Promise.all(nodes.map(({ call }) => call("bill")))).flat().filter(isKept)
        expect(await today.call("spending")).toMatchObject({
          total: {
            cost: sum(bill, ({ cost }) => cost),
            usage: { inputTokens: sum(bill, ({ usage }) => usage.inputTokens) }
          },
          unreadable: []
        })
      }
      for (const session of ["a", "b"]) await released.call("prompt", session)
      for (let move = 0; move < 30; move++) {
        await nodes[move % 3 === 0 ? 1 : 0].call("goOn", "ab"[move % 2])
        if (move % 10 === 9) await released.call("fork", "b", `fork ${move}`)
        await check()
      }
      for (const session of ["a", "b"]) await today.call("cancel", session)
      for (const session of ["a", "b"]) await released.call("remove", session)
      await check(() => false)
    })
  })
)
