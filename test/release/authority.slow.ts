import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { root } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"
import { describeReleases } from "./describeReleases.js"
import { built } from "./history.js"
import { startProcess } from "./process.js"

const fixture = new URL("fixtures/authority.ts", import.meta.url)

/** Starts processes that share a new store. */
const processesOn = (...folders) => {
  const directory = testDirectory()
  const env = { STORE: join(directory, "store.db"), EFFECTS: join(directory, "effects") }
  writeFileSync(env.EFFECTS, "")
  const started = folders.map((folder) => startProcess(folder, fixture, env))
  onTestFinished(() => Promise.all(started.map(({ kill }) => kill())))
  return { started, effects: () => readFileSync(env.EFFECTS, "utf8").split("\n").slice(0, -1) }
}

it("a context reaches instructions, tools, hooks and subagents after a resume in another process", async () => {
  const { started, effects } = processesOn(root, root)
  const features = { context: true }
  await expect(started[0].call("prompt", features, { session: "s", context: "ann" })).rejects.toMatchObject({
    _tag: "Suspended"
  })
  await started[1].call("allow", features, "s")
  expect(effects()).toEqual(
    ["instructions", "refund", "child", "hook", "instructions"].map((what) => `${what} for ann`)
  )
})

describeReleases("it never runs a call that needs what it does not know", (release) => {
  it("a context, a lapse or a tenant", async () => {
    const { started, effects } = processesOn(root, built(release))
    const [today, released] = started
    const cases = {
      context: [{ context: true }, { context: "ann" }],
      lapse: [{ approvalTimeout: 60_000 }, {}],
      tenant: [{}, { tenant: "acme" }],
      plain: [{}, {}]
    }
    for (const [session, [features, options]] of Object.entries(cases)) {
      await expect(today.call("prompt", features, { session, ...options })).rejects.toMatchObject({ _tag: "Suspended" })
      const allowed = released.call("allow", features, session)
      if (session === "plain") await allowed
      else await expect(allowed).rejects.toMatchObject({ _tag: "StoreCorrupt", reason: "version" })
    }
    expect(effects().filter((effect) => effect.startsWith("refund"))).toEqual(["refund for nobody"])
  })
})
