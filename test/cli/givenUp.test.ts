import { Effect, Layer } from "effect"
import { Agent, Errors, Run, Session, Store } from "surefoot"
import * as Location from "surefoot/stores/Location"
import { expect, it } from "vitest"
import { echo } from "../durable/support/scene.js"
import { bundle } from "../support/bundle.js"
import { testFile } from "../stores/support/harness.js"
import { commandAfter, user } from "./cli.js"

it("show gives the remedy for a turn that recovery gave up on, and a command that resumes it", async () => {
  const path = testFile()
  const agent = Agent.make({ name: "triage" })
  const full = new Errors.StoreUnavailable({ reason: "full", message: "The store is full." })
  await Effect.gen(function* () {
    const store = yield* Store
    const open = (id) =>
      Effect.map(store.open(id), (journal) => ({
        ...journal,
        append: (entries, options) =>
          entries.some(({ fact }) => fact._tag === "Replied") ? full : journal.append(entries, options)
      }))
    const onFullDisk = Effect.provideService(Store, { ...store, open })
    yield* Effect.flip(onFullDisk(Run.prompt(agent, "Hi", { session: "s" })))
    const givenUp = Effect.repeat(Effect.delay(Session.get("s"), 20), { until: ({ needsPerson }) => needsPerson })
    yield* Effect.race(onFullDisk(Run.wake([agent], { interval: 20, maxRecoveries: 1 })), givenUp)
  }).pipe(Effect.provide(Layer.merge(echo().layer, Location.layer(path))), Effect.runPromise)

  const { surefoot, paste, model } = await user(["Done."])
  const { stderr } = await surefoot(["show", "s", "--store", path])
  expect(stderr).toContain("Repair what stops it")
  const desk = bundle(new URL("fixtures/desk.ts", import.meta.url))
  const resumed = await paste([commandAfter("To resume it", stderr), ...model, "--agent", desk].join(" "))
  expect(resumed).toMatchObject({ status: 0, stdout: "Done.\n" })
  expect((await surefoot(["show", "s", "--store", path])).stderr).toBe("")
})
