import { expect, it, onTestFinished } from "vitest"
import { describeBoth } from "../stores/support/harness.js"
import { root } from "../support/bundle.js"
import { describeReleases } from "./describeReleases.js"
import { built } from "./history.js"
import { startProcess } from "./process.js"

const fixture = new URL("fixtures/features.ts", import.meta.url)
const ann = { user: "ann" }

describeReleases("a store that is shared with it", (release) =>
  describeBoth("memory, the bus and workspaces", (fresh) => {
    it("open whole, and both releases go on with what the other has written", async () => {
      const env = { STORE: await fresh(), PATH: process.env.PATH }
      const start = (folder) => {
        const { call, kill } = startProcess(folder, fixture, env)
        onTestFinished(kill)
        return call
      }
      const texts = async (call, query) => (await call("memory", "recall", ann, query)).map(({ text }) => text)

      const released = start(built(release))
      const [born] = await released("memory", "rememberAll", ann, [
        { text: "Born in Łódź" },
        { text: "Has a cat" },
        { text: "Has a cat" }
      ])
      await released("memory", "remember", ann, { text: "Speaks Polish", links: [born] })
      for (const note of ["first", "bad", "second", "third"]) await released("publish", note)
      await released("workspaces", "create", "w")
      await released("bash", String.raw`echo one > a; printf 'out: a\n\tcp a out\n' > Makefile; make`)
      await released("bash", "echo two > a")

      const today = start(root)
      expect([await texts(today, "lodz"), await texts(today, "cat")]).toEqual([
        ["Born in Łódź", "Speaks Polish"],
        ["Has a cat"]
      ])
      expect((await today("facts", "list", ann)).items).toHaveLength(4)
      const entry = { text: "Born in Białystok", replaces: born, key: "k" }
      const corrected = await today("memory", "remember", ann, entry)
      expect(await released("memory", "remember", ann, entry)).toBe(corrected)
      expect(await texts(released, "Białystok")).toEqual([entry.text, "Speaks Polish"])
      const late = await released("memory", "remember", ann, { text: "Has a dog" })
      expect(await today("memory", "remember", ann, { text: "Has a dog", relations: { [corrected]: "since" } })).toBe(
        late
      )
      await released("memory", "clear", ann)
      expect(await today("facts", "list", ann)).toEqual({ items: [] })

      expect(await today("readTo", "second", true)).toEqual(["first"])
      expect(await released("readTo", "third")).toEqual(["second"])
      expect(await today("letters", "redeliver")).toBe(1)
      expect(await today("readTo", "third")).toEqual(["bad"])
      await today("refuseRequests")
      await expect(released("request")).rejects.toMatchObject({ _tag: "BusFailed", reason: "message" })

      expect(await today("bash", "make -s; cat out")).toContain("two")
      await released("bash", "echo three > a")
      expect(await today("bash", "make -s; cat out")).toContain("three")
      await released("workspaces", "remove", "w")
    })
  })
)
