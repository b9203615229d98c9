import { Answer } from "surefoot"
import * as Client from "surefoot/client"
import { expect, it, onTestFinished, vi } from "vitest"
import { root } from "../support/bundle.js"
import { describePostgres } from "../support/postgres.js"
import { describeReleases } from "./describeReleases.js"
import { built } from "./history.js"
import { startProcess } from "./process.js"

const fixture = new URL("fixtures/node.ts", import.meta.url)
const actors = [
  { id: "ann", token: "token-of-ann-0123456789" },
  { id: "bob", token: "token-of-bob-0123456789", tenant: "acme" }
]

describeReleases("a cluster of its node and today's", (release) => {
  describePostgres("on PostgreSQL", ({ server }) => {
    it("never runs a start on the older node without its tenant or its actor", { timeout: 240_000 }, async () => {
      const env = { STORE: await server().database(), ACTORS: JSON.stringify(actors) }
      const [older, today] = Object.entries({ older: built(release), today: root }).map(([NAME, folder]) =>
        startProcess(folder, fixture, { ...env, NAME })
      )
      onTestFinished(() => Promise.all([older.kill(), today.kill()]).then(() => {}))
      const url = await today.call("url")
      await vi.waitFor(async () => expect(await today.call("shards")).toEqual([{ shards: 300, nodes: 2 }]), {
        timeout: 120_000,
        interval: 200
      })
      const [ann, bob] = actors.map(({ token }) => Client.promises({ url, token }))
      const sessions = Array.from({ length: 24 }, (_, at) => `session ${at}`)

      const places = await Promise.all(sessions.map((session) => ann.prompt("desk", "hi", { session })))
      expect(new Set(places.map(({ text }) => text))).toEqual(new Set(["older", "today"]))
      for (const [client, actor, tenant] of [
        [ann, "ann", "no tenant"],
        [bob, "bob", "acme"]
      ]) {
        await Promise.all(
          sessions.map(async (session) => {
            const { requests } = await client.prompt("desk", "where", { session }).catch((error) => error)
            const answers = { [requests[0].request]: Answer.allow() }
            expect((await client.resume("desk", session, { answers })).text).toBe(`${tenant} on today`)
            expect((await client.session.get(session)).actions).toContainEqual(
              expect.objectContaining({ action: "answer", actor })
            )
          })
        )
      }
    })
  })
})
