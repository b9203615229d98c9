import { Effect, Layer, TestContext } from "effect"
import { join } from "node:path"
import { Store } from "surefoot"
import * as InMemory from "surefoot/stores/InMemory"
import * as Postgres from "surefoot/stores/Postgres"
import * as Sqlite from "surefoot/stores/Sqlite"
import { storeContract } from "surefoot/testing"
import { describe, expect, it } from "vitest"
import { scopedDirectory } from "../support/directory.js"
import { describePostgres } from "../support/postgres.js"

const sqlite = Layer.unwrapScoped(Effect.map(scopedDirectory, (path) => Sqlite.layer({ path: join(path, "store.db") })))

describe.each([
  ["the store in memory", InMemory.layer],
  ["the SQLite store", sqlite]
])("%s, under a clock that stands still", (_, layer) => {
  for (const { name, run } of storeContract(layer)) {
    it(name, () => Effect.runPromise(Effect.provide(run, TestContext.TestContext)))
  }
})

describePostgres("the PostgreSQL store, under a clock that stands still", ({ freshUrl }) => {
  const url = Effect.runSync(Effect.cached(freshUrl))
  // With no poll to fall back on, only a push can wake a reader.
  const layer = Layer.unwrapEffect(Effect.map(url, (url) => Postgres.layer({ url, poll: "1 hour" })))
  for (const { name, run } of storeContract(layer)) {
    it(name, () => Effect.runPromise(Effect.provide(run, TestContext.TestContext)))
  }
})

describe("the contract", () => {
  const broken = {
    "ignores a cursor": (store) => ({ read: (session) => store.read(session) }),
    "ignores a filter": (store) => ({ list: ({ held, ...filter }, page) => store.list(filter, page) }),
    "removes nothing": () => ({ remove: () => Effect.void }),
    "drops acknowledgements": (store) => ({
      open: (session) =>
        Effect.map(store.open(session), (journal) => ({
          ...journal,
          append: (entries, { summary }) => journal.append(entries, { summary })
        }))
    })
  }
  it.each(Object.entries(broken))("fails a store that %s", async (_, change) => {
    const layer = Layer.effect(
      Store,
      Effect.map(InMemory.make, (store) => ({ ...store, ...change(store) }))
    )
    await expect(Effect.runPromise(Effect.all(storeContract(layer).map(({ run }) => run)))).rejects.toThrow()
  })
})
