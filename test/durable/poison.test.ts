import { Effect, ManagedRuntime } from "effect"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { Session } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { expect, it, onTestFinished } from "vitest"
import { bundle } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"
import { start } from "./support/processes.js"

const setUp = async (lease: number) => {
  const directory = testDirectory()
  const [path, log] = [join(directory, "store.db"), join(directory, "log")]
  const runtime = ManagedRuntime.make(Sqlite.layer({ path }))
  onTestFinished(() => runtime.dispose())
  await runtime.runPromise(Effect.void)
  const program = bundle(new URL("fixtures/waker.ts", import.meta.url))
  return {
    node: (...sessions: Array<string>) => start(program, path, log, String(lease), ...sessions),
    lines: (word: string) =>
      readFileSync(log, "utf8")
        .split("\n")
        .filter((line) => line.startsWith(word)),
    list: async (options?) => (await runtime.runPromise(Session.list(options))).items,
    errorOf: async (session: string) => (await runtime.runPromise(Session.get(session))).turns[0].error
  }
}

it("a session whose tool kills the process is set aside, and the others end with nothing in doubt", async () => {
  const { node, lines, list, errorOf } = await setUp(30_000)
  const healthy = Array.from({ length: 8 }, (_, index) => `healthy${index}`)
  let deaths = 0
  let running = node(...healthy, "poison")
  const isSettled = async () => {
    const all = await list()
    return all.length === 9 && all.every(({ status }) => status !== "running" && status !== "crashed")
  }
  while (deaths < 10 && !(await isSettled())) {
    if (await Promise.race([running.closed, setTimeout(100)])) [deaths, running] = [deaths + 1, node()]
  }

  expect([deaths, lines("poison").length]).toEqual([6, 6])
  expect(await list({ needsPerson: true })).toMatchObject([{ session: "poison", status: "failed" }])
  expect(await errorOf("poison")).toMatchObject({ reason: "no-progress", message: expect.stringContaining("(poison)") })
  expect(await list({ status: "completed" })).toHaveLength(8)
  expect([lines("pay").length, new Set(lines("pay")).size]).toEqual([24, 24])
}, 120_000)

it("an idempotent tool that blocks the event loop past its lease, on two nodes, is set aside", async () => {
  const { node, lines, list, errorOf } = await setUp(500)
  await node().next()
  node("block")
  const ended = async () => (await list()).some(({ status }) => status === "failed" || status === "completed")
  while (!(await ended())) await setTimeout(100)

  expect(await list()).toMatchObject([{ status: "failed", needsPerson: true }])
  expect(await errorOf("block")).toMatchObject({ reason: "no-progress", message: expect.stringContaining("(block)") })
  expect(lines("block")).toHaveLength(6)
}, 120_000)
